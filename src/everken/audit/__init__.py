"""Finding wrong labels, duplicates, and classes that need care."""

"""What `suggest` and `sort` need besides a model: a pile's geometry, and writing it out."""

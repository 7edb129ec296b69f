"""A stored model, and every change to it."""

"""The HTTP service and its teaching page."""

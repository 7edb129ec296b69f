"""Encoders of texts, and of classes' descriptions."""

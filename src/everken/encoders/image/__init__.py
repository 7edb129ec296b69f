"""Encoders of photos."""

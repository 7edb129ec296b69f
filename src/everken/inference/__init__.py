"""From embeddings to calibrated predictions."""

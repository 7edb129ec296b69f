"""From photos, texts and vectors to embeddings."""

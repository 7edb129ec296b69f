"""The two papers' experiments: their queues, their GPU checks and their cost."""

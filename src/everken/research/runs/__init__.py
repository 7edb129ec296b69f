"""Run folders, their records and checkpoints, and the training loop."""

"""Few-shot classification: many small tasks of unseen classes, on a frozen encoder."""

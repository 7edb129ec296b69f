"""Meta-training a model's encoder on the model's own examples."""

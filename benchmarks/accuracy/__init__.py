"""How often everken is right, and whether it knows when it is not."""

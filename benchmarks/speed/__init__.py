"""Time, memory and size, and what survives load, damage and kills."""

"""Where an encoder's files are, and what they hold."""

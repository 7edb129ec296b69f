"""Ways to train a backbone. A file that sets `LEARNER` is a method of the file's name."""

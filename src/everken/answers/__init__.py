"""Answers in the places of their inputs: as a list, a data frame, or the table that was given."""

"""A queue of runs that is worked through in order, and may be stopped and continued at will."""

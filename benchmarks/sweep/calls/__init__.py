"""The calls of the sweep, a file for each family."""

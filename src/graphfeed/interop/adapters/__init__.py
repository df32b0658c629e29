"""`to_*` and `from_*` for each framework."""

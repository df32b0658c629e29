"""Examples, with their labels, times, negatives and splits."""

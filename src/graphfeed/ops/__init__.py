"""Take, split, join, pad and stack graphs and batches."""

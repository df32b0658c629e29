"""Tasks, and the loader that delivers their batches."""

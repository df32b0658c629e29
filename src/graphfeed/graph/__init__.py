"""The model: graphs, their sets, and batches."""

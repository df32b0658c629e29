"""To and from PyTorch Geometric."""

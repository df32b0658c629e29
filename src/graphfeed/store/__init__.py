"""Our own format: a folder of .npy files and one JSON manifest."""

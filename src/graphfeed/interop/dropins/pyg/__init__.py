"""Drop-ins for PyG's loaders."""

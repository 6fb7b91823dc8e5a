"""YAML recipes: from a file to validated settings to loaders."""

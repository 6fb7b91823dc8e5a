"""Datasets and loaders as MindSpore sees them."""

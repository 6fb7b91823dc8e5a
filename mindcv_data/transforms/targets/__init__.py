"""Targets on their way through the steps of an image."""

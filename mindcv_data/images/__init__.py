"""Image files as the pixels that a viewer shows."""

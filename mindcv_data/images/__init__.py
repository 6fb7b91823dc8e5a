"""From image files to 8-bit pixels: the right ones, or an error."""

"""Typed pieces of work on pixels. Each has the matrix by which the other columns follow it."""

"""The names of a sample's columns. One is the image, and `label` is the main target, if there is one."""

from typing import Any

IMAGE = "image"
LABEL = "label"
BOXES = "boxes"
KEYPOINTS = "keypoints"
MASKS = "masks"
POLYGONS = "polygons"

# The image is a file's bytes (one dimension), or read-only height x width x channels pixels.
Sample = dict[str, Any]


def original_of(column: str) -> str:
    """The key under which a sample has a function that gives a column as it was before `pack` shrank it."""
    return f"original {column}"

"""Masks, boxes, keypoints and captions: reading them, and fitting them to their images."""

"""Decoding, augmentation, normalising and mixing."""

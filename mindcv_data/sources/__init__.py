"""From a root to a Source.

A format in `formats/` gives Records of plain values. `columns` says which hold the image, the label and the split,
`splits/` which records are the split, and `labels/` what the labels mean. `opening` takes every format through these.
"""

"""The geometry of YOLO's training: mosaics, their warps, copy-paste and blending."""

# Evaluation alone, at 384 px: the whole image is warped to a square, with no crop.
dataset: imagenet
data_dir: /path/to/imagenet
distribute: true
train_split: none
image_resize: 384
crop_mode: squash
interpolation: bicubic
antialias: true
pad_eval: true
batch_size: 64

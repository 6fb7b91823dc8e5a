# The basic recipe: a random resized crop and a flip.
dataset: imagenet
data_dir: /path/to/imagenet
distribute: true
image_resize: 224
color_jitter: none
batch_size: 32

# Inception's input: 299 px, with pixels from -1 to 1.
dataset: imagenet
data_dir: /path/to/imagenet
distribute: true
image_resize: 299
mean: 0.5
std: 0.5
batch_size: 32

# MNIST as 3 x 32 x 32, for networks that were built for CIFAR.
dataset: mnist
data_dir: ~/.mindspore/datasets/mnist
dataset_download: true
image_resize: 32
in_channels: 3
batch_size: 128

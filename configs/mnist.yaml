dataset: mnist
data_dir: ~/.mindspore/datasets/mnist
dataset_download: true
image_resize: 32
batch_size: 64

# Read by examples/train.py
model: lenet
epoch_size: 3
lr: 2e-3

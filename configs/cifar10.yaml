# Pad by 4, crop and flip.
dataset: cifar10
data_dir: ~/.mindspore/datasets/cifar10
dataset_download: true
# The true pixel statistics. Leave them out to get MindCV's, which its checkpoints expect.
mean: [0.4914, 0.4822, 0.4465]
std: [0.247, 0.243, 0.261]
image_resize: 32
batch_size: 128

# Read by examples/train.py
model: convnet
epoch_size: 20
lr: 3e-3

# Pad by 4, crop and flip.
dataset: cifar100
data_dir: ~/.mindspore/datasets/cifar100
dataset_download: true
# The true pixel statistics. Leave them out to get MindCV's, which its checkpoints expect.
mean: [0.5071, 0.4865, 0.4409]
std: [0.2673, 0.2564, 0.2762]
image_resize: 32
batch_size: 128

# Read by examples/train.py
model: convnet
epoch_size: 20
lr: 3e-3

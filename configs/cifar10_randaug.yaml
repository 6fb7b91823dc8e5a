# RandAugment and random erasing at the images' own size.
dataset: cifar10
data_dir: ~/.mindspore/datasets/cifar10
dataset_download: true
# The true pixel statistics. Leave them out to get MindCV's, which its checkpoints expect.
mean: [0.4914, 0.4822, 0.4465]
std: [0.247, 0.243, 0.261]
image_resize: 32
auto_augment: randaug-m9-mstd0.5-inc1
re_prob: 0.25
batch_size: 128

# RandAugment and random erasing at the images' own size.
dataset: cifar100
data_dir: ~/.mindspore/datasets/cifar100
dataset_download: true
# The true pixel statistics. Leave them out to get MindCV's, which its checkpoints expect.
mean: [0.5071, 0.4865, 0.4409]
std: [0.2673, 0.2564, 0.2762]
image_resize: 32
auto_augment: randaug-m9-mstd0.5-inc1
re_prob: 0.25
batch_size: 128

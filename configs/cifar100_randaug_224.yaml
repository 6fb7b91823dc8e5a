# Enlarged to 224 px, to fine-tune an ImageNet model.
dataset: cifar100
data_dir: ~/.mindspore/datasets/cifar100
dataset_download: true
# The true pixel statistics. Leave them out to get MindCV's, which its checkpoints expect.
mean: [0.5071, 0.4865, 0.4409]
std: [0.2673, 0.2564, 0.2762]
image_resize: 224
interpolation: bicubic
auto_augment: randaug-m9-mstd0.5-inc1
mixup: 0.8
cutmix: 1.0
batch_size: 64

# Enlarged to 224 px, to fine-tune an ImageNet model.
dataset: cifar10
data_dir: ~/.mindspore/datasets/cifar10
dataset_download: true
# The true pixel statistics. Leave them out to get MindCV's, which its checkpoints expect.
mean: [0.4914, 0.4822, 0.4465]
std: [0.247, 0.243, 0.261]
image_resize: 224
interpolation: bicubic
auto_augment: randaug-m9-mstd0.5-inc1
mixup: 0.8
cutmix: 1.0
batch_size: 64

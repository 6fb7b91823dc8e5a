# DeiT's augmentation, with three repeats of each sample.
dataset: imagenet
data_dir: /path/to/imagenet
distribute: true
image_resize: 224
interpolation: bicubic
auto_augment: rand-m9-mstd0.5-inc1
re_prob: 0.25
re_mode: pixel
mixup: 0.8
cutmix: 1.0
mixup_smoothing: 0.1
aug_repeats: 3
batch_size: 128

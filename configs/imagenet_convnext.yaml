# ConvNeXt's augmentation, resized as Pillow and timm resize.
dataset: imagenet
data_dir: /path/to/imagenet
distribute: true
image_resize: 224
interpolation: bicubic
antialias: true
auto_augment: rand-m9-mstd0.5-inc1
re_prob: 0.25
re_mode: pixel
mixup: 0.8
cutmix: 1.0
mixup_smoothing: 0.1
batch_size: 128

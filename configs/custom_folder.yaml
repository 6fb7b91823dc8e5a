# Your own images: <data_dir>/<class>/<image>, and the same under val_data_dir.
dataset: ""
data_dir: /path/to/photos
train_split: ""
val_data_dir: /path/to/evaluation_photos
image_resize: 224
antialias: true  # large photos alias without it, and it lets them be decoded at a fraction of their size
auto_augment: trivialaugwide
batch_size: 32
drop_remainder: false

# SSD300 on COCO 2017. Add your anchors with seeded(function, sample=True).
dataset: ""
data_dir: data/coco
train_split: train2017
val_split: val2017
label_type: boxes
batch_size: 32
image_resize: 300
recipe: ssd

# YOLO on COCO 2017, for 300 epochs, of which the last 10 have no mosaic.
dataset: ""
data_dir: data/coco
train_split: train2017
val_split: val2017
label_type: boxes
batch_size: 16
image_resize: 640
recipe: yolo
mosaic_off_epoch: 290
box_format: cxcywh

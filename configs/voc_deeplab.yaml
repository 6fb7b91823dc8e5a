# DeepLab on Pascal VOC 2012. MindCV's DeepLab weights take BGR.
dataset: ""
data_dir: data/VOCdevkit/VOC2012
label_type: mask
batch_size: 16
image_resize: 513
recipe: deeplab
channel_order: bgr

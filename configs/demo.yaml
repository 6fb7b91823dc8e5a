# Six kinds of shape, drawn as JPEG folders on first use. Needs no network.
dataset: shapes
data_dir: ./data
image_resize: 32
scale: [0.7, 1.0]
antialias: true
color_jitter: 0.2
batch_size: 32

# Read by examples/train.py
model: convnet
epoch_size: 12
lr: 3e-3

# SimCLR's two views. A batch has the columns view0, view1 and label.
dataset: imagenet
data_dir: data/imagenet
batch_size: 128
interpolation: bicubic
color_jitter: [0.8, 0.8, 0.8, 0.2]
aug_jitter_prob: 0.8
aug_grayscale_prob: 0.2
aug_blur_prob: 0.5
augment_views:
  view: {count: 2}

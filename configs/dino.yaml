# DINO's 2 + 8 crops. A batch has the columns global0, global1, local0 to local7, and label.
dataset: imagenet
data_dir: data/imagenet
batch_size: 64
interpolation: bicubic
scale: [0.4, 1.0]
color_jitter: [0.4, 0.4, 0.2, 0.1]
aug_jitter_prob: 0.8
aug_grayscale_prob: 0.2
augment_views:
  global0: {aug_blur_prob: 1.0}
  global1: {aug_blur_prob: 0.1, aug_solarize_prob: 0.2}
  local: {count: 8, image_resize: 96, scale: [0.05, 0.4], aug_blur_prob: 0.5}

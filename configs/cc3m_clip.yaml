# CLIP on Conceptual Captions as WebDataset tars. The labels are strings, for your tokenizer.
dataset: ""
data_dir: data/cc3m-wds
label_type: text
batch_size: 256
image_resize: 224
recipe: clip

# CIFAR-10 streamed from object storage. Write the shards with `mindcv-data pack cifar10 --out packed`, and upload them.
dataset: cifar10
data_dir: s3://${BUCKET}/cifar10
storage_options:
  endpoint_url: ${S3_ENDPOINT}  # the keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
cache_dir: ~/.cache/mindcv_data
cache_limit: 1GB
mean: [0.4914, 0.4822, 0.4465]
std: [0.247, 0.243, 0.261]
image_resize: 32
batch_size: 128
distribute: true

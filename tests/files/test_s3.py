import json
import os
import shutil
import subprocess
import time

import pytest
import requests

import mindcv_data as md
from support.containers import write_parquet, write_webdataset
from support.data import PROJECT, assert_same, column, numbered, rows, write_cifar
from support.servers import free_port

USER, PASSWORD = "testuser", "testpassword"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("needs the minio server on PATH")
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
    command = ["minio", "server", str(folder / "data"), "--address", address, "--quiet"]
    server = subprocess.Popen(command, env={"PATH": os.environ["PATH"], "HOME": str(folder), **settings})
    try:
        for _ in range(300):
            try:
                if requests.get(f"http://{address}/minio/health/cluster", timeout=1, proxies={"http": ""}).ok:
                    break
            except requests.RequestException:
                pass
            time.sleep(0.1)
        yield f"http://{address}"
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
def test_pack_upload_and_train_from_the_shipped_config(endpoint, tmp_path, monkeypatch):
    import s3fs

    write_cifar(tmp_path / "cifar", count=60)
    for split in ("train", "test"):
        md.pack_dataset(
            md.create_dataset("cifar10", tmp_path / "cifar", split),
            tmp_path / "packed" / split,
            shard_size="50kB",
            compression="zstd",
        )
    options = {"endpoint_url": endpoint, "key": USER, "secret": PASSWORD}
    store = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    store.mkdir("sets")
    store.put(str(tmp_path / "packed"), "sets/cifar10", recursive=True)
    for name, value in {
        "BUCKET": "sets",
        "S3_ENDPOINT": endpoint,
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
    }.items():
        monkeypatch.setenv(name, value)
    config = PROJECT / "configs/cifar10_remote.yaml"
    remote, local = md.create_loaders(config), md.create_loaders(md.load_config(config, data_dir=tmp_path / "packed"))
    assert_same(rows(remote.train) + rows(remote.val), rows(local.train) + rows(local.val))
    with pytest.raises(md.DatasetNotFoundError, match="s3://sets/cifar10/extra"):
        md.create_dataset("", "s3://sets/cifar10", "extra", storage_options=options)


@pytest.mark.slow
@pytest.mark.parametrize("writer", [write_parquet, write_webdataset])
def test_containers_are_listed_and_read(endpoint, tmp_path, writer):
    import s3fs

    images = [b"image %d" % number for number in range(10)]
    writer(tmp_path / "set", "train", [f"{number}.jpg" for number in range(10)], images, range(10))
    options, bucket = {"endpoint_url": endpoint, "key": USER, "secret": PASSWORD}, writer.__name__[6:]
    store = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    store.mkdir(bucket)
    store.put(str(tmp_path / "set"), f"{bucket}/set", recursive=True)
    dataset = md.create_dataset(root=f"s3://{bucket}/set", shuffle=False, storage_options=options)
    assert [(label, image.tobytes()) for image, label in rows(dataset)] == list(enumerate(images))


def test_wrong_keys_are_not_shown(endpoint):
    options = {"endpoint_url": endpoint, "key": "someone", "secret": "hunter2hunter2"}
    with pytest.raises(md.DownloadError, match=r"s3://sets/cifar10/train/index\.json") as caught:
        md.create_dataset("", "s3://sets/cifar10", storage_options=options)
    assert not any(secret in str(caught.getrepr(style="no", chain=True)) for secret in ("hunter2", "someone"))


def test_a_reader_who_may_get_but_not_list(endpoint, tmp_path):
    import s3fs

    md.pack_dataset(numbered(30), tmp_path / "validation", shard_size=2600)
    (tmp_path / "validation/mindcv_data.json").unlink()
    store = s3fs.S3FileSystem(endpoint_url=endpoint, key=USER, secret=PASSWORD, skip_instance_cache=True)
    store.mkdir("open")
    store.put(str(tmp_path / "validation"), "open/validation", recursive=True)
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::open/*"}
    store.call_s3("put_bucket_policy", Bucket="open", Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]}))
    dataset = md.create_dataset("", "s3://open", "val", storage_options={"endpoint_url": endpoint, "anon": True})
    assert sorted(column(md.create_loader(dataset, 5, transform=[]))) == list(range(30))

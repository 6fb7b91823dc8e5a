"""HTTP, S3 and other fsspec back ends meet the same faults in the same way."""

import json
import pickle
import shutil
import threading
import time

import fsspec
import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

import mindcv_data as md
from mindcv_data.files import http, waits
from mindcv_data.files.cache import Cache
from mindcv_data.files.local import LocalFiles
from mindcv_data.files.prefetch import PassReader, RandomReader
from mindcv_data.files.remote import remote_files
from mindcv_data.files.stores import RemoteStore
from mindcv_data.formats.shards.manifest import read_manifest
from support.data import column, numbered
from support.interrupts import Child
from support.servers import free_port

KEYS = {"key": "testuser", "secret": "testpassword"}
OBS, SHARD = "obs.cn-north-4.myhuaweicloud.com", "shard.00001.mds"
ALL = list(range(30))


@pytest.fixture
def folder(tmp_path):
    md.pack_dataset(numbered(30), tmp_path / "served/sets/train", shard_size=2600)
    return tmp_path / "served"


@pytest.fixture(params=["http", "s3"])
def address(request):
    """The root and storage options that reach a server's `sets`."""

    def address(url, certificate=None):
        if request.param == "http":
            return f"{url}/sets", None
        return "s3://sets", {"endpoint_url": url, "client_kwargs": {"verify": certificate and str(certificate)}, **KEYS}

    return address


def dataset(root, options, split="train"):
    return md.create_dataset("", root, split, cache_dir="cache", storage_options=options)


def labels(dataset):
    return sorted(column(md.create_loader(dataset, 5, transform=[])))


def manifest(root, options):
    return read_manifest(remote_files(root, options).child("train"))


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [(503, "HTTP 503"), ("silent", "no answer"), ("cut", "")])
def test_training_rides_out_an_outage_and_says_so(serve, folder, address, monkeypatch, caplog, fault, cause):
    server = serve(folder)
    opened = dataset(*address(server.url))
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(http, "OPENING_SECONDS", 0)
    monkeypatch.setattr(waits, "NOTICE_SECONDS", 0.1)
    server.always = fault
    threading.Timer(0.9, setattr, (server, "always", None)).start()
    assert labels(opened) == ALL
    assert any(cause in line and "trying again" in line and "shard." in line for line in caplog.messages)


def test_the_time_is_settable_and_is_spent_once_for_all_threads(serve, folder, address):
    server = serve(folder)
    listing, errors = manifest(*address(server.url)), []
    server.always = 503
    with pytest.raises(md.DownloadError, match=r"HTTP 503.*outage_seconds"):
        RandomReader(RemoteStore(listing, Cache("cache", None), outage_seconds=0)).read([(1, 0)])
    assert server.requests.count(SHARD) == 1  # no library retries beneath ours
    with pytest.raises(md.ConfigError, match="outage_seconds=-1"):
        RemoteStore(listing, Cache("cache", None), outage_seconds=-1)

    def read():
        with pytest.raises(md.DownloadError) as caught:
            reader.read([(1, 0)])
        errors.append((str(caught.value), time.monotonic()))

    reader = PassReader(RemoteStore(listing, Cache("cache", None), outage_seconds=0.6), np.array([1] * 4))
    threads = [threading.Thread(target=read) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert len(errors) == 4
    assert errors[-1][1] - errors[0][1] < 0.6
    server.always = None
    assert reader.read([(1, 0)])
    reader.close()


def test_a_wrong_address_gets_no_such_time(address, monkeypatch):
    monkeypatch.setattr(http, "OUTAGE_SECONDS", 600)
    monkeypatch.setattr(http, "OPENING_SECONDS", 600)

    def opening():
        with pytest.raises(md.DownloadError, match="Check the address"):
            manifest(*address(f"http://127.0.0.1:{free_port()}"))

    Child(opening).result(20)


def test_a_dropped_handshake_passes_and_a_bad_certificate_does_not(serve, folder, address, certificate, monkeypatch):
    server = serve(folder, certificate)
    with pytest.raises(http.FetchError, match="certificate") as caught:
        next(remote_files(*address(server.url)).chunks("train/index.json"))
    assert not caught.value.again
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    opened = dataset(*address(server.url, certificate))
    server.dropped_handshakes = 8
    assert labels(opened) == ALL
    assert server.dropped_handshakes <= 0


@pytest.mark.slow
def test_a_silent_server_is_announced_before_it_times_out(serve, folder, address, monkeypatch, caplog):
    monkeypatch.setattr(waits, "NOTICE_SECONDS", 0.1)
    server = serve(folder)
    for name in ("index.json", SHARD):
        server.faults[name] = [lambda: time.sleep(0.5)]
    root, options = address(server.url)
    assert labels(dataset(root.replace("http://", "http://me:hunter2@"), options)) == ALL
    assert "index.json" in caplog.text
    assert SHARD in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(("encoding", "compression"), [("gzip", None), ("gzip", "gz"), ("gzip-label", "gz")])
def test_content_encoding(serve, tmp_path, address, encoding, compression):
    md.pack_dataset(numbered(30), tmp_path / "sets/train", shard_size=2600, compression=compression)
    server = serve(tmp_path)
    server.always = encoding
    assert labels(dataset(*address(server.url))) == ALL


@pytest.mark.parametrize("status", [403, 404])
def test_why_there_is_no_sidecar(serve, folder, address, status):
    server = serve(folder)
    server.missing = status
    assert manifest(*address(server.url)).sidecar_absence is None
    (folder / "sets/train/mindcv_data.json").unlink()
    assert manifest(*address(server.url)).sidecar_absence == f"HTTP {status}"
    assert read_manifest(LocalFiles(str(folder / "sets/train"))).sidecar_absence == "No such file or directory"
    with pytest.raises(http.FetchError) as caught:
        next(remote_files(*address(server.url)).chunks("nothing"))
    assert (caught.value.absent, caught.value.forbidden) == (True, status == 403)


def test_shards_without_hashes_are_stamped(serve, folder, address):
    path = folder / "sets/train/index.json"
    index = json.loads(path.read_text())
    for shard in index["shards"]:
        shard["hashes"], shard["raw_data"]["hashes"] = [], {}
    path.write_text(json.dumps(index))
    path.with_name("mindcv_data.json").unlink()
    store = RemoteStore(manifest(*address(serve(folder).url)), Cache("cache", None))
    assert RandomReader(store).read([(0, 0)])
    path.touch()
    with pytest.raises(md.CorruptDataError, match="changed while"):
        RandomReader(store).read([(1, 0)])


@pytest.mark.slow
def test_a_dataset_works_on_both_sides_of_a_fork(serve, folder, address):
    root, options = address(serve(folder).url)
    opened = dataset(root, options)
    assert Child(lambda: labels(opened)).result() == ALL
    shutil.rmtree("cache")
    assert Child(lambda: labels(dataset(root, options))).result() == ALL
    shutil.rmtree("cache")
    assert labels(opened) == ALL
    assert read_manifest(pickle.loads(pickle.dumps(remote_files(root, options).child("train"))))


def test_any_other_back_end_has_the_same_policy(folder, monkeypatch):
    faults = []

    class Flaky(LocalFileSystem):
        def _open(self, path, *arguments, **options):
            if path.endswith(SHARD) and faults:
                time.sleep(faults.pop())
                raise ConnectionResetError
            return super()._open(path, *arguments, **options)

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("flaky://")

    fsspec.register_implementation("flaky", Flaky, clobber=True)
    opened = dataset(f"flaky://{folder}/sets", None)
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3)
    faults += [0, 0, 600, 0, 0, 0]
    assert labels(opened) == ALL
    assert not faults


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root", "host", "given_as"),
    [
        ("s3://sets", f"http://{OBS}", "endpoint_url"),
        ("s3://sets", "http://oss-cn-hangzhou.aliyuncs.com", "endpoint_url"),
        ("obs://sets", "http://storage.example.test", "endpoint_url"),
        ("obs://sets", f"https://sets.{OBS}", "endpoint_url"),
        ("obs://sets", OBS, "endpoint"),
        *(
            ("s3://sets", OBS, way)
            for way in ("client_kwargs", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "file", "fsspec")
        ),
    ],
)
def test_obs_as_its_users_write_it(serve, folder, certificate, tmp_path, monkeypatch, root, host, given_as):
    server = serve(folder, None if host.startswith("http:") else certificate)
    server.virtual_hosted = True
    endpoint, options = f"{host}:{server.port}", dict(KEYS)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    if given_as.isupper():
        monkeypatch.setenv(given_as, endpoint)
    elif given_as == "file":
        (tmp_path / "config").write_text(f"[default]\nendpoint_url = {endpoint}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    elif given_as == "fsspec":
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    else:
        options[given_as] = {"endpoint_url": endpoint} if given_as == "client_kwargs" else endpoint
    assert labels(dataset(root, options)) == ALL


def test_other_endpoints_and_an_explicit_style_keep_the_bucket_in_the_path(serve, folder):
    server = serve(folder)
    assert manifest("s3://sets", {"endpoint_url": f"http://oss.example.test:{server.port}", **KEYS})
    assert manifest("obs://sets", {"endpoint_url": f"127.0.0.1:{server.port}", "use_ssl": False, **KEYS})
    server.virtual_hosted = True
    options = {"endpoint_url": f"http://{OBS}:{server.port}", "config_kwargs": {"s3": {"addressing_style": "path"}}}
    with pytest.raises(md.DownloadError, match="HTTP 403 VirtualHostDomainRequired"):
        manifest("s3://sets", options | KEYS)


def test_obs_without_an_endpoint_is_refused_before_any_request():
    with pytest.raises(md.ConfigError, match="obs:// needs an endpoint"):
        remote_files("obs://sets", KEYS)

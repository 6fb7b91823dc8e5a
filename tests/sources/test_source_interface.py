"""What every Source gives. A format joins by a function that stores `SAMPLES`, and a line in `MAKERS`."""

import itertools
import json
import pickle
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
import yaml

import mindcv_data as md
from mindcv_data.sources.base import read_one
from mindcv_data.tools.cli import main
from support.archives import archive
from support.containers import write_mindrecord, write_parquet, write_webdataset
from support.data import assert_same, encode, picture, rows
from support.servers import FileServer

CLASSES, SIDE = ["ant", "bee", "cow"], 16


class Stored(NamedTuple):
    name: str  # unique over the splits, with no suffix
    pixels: np.ndarray
    png: bytes
    label: int


def draw(number):
    pixels = picture(number, SIDE, SIDE)
    return Stored(f"{number:04}", pixels, encode(pixels, "PNG").tobytes(), number % 3)


SAMPLES = {"train": [*map(draw, range(24))], "val": [*map(draw, range(24, 35))]}
BY_PIXELS = {sample.pixels.tobytes(): sample for part in SAMPLES.values() for sample in part}
TRAIN, VAL = ([sample.name for sample in SAMPLES[split]] for split in ("train", "val"))


class Made(NamedTuple):
    """How to open what a maker stored: by YAML keys, or where it has no root by `build(split, **sampling)`."""

    keys: dict | None = None
    build: object = None
    labelled: bool = True
    named: bool = True  # an id holds the sample's name, and is no mere number
    encoded: bool = True  # it holds files, so one can be damaged

    def open(self, split="train", **sampling):
        if self.build:
            return self.build(split, **sampling)
        arguments = {{"data_dir": "root", "label_file": "labels"}.get(key, key): v for key, v in self.keys.items()}
        return md.create_dataset(split=split, **arguments, **sampling)


# A maker takes an empty folder, the samples by split, and `serve(folder)`, which gives a URL.


def write_files(root, samples, place="{split}/{label}/{name}.png"):
    for split, part in samples.items():
        for sample in part:
            path = root / place.format(split=split, label=CLASSES[sample.label], name=sample.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sample.png)
    return root


def folder(top, samples, serve):
    return Made({"data_dir": str(write_files(top, samples))})


def unlabelled(top, samples, serve):
    return Made({"data_dir": str(write_files(top, samples, "{split}/{name}.png")), "label_file": False}, labelled=False)


def table(top, samples, serve):
    lines = [f"{s.name},{CLASSES[s.label]},{split}\n" for split, part in samples.items() for s in part]
    (write_files(top, samples, "images/{name}.png") / "labels.csv").write_text("id,label,split\n" + "".join(lines))
    return Made({"data_dir": str(top), "label_file": "labels.csv"})


def food_101(top, samples, serve):
    (write_files(top, samples, "images/{label}/{name}.png") / "meta").mkdir()
    for name, part in zip(("train", "test"), samples.values(), strict=True):
        (top / f"meta/{name}.txt").write_text("".join(f"{CLASSES[s.label]}/{s.name}\n" for s in part))
    return Made({"data_dir": str(top)})


def archived(maker, name, keys=(), **how):
    def make(top, samples, serve):
        made = maker(top / "files", samples, serve)
        path = archive(top / "files", top / name, **how)
        return made._replace(keys=made.keys | {"data_dir": str(path), "cache_dir": str(top / "cache")} | dict(keys))

    return make


def class_tars(top, samples, serve):
    for path in write_files(top / "files", samples).glob("*/*"):
        archive(path, top / "tars" / path.parent.name / f"{path.name}.tar")
    return Made({"data_dir": str(top / "tars")})


def in_memory(function, field, **traits):
    def make(top, samples, serve):
        def build(split, **sampling):
            images, labels = [getattr(s, field) for s in samples[split]], [s.label for s in samples[split]]
            return function(images, labels, class_names=CLASSES, **sampling)

        return Made(build=build, named=False, **traits)

    return make


def shards(top, samples, serve):
    """`pack` refuses a damaged image, so one is damaged where it lies, in shards that then state no hash."""
    whole = {
        split: [s._replace(png=encode(s.pixels, "PNG").tobytes()) for s in part] for split, part in samples.items()
    }
    for split in samples:
        dataset = md.create_dataset(root=write_files(top / "files", whole), split=split)
        md.pack_dataset(dataset, top / "packed" / split, shard_size=5000)
        for good, bad in (
            pair for pair in zip(whole[split], samples[split], strict=True) if pair[0].png != pair[1].png
        ):
            for path in (top / "packed" / split).glob("*.mds"):
                path.write_bytes(path.read_bytes().replace(good.png, bad.png))
            index = json.loads((top / "packed" / split / "index.json").read_text())
            for shard in index["shards"]:
                shard["hashes"], shard["raw_data"]["hashes"] = [], {}
            (top / "packed" / split / "index.json").write_text(json.dumps(index))
            (top / "packed" / split / "mindcv_data.json").unlink()
    return Made({"data_dir": str(top / "packed")})


def container(write, keys=(), **options):
    def make(top, samples, serve):
        for split, part in samples.items():
            write(top / "set", split, *zip(*((f"{s.name}.png", s.png, s.label) for s in part), strict=True), **options)
        return Made({"data_dir": str(top / "set"), "cache_dir": str(top / "cache")} | dict(keys))

    return make


def remote(maker, pattern=""):
    def make(top, samples, serve):
        made = maker(top, samples, serve)
        return made._replace(
            keys=made.keys | {"data_dir": serve(made.keys["data_dir"]) + pattern, "cache_dir": f"{top}/cache"}
        )

    return make


MAKERS = {
    "folder": folder,
    "arrays": in_memory(md.from_arrays, "pixels", encoded=False),
    "from_samples": in_memory(md.from_samples, "png"),
    "shards": shards,
    "remote shards": remote(shards),
    "unlabelled": unlabelled,
    "table": table,
    "public set": food_101,
    "zip": archived(folder, "set.zip", wrapper="set/"),
    "tar": archived(folder, "set.tar"),
    "compressed tar": archived(folder, "set.tar.gz", {"inflate_tar": True}),
    "class tars": class_tars,
    "table in a zip": archived(table, "set.zip", method=zipfile.ZIP_STORED),
    "unlabelled in a tar": archived(unlabelled, "set.tar", wrapper="./"),
    "webdataset": container(write_webdataset, {"class_map": CLASSES}),
    "remote webdataset": remote(container(write_webdataset, {"class_map": CLASSES}, info=True)),
    "parquet": container(write_parquet, class_names=CLASSES),
    "remote parquet": remote(
        container(write_parquet, class_names=CLASSES), "/data/{train,val}-{00000..00001}-of-00002.parquet"
    ),
    "mindrecord": container(write_mindrecord, {"class_map": CLASSES}),
}

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")


@pytest.fixture(scope="module", params=MAKERS)
def store(request, tmp_path_factory):
    servers = []

    def serve(path):
        servers.append(FileServer(path))
        return servers[-1].url

    yield lambda samples: MAKERS[request.param](tmp_path_factory.mktemp("contract"), samples, serve)
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def made(store):
    return store(SAMPLES)


@pytest.fixture
def config(made, tmp_path):
    if made.build:
        pytest.skip("data in memory has no config")
    plain = {"image_resize": SIDE, "crop_pct": 1.0, "dtype": "uint8", "batch_size": 4}
    (tmp_path / "set.yaml").write_text(yaml.safe_dump(made.keys | plain))
    return str(tmp_path / "set.yaml")


def loader_of(dataset, batch_size, **options):
    """Its images are the stored pixels."""
    transform = md.create_transforms("", SIDE, crop_pct=1.0, dtype="uint8")
    return md.create_loader(dataset, batch_size, transform=transform, **options)


def seen(batches, made):
    """The names of the samples in these batches, told by their pixels, once their labels are found right."""
    names = []
    for images, *others in batches:
        samples = [BY_PIXELS[image.transpose(1, 2, 0).tobytes()] for image in images]
        assert not made.labelled or others[0].tolist() == [sample.label for sample in samples]
        names += [sample.name for sample in samples]
    return names


@pytest.mark.slow
def test_pixels_and_labels(made):
    dataset = made.open(shuffle=False)
    loader = loader_of(dataset, 5)
    names = seen(rows(loader), made)
    assert sorted(names) == TRAIN
    assert loader.get_col_names() == ["image", "label"][: 1 + made.labelled]
    assert dataset.info.class_counts == ([8, 8, 8] if made.labelled else None)
    assert dataset.info.class_names == (CLASSES if made.labelled else None)
    assert seen(rows(loader_of(dataset, 5, in_memory=True)), made) == names
    decode = md.create_transforms("", SIDE, crop_pct=1.0, dtype="uint8")
    assert seen(rows(dataset.map(decode, "image").batch(5)), made) == names  # through MindSpore's own engine


@pytest.mark.slow
def test_ranks_share_one_order(made):
    whole = loader_of(made.open(seed=1), 6, is_training=True)
    first, second = seen(rows(whole), made), seen(rows(whole), made)
    assert first != second and sorted(first) == sorted(second) == TRAIN
    ranks = [loader_of(made.open(seed=1, num_shards=3, shard_id=rank), 2, is_training=True) for rank in range(3)]
    steps = [sorted(seen(step, made)) for step in zip(*map(rows, ranks), strict=True)]
    assert steps == [sorted(first[start : start + 6]) for start in range(0, 24, 6)]


@pytest.mark.slow
def test_evaluation_sees_each_sample_once(made):
    parts = [made.open("val", shuffle=False, num_shards=3, shard_id=rank) for rank in range(3)]
    assert sorted(name for part in parts for name in seen(rows(loader_of(part, 3)), made)) == VAL
    padded = [rows(loader_of(part, 3, pad_eval=True)) for part in parts]
    assert list(map(len, padded)) == [2, 2, 2]
    assert sorted(seen([[column[batch[-1]] for column in batch] for rank in padded for batch in rank], made)) == VAL


@pytest.mark.slow
def test_resume_on_other_ranks(made):
    def training(batch_size, **sharding):
        transform = md.create_transforms("", SIDE, True, "randaug-m9")
        return md.create_loader(made.open(seed=2, **sharding), batch_size, is_training=True, transform=transform)

    unbroken, stopped = rows(training(4)), training(4)
    assert_same(list(itertools.islice(stopped.create_tuple_iterator(num_epochs=1, output_numpy=True), 2)), unbroken[:2])
    ranks = [training(2, num_shards=2, shard_id=rank) for rank in range(2)]
    for rank in ranks:
        rank.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    rest = [
        sorted(image.tobytes() for batch in step for image in batch[0]) for step in zip(*map(rows, ranks), strict=True)
    ]
    assert rest == [sorted(image.tobytes() for image in batch[0]) for batch in unbroken[2:]]


def test_other_data_refuses_the_state(made, store):
    other = store(SAMPLES | {"train": [draw(99), *SAMPLES["train"][1:]]})
    with pytest.raises(md.ConfigError, match="fingerprint"):
        loader_of(other.open(seed=0), 4).load_state_dict(loader_of(made.open(seed=0), 4).state_dict())


def test_the_index_leads_to_the_id(made):
    dataset = made.open(seed=3)
    batches = rows(loader_of(dataset, 5, with_index=True))
    index = np.concatenate([batch[-1] for batch in batches])
    ids, names = dataset.info.ids[index], seen(batches, made)
    assert len(set(ids)) == 24
    if made.named:
        assert all(name in found for name, found in zip(names, ids, strict=True))
    in_order = seen(rows(loader_of(made.open(shuffle=False), 24)), made)
    assert names == [in_order[number] for number in index]
    if made.labelled:
        assert dataset.info.labels[index].tolist() == [int(name) % 3 for name in names]


@pytest.mark.slow
def test_a_damaged_image(made, store):
    if not made.encoded:
        pytest.skip("pixels cannot be damaged")
    train = list(SAMPLES["train"])
    train[7] = train[7]._replace(png=train[7].png[:60].ljust(len(train[7].png), b"\1"))
    damaged = store(SAMPLES | {"train": train})
    with pytest.raises(md.CorruptDataError, match=r"cannot read .*(0007|sample \d|item \d|row \d)"):
        rows(loader_of(damaged.open(), 4))
    for is_training, count in ((False, 23), (True, 24)):
        with pytest.warns(md.DataWarning, match="passed over"):
            names = seen(rows(loader_of(damaged.open(), 4, on_error="replace", is_training=is_training)), damaged)
        assert (len(names), set(TRAIN) - set(names)) == (count, {"0007"})


def test_splits_are_disjoint(made):
    parts = md.split_dataset(made.open(), {"train": 0.75, "val": 0.25})
    train, val = (seen(rows(loader_of(part, 5)), made) for part in parts.values())
    assert (len(val), sorted(train + val)) == (6, TRAIN)
    assert parts["val"].info.class_counts == ([2, 2, 2] if made.labelled else None)


def test_weights_folds_and_joining(made):
    fold = md.split_dataset(made.open(), folds=4, fold=1)["val"]
    heavy = md.subset_dataset(made.open("val"), [7, 2], weights=[1, 0])
    names = seen(rows(loader_of(md.concat_datasets([fold, heavy], shares=[3, 1]), 3, is_training=True)), made)
    assert sorted(names) == sorted(
        seen(rows(loader_of(fold, 6)), made)
        + seen(rows(loader_of(md.subset_dataset(made.open("val"), [7]), 1)), made) * 2
    )


def test_a_copy_for_another_process(made):
    source = made.open().info._source
    np.testing.assert_equal(read_one(pickle.loads(pickle.dumps(source)).read, 5), read_one(source.read, 5))


def test_yaml(made, config):
    loaders = md.create_loaders(config)
    assert sorted(seen(rows(loaders.val), made)) == VAL
    assert (len(rows(loaders.train)), loaders.info.num_samples) == (6, 24)


@pytest.mark.slow
def test_commands(made, config, capsys):
    def run(*words):
        assert main([words[0], config, "--json", *words[1:]]) == 0
        return json.loads(capsys.readouterr().out)

    assert [run("info")["splits"][split]["num_samples"] for split in ("train", "val")] == [24, 11]
    assert run("verify")["ok"]
    mean = np.mean([sample.pixels for sample in SAMPLES["train"]], axis=(0, 1, 2))
    np.testing.assert_allclose(run("stats")["mean"], mean, atol=1e-3)
    assert run("bench", "--seconds", "0.1")["images_per_second"] > 0
    assert run("preview", "--count", "4")["path"].endswith("preview.png")
    run("pack", "--out", "packed")
    assert sorted(seen(rows(loader_of(md.create_dataset(root="packed"), 5)), made)) == TRAIN

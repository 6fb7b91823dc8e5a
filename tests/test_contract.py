"""What holds for every format, and for every kind of target that it can hold."""

import copy

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.discovery.calls import call_of
from support.data import assert_same, rows
from support.roots import (
    COLUMNS,
    ROOTS,
    TABLES,
    TRAIN,
    VAL,
    WITH_OWN_IMAGES,
    expected,
    has_class_names,
    is_in_files,
    scene_numbers,
)
from support.scenes import NAMES, batches, scene
from support.workers import family, loader_of, on_threads

CASES = [(name, kind) for name, (_, kinds) in ROOTS.items() for kind in kinds]
each_case = pytest.mark.parametrize(("name", "kind"), CASES)


def stored(tmp_path, name, kind, train=TRAIN, val=VAL):
    return ROOTS[name][0](tmp_path / "set", kind, {"train": train, "val": val})


def assert_scenes(dataset, kind, numbers):
    shown = scene_numbers(dataset)
    assert sorted(shown) == sorted(numbers)
    for index, number in enumerate(shown):
        assert_target(dataset.info.target(index), kind, number)


def assert_target(target, kind, number):
    for column, value in expected(kind, number).items():
        if np.asarray(value).dtype.kind == "U":
            assert target[column] == value
        else:
            np.testing.assert_allclose(target[column], np.asarray(value, float), atol=1e-3)


def packed(dataset, folder, **options):
    md.pack_dataset(dataset, folder / "train", **options)
    return md.create_dataset(root=folder, shuffle=False)


@each_case
def test_the_samples_and_their_numbering_are_the_same(tmp_path, name, kind):
    open_split = stored(tmp_path, name, kind)
    for split, numbers in (("val", VAL), ("train", TRAIN)):
        dataset = open_split(split)
        assert_scenes(dataset, kind, numbers)
        assert dataset.info.class_names == (NAMES if has_class_names(kind) else None)
        assert dataset.info.num_classes == (3 if has_class_names(kind) else {"mask": 4}.get(kind))


@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if case[0] not in (*WITH_OWN_IMAGES, "items")])
def test_a_file_in_two_splits_stops_the_held_out_one(tmp_path, name, kind):
    open_split = stored(tmp_path, name, kind, val=(*VAL, 4, 5))
    assert_scenes(open_split("train"), kind, TRAIN)
    with pytest.raises(md.ConfigError, match=r"2 of the 5 images .*/4\.png.*allow_overlap=True"):
        open_split("val")
    assert_scenes(open_split("val", allow_overlap=True), kind, (*VAL, 4, 5))


# A COCO file gives each image one id, a folder has no name twice, and a foreign shard has no ids.
@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if case[0] not in ("coco", "folder", "mds")])
def test_no_split_divides_the_copies_of_an_image(tmp_path, name, kind):
    repeats = 1 if is_in_files(kind) and name in TABLES else 3  # a table gives an image only one such file
    if name == "webdataset":
        repeats = 1  # a tar has no name twice
    dataset = stored(tmp_path, name, kind, train=TRAIN * repeats)("train")
    shards = packed(dataset, tmp_path / "packed")
    for whole in (dataset, shards, md.concat_datasets([dataset, shards])):
        for seed in range(3):
            parts = md.split_dataset(whole, {"train": 0.5, "val": 0.5}, seed=seed)
            assert not set(scene_numbers(parts["train"])) & set(scene_numbers(parts["val"]))


@each_case
def test_no_split_divides_a_dataset_that_is_joined_to_itself(tmp_path, name, kind):
    open_split = stored(tmp_path, name, kind)
    joined = md.concat_datasets([open_split("train"), open_split("train")])
    for whole in (joined, packed(joined, tmp_path / "packed")):
        parts = md.split_dataset(whole, folds=2)
        assert not set(scene_numbers(parts["train"])) & set(scene_numbers(parts["val"]))


@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if case[0] not in ("items", "frame")])
def test_the_printed_call_opens_the_same_dataset(tmp_path, name, kind):
    open_split = stored(tmp_path, name, kind)
    for split in ("train", "val"):
        dataset = open_split(split)
        call = call_of(dataset.info._selection.source)
        assert "format=" in call
        assert f"label_type={kind!r}" in call or name == "folder"
        again = eval(call, {"create_dataset": md.create_dataset})
        assert again.info._selection.fingerprint == dataset.info._selection.fingerprint
        assert again.info.class_names == dataset.info.class_names
        assert call_of(again.info._selection.source) == call


@each_case
def test_each_survives_pack_and_a_resume(tmp_path, name, kind):
    dataset = stored(tmp_path, name, kind)("train")
    shards = packed(dataset, tmp_path / "packed")
    assert_scenes(shards, kind, TRAIN)
    assert shards.info.class_names == dataset.info.class_names
    for data in (dataset, shards):

        def loader(data=data):
            shuffled = md.subset_dataset(data, range(len(TRAIN)), shuffle=True, seed=3)
            return md.create_loader(shuffled, 2, is_training=True, transform=md.create_transforms("", 32, True))

        whole = batches(loader())
        first = loader()
        steps = first.create_dict_iterator(output_numpy=True)
        next(steps)
        second = loader()
        second.load_state_dict(first.state_dict())
        np.testing.assert_equal(batches(second), whole[1:])
        assert whole[0].keys() == {"image", *expected(kind, 0)}


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
@pytest.mark.parametrize("kind", COLUMNS)
def test_worker_processes_read_every_format_as_threads_do(tmp_path_factory, monkeypatch, kind):
    datasets = [stored(tmp_path_factory.mktemp(name), name, kind)("train") for name, own in CASES if own == kind]
    loader = loader_of(md.concat_datasets(datasets), 32, 8)
    expected_batches = on_threads(copy.copy(loader))
    monkeypatch.setenv("MINDCV_DATA_WORKERS", "processes")
    others = family()
    assert_same(rows(loader), expected_batches)
    assert set(family()).difference(others)


@pytest.mark.parametrize("kind", COLUMNS)
def test_shrunk_shards_keep_the_original_targets(tmp_path, kind):
    dataset = stored(tmp_path, "items", kind)("train")
    shards = packed(dataset, tmp_path / "packed", short_side=40)
    for index, name in enumerate(shards.info.ids):
        assert_target(shards.info.target(index), kind, int(name.removesuffix(".png")))


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_that_is_asked_for_is_carried_or_stops(tmp_path, kind):
    stored(tmp_path, "items", kind)
    items = [{"image": f"{n}.png", **COLUMNS[kind](n, scene(n)), "age": n, "heights": scene(n).mask} for n in TRAIN]
    options = {"root": tmp_path / "set", "label_type": kind, "shuffle": False}
    for columns in (None, ["heights"]):
        with pytest.raises(md.ConfigError, match="heights"):
            md.from_samples(items, columns=columns, **options)
    dataset = md.from_samples(items, columns={"age": "numbers", "heights": "depth"}, **options)
    for data in (dataset, packed(dataset, tmp_path / "packed")):
        assert [data.info.target(index)["age"] for index in range(len(TRAIN))] == scene_numbers(data)
        for index, number in enumerate(scene_numbers(data)):
            np.testing.assert_array_equal(data.info.target(index)["heights"], scene(number).mask)

"""The same batches whoever runs the operations, and whoever holds the loader."""

import copy
import pickle

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import transforms

import mindcv_data as md
from support.data import assert_same, column, numbered, output_of, picture, rows, start_python, write_folder

HEAVY = {"image_resize": 40, "is_training": True, "auto_augment": "rand-m9", "re_prob": 0.5, "re_mode": "pixel"}
PLAIN = md.create_transforms("cifar10", 8)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write_folder(tmp_path_factory.mktemp("data"))
    md.pack_dataset(md.create_dataset(root=root), root / "packed/train", shard_size="4kB")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("place", [1, 2, 3, 4])
@pytest.mark.parametrize("separate", [False, True])
def test_an_operation_that_does_nothing_changes_nothing(root, place, separate):
    def batches(extra=(), **options):
        ops = md.create_transforms(**HEAVY, separate=separate)
        (ops[place > 3] if separate else ops)[place:place] = extra
        dataset = md.create_dataset(root=root)
        return rows(md.create_loader(dataset, 6, False, True, 0.8, 1.0, transform=ops, separate=separate, **options))

    assert_same(batches([lambda image: image]), batches())
    assert_same(batches([transforms.TypeCast(ms.uint8)]), batches())
    if place == 2:
        assert_same(batches([lambda image: image], python_multiprocessing=True), batches())


@pytest.mark.parametrize("processes", [False, True])
def test_a_functions_doubles_become_float32(processes):
    loader = md.create_loader(numbered(2), 2, transform=[lambda image: image / 255], python_multiprocessing=processes)
    assert rows(loader)[0][0].dtype == np.float32


def test_equal_lists_draw_apart_and_alike_in_the_next_run():
    code = """
    import functools, numpy as np, mindcv_data as md
    image = np.arange(60 * 80 * 3).astype(np.uint8).reshape(60, 80, 3)
    for _ in range(3):
        print(functools.reduce(lambda x, op: op(x), md.create_transforms("", 40, True), image).sum())
    """
    first, second = (output_of(start_python(code)).split() for _ in range(2))
    assert first == second
    assert len(set(first)) == 3


COPIERS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("kind", ["folder", "arrays", "shards", "paths"])
def test_a_copy_of_a_dataset_works_and_goes_its_own_way(root, copier, kind):
    dataset = {
        "folder": lambda: md.create_dataset(root=root),
        "arrays": lambda: numbered(12),
        "shards": lambda: md.create_dataset(root=root / "packed"),
        "paths": lambda: md.from_samples(sorted(root.rglob("*.jpg")), range(24)),
    }[kind]()
    original = md.create_loader(dataset, 5, transform=PLAIN)
    rows(dataset)
    twin = copier(dataset)
    assert_same(rows(twin), rows(dataset))
    loader = md.create_loader(twin, 5, transform=PLAIN)
    assert loader.state_dict() == original.state_dict()
    twin.set_epoch(3)
    assert (loader.state_dict()["epoch"], original.state_dict()["epoch"], twin.info.ids) == (3, 0, dataset.info.ids)


@pytest.mark.parametrize("copier", [copy.copy, *COPIERS])
@pytest.mark.parametrize("derive", [lambda loader: loader, lambda loader: loader.project(["label", "image"])])
def test_a_copy_of_a_loader_starts_where_it_is_and_goes_its_own_way(root, copier, derive):
    dataset = md.create_dataset(root=root / "packed")
    loader = derive(md.create_loader(dataset, 5, is_training=True, mixup=1.0, transform=md.create_transforms(**HEAVY)))
    rows(loader)
    twin = copier(loader)
    second, third = rows(twin), rows(twin)
    assert (loader.state_dict()["epoch"], twin.state_dict()["epoch"]) == (1, 3)
    assert_same(rows(loader) + rows(loader), second + third)


def test_a_part_named_training_is_for_training():
    dataset = numbered(40, num_aug_repeats=2)
    parts = [md.split_dataset(dataset, {name: 0.5, "val": 0.5}, stratify=False)[name] for name in ("train", "Training")]
    assert column(parts[0]) == column(parts[1]) != sorted(column(parts[1]))


def test_augmentation_splits_share_one_mixing_draw():
    ops = md.create_transforms("", 40, True, separate=True)
    dataset = md.from_arrays([picture(number) for number in range(6)], range(6))
    for batch in rows(
        md.create_loader(dataset, 6, False, True, 0, 1.0, transform=ops, separate=True, mixup_mode="elem")
    ):
        assert_same([np.split(values, 3)[1:] for values in batch], [np.split(values, 3)[:2] for values in batch])
        assert (batch[1].max(axis=1) < 1).any()


def test_a_state_under_another_seed_says_which_to_pass():
    state = md.create_loader(numbered(8, seed=42), 2, transform=PLAIN).state_dict()
    with pytest.raises(md.ConfigError, match="Pass seed=42"):
        md.create_loader(numbered(8, num_shards=2, shard_id=0), 1, transform=PLAIN).load_state_dict(state)


def foreign(label):
    rows_of = [(np.array(7), picture(0, 8, 8), np.array(label))]
    return md.create_loader(ds.GeneratorDataset(rows_of, ["id", "image", "label"]), 1, transform=PLAIN)


def test_foreign_columns_keep_their_order_and_their_values():
    assert [values.shape for values in rows(foreign(3))[0]] == [(1,), (1, 3, 8, 8), (1,)]
    assert (foreign(3).get_col_names(), column(foreign(3), 2)) == (["id", "image", "label"], [3])
    with pytest.raises(md.ConfigError, match="2147483653 does not fit"):
        rows(foreign(2**31 + 5))


@pytest.mark.filterwarnings("ignore:cannot read")
def test_a_mapped_loader_counts_a_dropped_batch(tmp_path):
    (write_folder(tmp_path) / "train/a/01.jpg").write_bytes(b"")
    loader = md.create_loader(md.create_dataset(root=tmp_path, shuffle=False), 1, transform=PLAIN, on_error="replace")
    mapped = loader.map(lambda label: label, "label")
    assert [mapped.state_dict()["offset"] for _ in zip(range(3), mapped, strict=False)] == [1, 3, 4]


def test_the_core_runs_without_mindspore(root):
    code = """
    import sys
    from mindcv_data import create_transforms
    from mindcv_data.batching.cursor import Cursor
    from mindcv_data.batching.options import LoaderOptions
    from mindcv_data.ms.batches import batches_of
    from mindcv_data.sampling.selection import SamplingOptions, select
    from mindcv_data.discovery.opening import open_source
    from mindcv_data.formats.request import SourceOptions
    selection = select(open_source("", sys.argv[1], "train", SourceOptions()), SamplingOptions())
    batches = batches_of(selection, LoaderOptions(batch_size=5, transform=create_transforms()))
    print([len(images) for images, _ in Cursor().one_pass(batches)], "mindspore" in sys.modules)
    """
    assert output_of(start_python(code, root)) == "[5, 5, 2] False\n"


def test_only_a_training_split_is_padded_when_iterated_itself(root):
    sizes = [len(rows(md.create_dataset("", root, split, num_shards=5, shard_id=4))) for split in ("train", "val")]
    assert sizes == [3, 2]


def test_ranks_of_a_foreign_dataset_draw_apart():
    def images(rank):
        dataset = md.from_arrays([picture()] * 4, range(4), num_shards=2, shard_id=rank).take(2)
        return rows(md.create_loader(dataset, 2, is_training=True, transform=md.create_transforms("", 40, True)))[0][0]

    assert np.array_equal(images(0), images(0))
    assert not np.array_equal(images(0), images(1))

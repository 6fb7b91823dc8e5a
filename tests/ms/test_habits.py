"""Whatever MindSpore's users do to a dataset or a loader keeps the guarantees, or says which it loses."""

import contextlib
import copy
import itertools

import mindspore.dataset as ds
import numpy as np
import pytest

import mindcv_data as md
from support.data import column, numbered, picture, rows, write_folder, write_mnist

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
OPS = md.create_transforms("cifar10", 8)


def same(dataset):
    return dataset.map(lambda label: label, "label", num_parallel_workers=1)


def labels_only(dataset):
    return dataset.project("label")


def loader(dataset=None, **options):
    return md.create_loader(
        numbered(24) if dataset is None else dataset, 4, transform=OPS, **{"is_training": True} | options
    )


def epochs(count):
    plain = loader()
    return [column(plain) for _ in range(count)]


@contextlib.contextmanager
def saying(words):
    with pytest.warns(md.DataWarning, match=words) if words else contextlib.nullcontext() as caught:
        yield
    assert not words or len([warning for warning in caught if warning.category is md.DataWarning]) == 1


@pytest.fixture
def seeded():
    before = ds.config.get_seed()
    ds.config.set_seed(0)
    yield
    ds.config.set_seed(before)


# What is done, the labels of pass n from those of the epochs, and the warning.
HABITS = {
    "nothing": (lambda x: x, lambda e, n, unit: e[n], None),
    "map": (same, lambda e, n, unit: e[n], None),
    "map and batch": (lambda x: same(x).batch(2), lambda e, n, unit: e[n], None),
    "filter": (lambda x: x.filter(lambda label: True, ["label"], 1), lambda e, n, unit: e[n], None),
    "take": (lambda x: x.take(2), lambda e, n, unit: e[n][: 2 * unit], None),
    "skip": (lambda x: x.skip(2), lambda e, n, unit: e[n][2 * unit :], "leaks in"),
    "repeat": (lambda x: x.repeat(2), lambda e, n, unit: e[2 * n] + e[2 * n + 1], None),
    "+": (lambda x: x + copy.deepcopy(x), lambda e, n, unit: e[n] * 2, "not shuffled together"),
    "zip": (lambda x: ds.zip((x, ds.NumpySlicesDataset(np.arange(24), ["n"]))), lambda e, n, unit: e[n], None),
    "a copy": (copy.deepcopy, lambda e, n, unit: e[n], None),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize(("make", "unit"), [(lambda: numbered(24), 1), (loader, 4)], ids=["dataset", "loader"])
def test_each_new_iterator_moves_on_and_a_peek_does_not(habit, make, unit):
    derive, expected, words = HABITS[habit]
    dataset, order = derive(make()), epochs(6)
    with saying(words):
        for number in range(3):
            dataset.output_shapes()
            next(iter(dataset))
            assert np.concatenate([row[1].ravel() for row in rows(dataset)]).tolist() == expected(order, number, unit)


@pytest.mark.parametrize("make", [lambda: numbered(24), loader])
def test_what_was_made_from_it_never_moves_it_and_follows_set_epoch(make):
    dataset, order = make(), epochs(6)
    part = dataset.take(24)
    assert [column(part), column(part), column(dataset)] == [order[0], order[1], order[0]]
    for _ in range(2):
        dataset.set_epoch(5)
        assert column(part) == order[5]


def test_a_native_reader_and_a_public_sampler_move_on(tmp_path):
    write_mnist(tmp_path)
    sampled = ds.NumpySlicesDataset((np.arange(24), np.arange(24)), sampler=md.DistributedSampler(24))
    assert [column(sampled) for _ in range(2)] == epochs(2)
    native, plain = md.create_dataset("mnist", tmp_path).batch(5), loader(md.create_dataset("mnist", tmp_path))
    assert [column(native) for _ in range(2)] == [column(plain) for _ in range(2)]


@pytest.mark.parametrize("make", [lambda: numbered(24).batch(4), loader, lambda: loader(same(numbered(24)))])
def test_a_loop_that_breaks_warns_unless_it_sets_the_epoch(make):
    dataset = make()
    with saying("replays the same samples"):
        for _ in range(3):
            list(itertools.islice(dataset, 3))
    dataset = make()
    for epoch in range(3):
        (dataset if hasattr(dataset, "set_epoch") else dataset.children[0]).set_epoch(epoch)
        list(itertools.islice(dataset, 3))


def test_a_look_at_a_few_batches_of_many_is_silent():
    batches = loader(numbered(400))
    list(itertools.islice(batches, 5))
    assert len(rows(batches)) == 100


def test_under_a_seed_mindspores_own_randomness_moves_on_or_warns(seeded, tmp_path):
    shuffled = numbered(24).shuffle(4)
    assert column(shuffled) != column(shuffled)
    with saying("replay the same samples"):
        shuffled = numbered(24, shuffle=False).shuffle(4)
        assert column(shuffled) == column(shuffled)
    weighted = loader(md.create_dataset(root=write_folder(tmp_path), sampler=ds.WeightedRandomSampler([1] * 12, 12)))
    with saying("Pass weights="):
        assert column(weighted) == column(weighted)


@pytest.mark.parametrize("sizes", [[0.75, 0.25], [24, 8]])
@pytest.mark.parametrize("randomize", [True, False])
def test_split_is_disjoint_for_good(sizes, randomize):
    train, val = numbered(32).split(sizes, randomize)
    seen = [{label for _ in range(4) for label in column(part)} for part in (loader(train), val)]
    assert [sorted(labels) for labels in seen] == [list(train.info.ids), list(val.info.ids)]
    assert (len(seen[0]), seen[0] | seen[1], seen[1] == set(range(24, 32))) == (24, set(range(32)), not randomize)
    assert loader(train).state_dict()["num_samples"] == 24


def test_other_splits_say_so():
    with pytest.raises(md.ConfigError, match="add up to 32"):
        numbered(32).split([20, 10])
    for dataset in (same(numbered(32)), loader()):
        with saying("leaks in"):
            rows(dataset.split([0.5, 0.5], False)[1])


@pytest.mark.parametrize("native", [False, True])
def test_use_sampler_stays_inside_a_part(tmp_path, native):
    whole = md.create_dataset(root=write_folder(tmp_path)) if native else numbered(12)
    part = whole.split([9, 3])[1]
    expected = sorted(row[0].tobytes() for row in rows(part))
    part.use_sampler(ds.RandomSampler())
    assert sorted(row[0].tobytes() for row in rows(part)) == expected


def test_use_sampler_says_what_it_cannot_keep():
    with saying("replaces the dataset's sharding"):
        numbered(8, num_shards=2, shard_id=0).use_sampler(ds.SequentialSampler())
    with pytest.raises(md.ConfigError, match="before create_loader"):
        loader().use_sampler(ds.SequentialSampler())
    with pytest.raises(md.ConfigError, match="sharded already"):
        (numbered(4, num_shards=2, shard_id=0) + numbered(4)).use_sampler(ds.DistributedSampler(2, 0, False))


def test_use_sampler_shards_a_sum():
    seen = []
    for rank in range(2):
        joined = numbered(5) + numbered(7)
        joined.use_sampler(ds.DistributedSampler(2, rank, False))
        seen += column(joined)
    assert sorted(seen) == sorted([*range(5), *range(7)])


@pytest.mark.parametrize(("size", "ranks"), [(12, 5), (3, 4)])
def test_evaluation_after_map_takes_each_sample_once(size, ranks):
    parts = [same(numbered(size, num_shards=ranks, shard_id=rank, num_aug_repeats=3)) for rank in range(ranks)]
    loaders = [loader(part, is_training=False) for part in parts]
    assert sorted(label for one in loaders for label in column(one)) == list(range(size))
    assert [len(one) for one in loaders] == [len(rows(one)) for one in loaders]
    assert len(column(parts[-1])) == -(-size // ranks)


def test_mindspores_own_sharding_warns_in_evaluation(tmp_path):
    with saying("may repeat samples"):
        loader(ds.ImageFolderDataset(str(write_folder(tmp_path) / "val"), num_shards=5, shard_id=0), is_training=False)


def test_the_state_is_the_furthest_live_pass_of_this_epoch():
    batches = loader()
    running, stale = iter(batches), iter(batches)
    for _ in range(3):
        next(running)
    next(stale)
    next(iter(batches))
    assert batches.state_dict()["offset"] == 12
    list(running)
    next(iter(batches))
    assert len(list(stale)) == 5
    assert (batches.state_dict()["epoch"], batches.state_dict()["offset"]) == (1, 4)


def test_class_indexing_and_serialising(tmp_path):
    dataset = md.create_dataset(root=write_folder(tmp_path))
    assert loader(dataset).get_class_indexing() == dataset.get_class_indexing() == {"a": 0, "b": 1, "c": 2}
    for one in (dataset, loader(dataset), dataset.batch(2)):
        with pytest.raises(md.ConfigError, match="cannot be serialised"):
            ds.serialize(one)


def test_a_mask_warns():
    pairs = [(picture(0, 12, 16), np.zeros((12, 16), np.uint8))] * 8
    with saying("Masks and boxes are not supported"):
        rows(loader(ds.GeneratorDataset(pairs, ["image", "label"])))

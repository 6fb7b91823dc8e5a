"""Subsets, folds, weights and joined datasets, alone and in any combination."""

import collections
import json
import warnings

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindcv_data as md
from support.data import assert_same, column, numbered, rows, shared

PLAIN = md.create_transforms("cifar10", 4)
TRAIN = md.create_transforms("cifar10", 8, True, re_prob=0.5)


def classed(sizes, names=None, first=0, **sampling):
    """Sample n is n everywhere, from `first` on."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    images = np.arange(first, first + len(labels), dtype=np.uint8)[:, None, None, None] + np.zeros((4, 4, 3), np.uint8)
    return md.from_arrays(images, labels, class_names=names, **sampling)


def drawn(dataset, epochs=1, **options):
    """The indices of each epoch."""
    loader = md.create_loader(dataset, 64, transform=PLAIN, with_index=True, **{"is_training": True} | options)
    return [column(loader, -1) for _ in range(epochs)]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("stock"), np.random.default_rng(0)
    images = rng.integers(0, 256, (3, 40, 8, 8, 3), np.uint8)
    labels = np.minimum(rng.geometric(0.5, (3, 40)) - 1, 2)
    md.pack_dataset(md.from_arrays(images[0], labels[0], class_names=list("abc")), root / "train", shard_size=700)
    return {
        "shards": lambda **sampling: md.create_dataset(root=root, **sampling),
        "arrays": lambda **sampling: md.from_arrays(images[1], labels[1], class_names=list("dca"), **sampling),
        "samples": lambda **sampling: md.from_samples(list(images[2]), labels[2], class_names=list("bce"), **sampling),
    }


steps = st.lists(st.sampled_from(["subset", "fold", "groups", "weights", "balanced", "concat", "shares"]), max_size=3)
kinds = st.sampled_from(["shards", "arrays", "samples"])


@pytest.mark.slow
@settings(max_examples=35)
@given(
    kinds, kinds, steps, st.integers(0, 3), st.booleans(), st.sampled_from([(1, 2), (2, 3), (3, 1), (6, 2)]), st.data()
)
def test_any_combination_resumes_bit_for_bit_on_any_number_of_ranks(
    stock, kind, other, script, repeats, views, worlds, data
):
    noisy = [*TRAIN[:2], md.seeded(lambda image, rng: rng.permutation(image)), *TRAIN[2:]]

    def make(ranks, rank):
        sampling = {"num_shards": ranks, "shard_id": rank, "num_aug_repeats": repeats, "seed": 5}
        dataset = stock[kind](**sampling)
        for step in script:
            size, rng = dataset.info.num_samples, np.random.default_rng(1)
            if step == "subset":
                dataset = md.subset_dataset(dataset, rng.permutation(size)[2:])
            elif step in ("fold", "groups"):
                groups = rng.integers(0, 9, size) if step == "groups" else None
                dataset = md.split_dataset(dataset, folds=4, fold=1, groups=groups)["train"]
            elif step in ("weights", "balanced"):
                weights = rng.integers(0, 4, size) if step == "weights" else "balanced"
                dataset = md.subset_dataset(dataset, range(size), weights=weights)
            else:
                dataset = md.concat_datasets(
                    [dataset, stock[other](**sampling)], shares=[1, 2] if step == "shares" else None
                )
        transform = {"a": TRAIN, "b": noisy} if views else noisy
        return md.create_loader(dataset, 6 // ranks, True, True, transform=transform, with_index=True)

    def samples(*batches):
        return sorted(tuple(value.tobytes() for value in row) for batch in batches for row in zip(*batch, strict=True))

    single = make(1, 0)
    expected = rows(single) + rows(single)
    old, new = ([make(ranks, rank) for rank in range(ranks)] for ranks in worlds)
    iterators = [loader.create_tuple_iterator(output_numpy=True) for loader in old]
    found = [[next(one) for one in iterators] for _ in range(data.draw(st.integers(0, len(single))))]
    (state,) = {json.dumps(loader.state_dict()) for loader in old}
    for loader in new:
        loader.load_state_dict(json.loads(state))
    while len(found) < len(expected):
        found += zip(*map(rows, new), strict=True)
    assert [samples(*step) for step in found] == list(map(samples, expected))


def test_a_subset_keeps_the_order_given_and_the_datasets_sampling(stock):
    whole = stock["shards"](shuffle=False, num_shards=2, shard_id=1)
    part = md.subset_dataset(whole, [30, 2, 17, 9])
    assert (list(part.info.ids), drawn(part)) == (whole.info.ids[[30, 2, 17, 9]], [[1, 3]])
    assert sorted(drawn(md.subset_dataset(whole, [30, 2, 17, 9], shuffle=True, num_shards=None))[0]) == [0, 1, 2, 3]
    assert set(md.subset_dataset(whole, whole.info.labels == 1).info.labels) == {1}


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([0, 1, 1, 0], "more than once"),
        ([True, False], "mask of 4"),
        ([4], "0 to 3"),
        ([-1], "0 to 3"),
        ([], "at least"),
    ],
)
def test_bad_subsets(indices, message):
    with pytest.raises(md.ConfigError, match=message):
        md.subset_dataset(numbered(4), indices)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.integers(2, 5), st.booleans())
def test_folds_cover_every_sample_once_in_proportion(sizes, folds, grouped):
    dataset, groups = classed([*sizes, 10]), np.arange(sum(sizes) + 10) // 2
    parts = [md.split_dataset(dataset, folds=folds, fold=k, groups=groups if grouped else None) for k in range(folds)]
    assert sorted(index for part in parts for index in part["val"].info.ids) == list(range(len(groups)))
    for part in parts:
        train, val = (list(part[name].info.ids) for name in ("train", "val"))
        assert sorted(train + val) == list(range(len(groups)))
        if grouped:
            assert not set(groups[train]) & set(groups[val])
        else:
            assert (
                abs(np.bincount(part["val"].info.labels, minlength=len(sizes) + 1) - np.divide([*sizes, 10], folds)) < 1
            ).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_groups_are_balanced_no_worse_than_by_scikit_learn(seed):
    reference = pytest.importorskip("sklearn.model_selection").StratifiedGroupKFold(4)
    rng, count = np.random.default_rng(seed), (10, 30, 200)[seed % 3]
    groups = np.repeat(np.arange(count), rng.integers(1, 25, count))
    labels = rng.choice(4, len(groups), p=[0.6, 0.2, 0.15, 0.05])[groups if seed % 2 else slice(None)]
    dataset = md.from_arrays(np.zeros((len(labels), 1, 1), np.uint8), labels)

    def imbalance(folds):
        table = np.array([np.bincount(labels[list(fold)], minlength=4) for fold in folds])
        return (table / np.maximum(1, table.sum(axis=0))).std(axis=0).mean()

    ours = imbalance(md.split_dataset(dataset, folds=4, fold=k, groups=groups)["val"].info.ids for k in range(4))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert ours <= imbalance(val for _, val in reference.split(labels, labels, groups)) + 1e-5


def test_groups_from_a_column_and_by_fractions():
    items = [{"image": np.zeros((2, 2), np.uint8), "label": n % 2, "patient": n // 6} for n in range(120)]
    parts = md.split_dataset(md.from_samples(items), {"train": 0.7, "val": 0.2, "test": 0.1}, groups="patient")
    assert [part.info.class_counts for part in parts.values()] == [[42, 42], [12, 12], [6, 6]]
    assert sum(len(set(part.info.column("patient"))) for part in parts.values()) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 2, "fractions": {"train": 1}}, "either fractions"),
        ({"folds": 2, "fold": 2}, "fold=2"),
        ({"folds": 3, "groups": [0, 0, 1, 1]}, "cannot fill 3"),
        ({"folds": 2, "groups": [0, None, 1, 1]}, "no value for sample 1"),
        ({"folds": 2, "groups": "patient"}, "groups='patient'"),
        ({}, "fractions=None"),
    ],
)
def test_bad_folds(options, message):
    with pytest.raises(md.ConfigError, match=message):
        md.split_dataset(numbered(4), **options)


@given(st.lists(st.sampled_from([0, 0.1, 1, 1, 2.5, 40]), min_size=1, max_size=30), st.integers(1, 3), st.booleans())
def test_a_sample_comes_its_expected_number_of_times_rounded(weights, repeats, shuffle):
    weights = np.array([*weights, 1] * repeats)
    expected = weights / weights.sum() * len(weights) / repeats
    epochs = drawn(numbered(len(weights), 4, weights=weights, num_aug_repeats=repeats, shuffle=shuffle), 8)
    counts = np.array([np.bincount(epoch, minlength=len(weights)) for epoch in epochs]) / repeats
    assert (abs(counts - expected) < 1).all()
    assert (abs(counts.sum(axis=0) - 8 * expected) < 3).all()


@pytest.mark.parametrize(("weights", "counts"), [("balanced", [42, 42, 42]), ("sqrt", [78.75, 31.5, 15.75])])
def test_rare_classes_are_exact_and_common_ones_rotate(weights, counts):
    dataset = classed([100, 16, 4, 0], weights=weights)
    counts = np.array(counts) * 120 / 126
    epochs = drawn(dataset, 3)
    for epoch in epochs:
        assert (abs(np.bincount(dataset.info.labels[epoch]) - counts) < 1).all()
    assert set(np.concatenate(epochs)) == set(range(120))


def test_several_labels_are_balanced_by_the_rarest():
    dataset = md.from_arrays(np.zeros((12, 4, 4), np.uint8), [["a"]] * 9 + [["a", "b"], [], []], weights="balanced")
    counts = collections.Counter(drawn(dataset)[0])
    assert (counts[9], counts[10] + counts[11]) in [(4, 4), (4, 5), (5, 4)]


def test_copies_are_augmented_differently():
    ops = md.create_transforms("cifar10", 8, True, color_jitter=0.4)
    images = rows(md.create_loader(numbered(6, weights=[1, 0, 0, 0, 0, 0]), 6, is_training=True, transform=ops))[0][0]
    assert len({image.tobytes() for image in images}) == 6


def test_evaluation_is_never_weighted():
    dataset = classed([20, 4], weights="balanced")
    with pytest.warns(md.DataWarning, match="weighting has no effect"):
        assert sorted(drawn(dataset, is_training=False)[0]) == list(range(24))
    assert sorted(column(md.create_loader(dataset.take(24), 5, transform=PLAIN))) == [0] * 20 + [1] * 4
    parts = md.split_dataset(dataset, folds=2)
    assert [np.bincount(column(part)).tolist() for part in parts.values()] == [[6, 6], [10, 2]]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], r"weights\[1\]=-1"),
        ([np.nan, 1], r"\[0\]=nan"),
        ([0, 0], "are 0"),
        ([1], "2 numbers"),
        ("balancd", "'balanced'"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(md.ConfigError, match=message):
        numbered(2, weights=weights)


def test_a_state_holds_the_weights():
    def loader(weights):
        return md.create_loader(numbered(3, weights=weights), 1, is_training=True, transform=PLAIN)

    for other in (None, [1, 2, 2]):
        with pytest.raises(md.ConfigError, match="weighted"):
            loader(other).load_state_dict(loader([1, 2, 3]).state_dict())


def test_weights_over_remote_shards_stay_within_the_cache(tmp_path, serve):
    labels = (np.arange(640) % 10 == 0).astype(int)
    md.pack_dataset(md.from_arrays(np.zeros((640, 8, 8), np.uint8), labels), tmp_path / "train", shard_size=1200)
    server, shards = serve(tmp_path), list(tmp_path.glob("train/*.mds"))
    remote = md.create_dataset(root=server.url, weights="balanced", cache_limit=1210 * len(shards) // 2)
    assert drawn(remote) == drawn(md.create_dataset(root=tmp_path, weights="balanced"))
    assert len(server.fetched("shard")) <= len(shards) + 8  # a shard that two lanes share may come twice


@pytest.mark.filterwarnings("ignore:cannot read")
def test_a_heavy_file_that_is_bad_is_replaced():
    good = np.zeros((4, 4), np.uint8)
    assert 0 not in drawn(md.from_samples([b"", *[good] * 5], weights=[50, 1, 1, 1, 1, 10]), on_error="replace")[0]


def test_joined_classes_are_merged_by_name_and_shuffled_together():
    joined = md.concat_datasets(
        [classed([30, 30], ["dog", "cat"], shuffle=False), classed([20, 20], ["emu", "cat"], 60)]
    )
    assert (joined.info.class_names, joined.info.class_counts) == (["cat", "dog", "emu"], [50, 30, 20])
    ((images, labels),) = rows(md.create_loader(joined, 100, is_training=True, transform=PLAIN[:1]))
    assert labels[np.argsort(images[:, 0, 0, 0])].tolist() == [1] * 30 + [0] * 30 + [2] * 20 + [0] * 20
    assert set(labels[:20]) == {0, 1, 2}


def test_joined_folds_are_the_whole_again():
    whole = classed([9, 6], ["z", "a"])
    joined = md.concat_datasets([md.split_dataset(whole, folds=3, fold=k)["val"] for k in range(3)])
    assert (sorted(joined.info.ids), joined.info.class_names) == (list(range(15)), ["z", "a"])
    assert drawn(joined)[0] != list(range(15))


def test_joined_rows_of_labels_are_merged_too():
    one, other = (
        md.from_arrays(np.zeros((1, 4, 4), np.uint8), [names], class_map="sorted") for names in (["b", "c"], ["a", "c"])
    )
    joined = md.concat_datasets([one, other], shuffle=False)
    assert_same([[rows(md.create_loader(joined, 2, transform=PLAIN))[0][1]]], [[joined.info.labels]])
    assert joined.info.labels.tolist() == [[0, 1, 1], [1, 0, 1]]


def test_shares_set_each_sets_part_and_weights_hold_inside():
    joined = md.concat_datasets([classed([81, 9], weights="balanced"), classed([10])], shares=[1, 3])
    counts = np.bincount(np.searchsorted([81, 90], drawn(joined)[0], "right"))
    assert (abs(counts - [12.5, 12.5, 75]) < 1).all()


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (lambda: classed([2], ["a"]), {}, "dataset 0 has no names"),
        (lambda: md.from_arrays(np.zeros((1, 2, 2), np.uint8), [0.5]), {}, "same kind of target"),
        (lambda: classed([2], num_shards=2, shard_id=0), {}, "sharded in different ways"),
        (lambda: classed([2]), {"shares": [1]}, "2 numbers"),
        (lambda: classed([2]), {"shares": [0, 0]}, "are 0"),
    ],
)
def test_bad_joins(other, options, message):
    with pytest.raises(md.ConfigError, match=message):
        md.concat_datasets([classed([2]), other()], **options)


@pytest.mark.slow
def test_balanced_sampling_raises_balanced_accuracy_on_long_tailed_mnist():
    train, test = (md.create_dataset("mnist", shared("mnist"), split, seed=0) for split in ("train", "test"))
    labels, ops = train.info.labels, md.create_transforms("mnist", 28)
    kept = np.concatenate([np.flatnonzero(labels == digit)[: int(4000 * 0.55**digit)] for digit in range(10)])

    def balanced_accuracy(weights):
        network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(784, 10, "zeros", "zeros"))
        loader = md.create_loader(md.subset_dataset(train, kept, weights=weights), 128, True, True, transform=ops)
        ms.train.Model(network, ms.nn.CrossEntropyLoss(), ms.nn.SGD(network.trainable_params(), 0.02)).train(2, loader)
        ((images, truth),) = md.create_loader(test, 10_000, transform=ops)
        right = network(images).asnumpy().argmax(1) == truth.asnumpy()
        return np.mean([right[truth.asnumpy() == digit].mean() for digit in range(10)])

    plain, balanced = balanced_accuracy(None), balanced_accuracy("balanced")
    print(f"balanced accuracy: {plain:.3f} plain, {balanced:.3f} with weights")
    assert balanced > plain + 0.1

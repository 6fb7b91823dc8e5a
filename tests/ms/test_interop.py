"""Whatever MindSpore's users do to a dataset or a loader keeps the guarantees, or stops."""

import copy
import itertools

import mindspore.dataset as ds
import numpy as np
import pytest

import mindcv_data as md
from support.data import assert_same, column, numbered, picture, rows, write_cifar, write_folder, write_mnist

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
OPS = md.create_transforms("cifar10", 8)


def same(dataset):
    return dataset.map(lambda label: label, "label", num_parallel_workers=1)


def loader(dataset=None, **options):
    return md.create_loader(
        numbered(24) if dataset is None else dataset, 4, transform=OPS, **{"is_training": True} | options
    )


def epochs(count):
    plain = loader()
    return [column(plain) for _ in range(count)]


@pytest.fixture
def seeded():
    before = ds.config.get_seed()
    ds.config.set_seed(0)
    yield
    ds.config.set_seed(before)


# What is done, and the labels of pass n from those of the epochs.
HABITS = {
    "nothing": (lambda x: x, lambda e, n, unit: e[n]),
    "map": (same, lambda e, n, unit: e[n]),
    "map and batch": (lambda x: same(x).batch(2), lambda e, n, unit: e[n]),
    "filter": (lambda x: x.filter(lambda label: True, ["label"], 1), lambda e, n, unit: e[n]),
    "take": (lambda x: x.take(2), lambda e, n, unit: e[n][: 2 * unit]),
    "repeat": (lambda x: x.repeat(2), lambda e, n, unit: e[2 * n] + e[2 * n + 1]),
    "zip": (lambda x: ds.zip((x, ds.NumpySlicesDataset(np.arange(24), ["n"]))), lambda e, n, unit: e[n]),
    "a copy": (copy.deepcopy, lambda e, n, unit: e[n]),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize(("make", "unit"), [(lambda: numbered(24), 1), (loader, 4)], ids=["dataset", "loader"])
def test_each_new_iterator_moves_on_and_a_look_does_not(habit, make, unit):
    derive, expected = HABITS[habit]
    dataset, order = derive(make()), epochs(6)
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


def first(dataset, steps):
    """The labels that a loop gets before it breaks."""
    return [label for row in itertools.islice(dataset, steps) for label in row[1].asnumpy().tolist()]


@pytest.mark.parametrize("make", [loader, lambda: loader(same(numbered(24)))])
@pytest.mark.parametrize("steps", [2, 3, 4, 5])
def test_each_loop_that_breaks_has_an_epoch_of_its_own(make, steps):
    batches = make()
    assert [first(batches, steps) for _ in range(4)] == [order[: 4 * steps] for order in epochs(4)]


def test_a_new_iterator_for_every_step_gives_a_new_epoch_after_one_look():
    batches, order = loader(), epochs(5)
    assert [first(batches, 1) for _ in range(6)] == [labels[:4] for labels in [order[0], *order]]


@pytest.mark.parametrize("abandoned", [[1, 1], [2]])
def test_a_pass_after_abandoned_ones_is_the_next_whole_epoch(abandoned):
    batches, order = loader(), epochs(3)
    for steps in abandoned:
        first(batches, steps)
    assert [column(batches), column(batches)] == order[1:]


def test_a_state_saved_after_a_break_goes_on_in_mid_epoch_even_after_a_look():
    batches, resumed, order = loader(), loader(), epochs(3)
    first(batches, 2)
    first(batches, 3)
    resumed.load_state_dict(batches.state_dict())
    first(resumed, 1)
    assert [column(resumed), column(resumed)] == [order[1][12:], order[2]]


@pytest.mark.parametrize("shards", [1, 2])
def test_looks_from_inside_a_loop_change_nothing(shards):
    batches, plain = (loader(numbered(24, num_shards=shards, shard_id=0)) for _ in range(2))
    for _ in range(2):
        seen = []
        for _, labels in batches:
            seen += labels.asnumpy().tolist()
            for _ in range(3):
                first(batches, 1)
        assert seen == column(plain)


def test_mindspores_iterators_that_break_go_on_to_the_next_epoch():
    batches, order = numbered(24).batch(4), epochs(5)
    assert [first(batches, steps) for steps in (3, 3, 6, 1, 1)] == [
        *(order[0][:12], order[1][:12], order[2]),
        *(order[3][:4], order[3][:4]),
    ]
    assert column(batches) == order[4]


def test_an_evaluation_that_breaks_starts_again():
    batches = loader(is_training=False)
    assert first(batches, 3) == first(batches, 3) == column(batches)[:12]


@pytest.mark.parametrize("make", [loader, lambda dataset: dataset.batch(4), lambda dataset: loader(same(dataset))])
def test_one_shard_without_a_launcher_goes_on_as_one_rank_does(make):
    batches = make(numbered(48, num_shards=2, shard_id=1))
    assert len({tuple(first(batches, 3)) for _ in range(4)}) == 4


@pytest.mark.parametrize("launcher", [{"RANK_SIZE": "2", "RANK_ID": "1"}, {"WORLD_SIZE": "2"}])
@pytest.mark.parametrize("make", [loader, lambda dataset: dataset.batch(4), lambda dataset: loader(same(dataset))])
def test_a_rank_stops_after_its_second_abandoned_pass_unless_the_epoch_is_set(make, launcher, monkeypatch):
    for name, value in launcher.items():
        monkeypatch.setenv(name, value)
    dataset = numbered(48, num_shards=2, shard_id=1)
    batches = make(dataset)
    assert first(batches, 3) == first(batches, 3)
    with pytest.raises(md.ConfigError, match="set_epoch"):
        first(batches, 3)
    seen = []
    for epoch in range(4):
        getattr(batches, "set_epoch", dataset.set_epoch)(epoch)
        seen.append(tuple(first(batches, 3)))
    assert len(set(seen)) == 4


def test_a_look_at_a_few_batches_of_many_changes_nothing():
    batches = loader(numbered(400))
    first(batches, 5)
    assert column(batches) == column(loader(numbered(400)))


def weights():
    return ds.WeightedRandomSampler([1] * 6 + [0] * 6, 12)


def sampled(method, sampler):
    dataset = numbered(12, shuffle=False)
    getattr(dataset, method)(sampler)
    return dataset


def foreign(**options):
    return ds.GeneratorDataset([(picture(0, 8, 8), n) for n in range(12)], ["image", "label"], **options)


# A dataset, and the labels that it may give.
RANDOM = {
    "shuffle": (lambda: numbered(12, shuffle=False).shuffle(4), range(12)),
    "map and shuffle": (lambda: same(numbered(12, shuffle=False)).shuffle(12), range(12)),
    "shuffled and shuffle": (lambda: numbered(12).shuffle(4), range(12)),
    "weighted": (lambda: sampled("use_sampler", weights()), range(6)),
    "random": (lambda: sampled("add_sampler", ds.RandomSampler()), range(12)),
    "with replacement": (lambda: sampled("use_sampler", ds.RandomSampler(True, 9)), range(12)),
    "subset": (lambda: sampled("use_sampler", ds.SubsetRandomSampler(list(range(3, 11)))), range(3, 11)),
    "distributed": (lambda: sampled("use_sampler", ds.DistributedSampler(2, 1)), range(12)),
}
FOREIGN = {
    "foreign": (foreign, range(12)),
    "foreign shuffle": (lambda: foreign(shuffle=False).shuffle(6), range(12)),
    "foreign weighted": (lambda: foreign(sampler=weights()), range(6)),
}


@pytest.mark.parametrize("name", RANDOM)
def test_under_a_seed_each_epoch_has_a_new_order_and_a_rerun_the_same(seeded, name):
    make, allowed = RANDOM[name]
    one, other = ([column(dataset) for _ in range(4)] for dataset in (make(), make()))
    assert one == other
    assert len(set(map(tuple, one))) == 4
    assert {len(labels) for labels in one} == {make().get_dataset_size()}
    assert set().union(*one) <= set(allowed)


@pytest.mark.parametrize("name", RANDOM | FOREIGN)
def test_under_a_seed_a_loader_gives_new_orders_and_follows_set_epoch(seeded, name):
    make, allowed = (RANDOM | FOREIGN)[name]
    batches = loader(make())
    passes = [tuple(column(batches)) for _ in range(3)]
    later = loader(make())
    later.set_epoch(7)
    assert len({*passes, tuple(column(later))}) == 4
    assert set().union(*passes) <= set(allowed)


def test_mindspores_sampler_keeps_its_first_order_and_its_ranks_stay_disjoint(seeded, tmp_path):
    write_mnist(tmp_path)
    ours = md.create_dataset("mnist", tmp_path, sampler=ds.RandomSampler())
    assert column(ours) == column(ds.MnistDataset(str(tmp_path), "train", sampler=ds.RandomSampler())) != column(ours)
    ranks = [sampled("use_sampler", ds.DistributedSampler(3, rank)) for rank in range(3)]
    for _ in range(3):
        assert sorted(label for rank in ranks for label in column(rank)) == list(range(12))


@pytest.mark.parametrize("replacement", [True, False])
def test_weighted_draws_follow_their_weights(seeded, replacement):
    dataset = numbered(2000, side=1, shuffle=False)
    dataset.use_sampler(ds.WeightedRandomSampler([3] * 1000 + [1] * 1000, 200, replacement))
    epochs = [column(dataset) for _ in range(10)]
    assert np.mean(np.array(epochs) < 1000) == pytest.approx(0.75, abs=0.04)
    assert all(len(set(labels)) == 200 for labels in epochs) != replacement


def test_a_seeded_shuffle_that_cannot_move_on_stops(seeded):
    batches = numbered(24, shuffle=False).batch(4).shuffle(3)
    rows(batches)
    with pytest.raises(md.ConfigError, match="same order as the last"):
        rows(batches)


@pytest.mark.parametrize("sizes", [[0.75, 0.25], [24, 8]])
@pytest.mark.parametrize("randomize", [True, False])
def test_split_is_disjoint_for_good(sizes, randomize):
    train, val = numbered(32).split(sizes, randomize)
    seen = [{label for _ in range(4) for label in column(part)} for part in (loader(train), val)]
    assert [sorted(labels) for labels in seen] == [list(train.info.ids), list(val.info.ids)]
    assert (len(seen[0]), seen[0] | seen[1], seen[1] == set(range(24, 32))) == (24, set(range(32)), not randomize)
    assert loader(train).state_dict()["num_samples"] == 24


@pytest.mark.parametrize(
    "hold_out",
    [
        lambda: rows(numbered(32).skip(8)),
        lambda: rows(loader().skip(2)),
        lambda: rows(numbered(32, shuffle=False).shuffle(8).skip(8)),
        lambda: loader(numbered(32).skip(8)),
        lambda: same(numbered(32)).split([24, 8], False),
        lambda: same(numbered(32, shuffle=False)).split([24, 8]),
        lambda: loader().split([4, 2], False),
        lambda: loader(numbered(24, shuffle=False)).split([4, 2]),
    ],
)
def test_a_split_that_would_leak_stops(hold_out):
    with pytest.raises(md.ConfigError, match="split_dataset"):
        hold_out()


def test_a_split_of_one_fixed_order_is_disjoint_for_good(seeded):
    def fixed():
        return numbered(32, shuffle=False)

    for parts in (
        (fixed().skip(8), fixed().take(8)),
        same(fixed()).split([24, 8]),
        same(fixed()).split([24, 8], False),
    ):
        train, val = ({label for _ in range(3) for label in column(part)} for part in parts)
        assert (len(train), len(val), train | val) == (24, 8, set(range(32)))
    with pytest.raises(md.ConfigError, match="add up to 32"):
        numbered(32).split([20, 10])


def test_a_sampler_of_places_cannot_be_added_to_shuffled_data():
    with pytest.raises(md.ConfigError, match="use_sampler"):
        numbered(8).add_sampler(ds.SubsetSampler([0, 1]))


def pets(*names, **options):
    return md.from_arrays(np.zeros((12, 8, 8, 3), np.uint8), list(names) * 6, **options)


def test_a_sum_is_concat_datasets():
    joined, expected = (
        pets("cat", "dog") + pets("dog", "fox"),
        md.concat_datasets([pets("cat", "dog"), pets("dog", "fox")]),
    )
    assert joined.info.class_names == ["cat", "dog", "fox"]
    assert [column(joined) for _ in range(2)] == [column(expected) for _ in range(2)]
    in_order = pets("cat", "dog", shuffle=False).concat([pets("dog", "fox", shuffle=False)])
    assert column(in_order) == [0, 1] * 6 + [1, 2] * 6


def test_a_sum_after_other_operations_stops_unless_it_is_right():
    def brighter(dataset):
        return dataset.map(lambda image: image + 1, "image", num_parallel_workers=1)

    with pytest.raises(md.ConfigError, match=r"number their classes differently \(dog"):
        rows((brighter(pets("cat", "dog")) + pets("dog", "fox")).shuffle(24))
    for joined in (brighter(pets("cat", "dog")) + pets("cat", "dog"), loader() + loader()):
        with pytest.raises(md.ConfigError, match="not shuffled together"):
            rows(joined)
    assert len(rows((brighter(pets("cat", "dog")) + pets("cat", "dog")).shuffle(24))) == 24


@pytest.mark.parametrize("name", ["", "mnist", "cifar10", "cifar100"])
def test_native_readers_and_their_parts_have_an_index(tmp_path, name):
    if name.startswith("cifar"):
        write_cifar(tmp_path, name, 10_000)
    else:
        (write_mnist if name else write_folder)(tmp_path)
    split = "test" if name else "train"
    whole = md.create_dataset(name, tmp_path, split)
    assert not isinstance(whole, ds.GeneratorDataset)
    part = md.subset_dataset(whole, [7, 1, 4, 2])
    sampled = md.create_dataset(name, tmp_path, split, sampler=ds.SubsetSampler([5, 3, 8]))
    for dataset in (whole, part, sampled):
        assert_same([dataset[place] for place in range(3)], rows(dataset.take(3)))
    DataLoader = pytest.importorskip("mindspore.dataset.dataloader").DataLoader
    in_order = md.subset_dataset(whole, [7, 1, 4, 2], shuffle=False)
    assert [int(row[-1]) for row in DataLoader(in_order)] == column(in_order, -1)


def test_indexing_is_a_look_and_dataloader_stops_on_shuffled_data():
    dataset = numbered(24)
    assert [int(dataset[place][1]) for place in range(24)] == column(dataset) == epochs(1)[0]
    DataLoader = pytest.importorskip("mindspore.dataset.dataloader").DataLoader
    with pytest.raises(md.ConfigError, match="shuffle=False"):
        list(DataLoader(dataset))
    assert [int(row[1]) for row in DataLoader(numbered(4, shuffle=False))] == [0, 1, 2, 3]


@pytest.mark.parametrize("native", [False, True])
def test_use_sampler_stays_inside_a_part(tmp_path, native):
    whole = md.create_dataset(root=write_folder(tmp_path)) if native else numbered(12)
    part = whole.split([9, 3])[1]
    expected = sorted(row[0].tobytes() for row in rows(part))
    part.use_sampler(ds.RandomSampler())
    assert sorted(row[0].tobytes() for row in rows(part)) == expected


def test_use_sampler_refuses_what_it_cannot_keep():
    with pytest.raises(md.ConfigError, match="replace the dataset's sharding"):
        numbered(8, num_shards=2, shard_id=0).use_sampler(ds.SequentialSampler())
    with pytest.raises(md.ConfigError, match="before create_loader"):
        loader().use_sampler(ds.SequentialSampler())
    with pytest.raises(md.ConfigError, match="sharded already"):
        (numbered(4, num_shards=2, shard_id=0) + foreign()).use_sampler(ds.DistributedSampler(2, 0, False))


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


@pytest.mark.parametrize("shuffle", [False, True])
def test_mindspores_own_sharding_gives_each_sample_once_in_evaluation(shuffle):
    ranks = [loader(foreign(num_shards=5, shard_id=rank, shuffle=shuffle), is_training=False) for rank in range(5)]
    assert sorted(label for rank in ranks for label in column(rank)) == list(range(12))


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


@pytest.mark.parametrize("shape", [(12, 16), (12, 16, 1), (1, 12, 16), (5, 4), (1, 5), (2, 5), (2, 6)])
def test_a_mask_or_boxes_stop_where_pixels_move(shape):
    def pairs():
        return ds.GeneratorDataset([(picture(0, 12, 16), np.zeros(shape, np.uint8))] * 8, ["image", "label"])

    for transform in (OPS, [ds.vision.RandomHorizontalFlip()]):
        with pytest.raises(md.ConfigError, match="would not follow"):
            rows(md.create_loader(pairs(), 4, transform=transform))
    assert rows(md.create_loader(pairs(), 4, transform=OPS[2:]))[0][1].shape == (4, *shape)


@pytest.mark.parametrize("name", ["fit", "labeled", "train_a"])
def test_only_val_and_test_parts_lose_shuffling(name):
    parts = md.split_dataset(numbered(40), {name: 0.5, "val": 0.25, "test": 0.25}, stratify=False)
    in_order = [column(part) == sorted(part.info.ids) for part in parts.values()]
    assert in_order == [False, True, True]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("derive", [lambda dataset: dataset, same])
def test_the_default_transform_is_that_of_the_datasets_name_and_the_mode(tmp_path, training, derive):
    write_mnist(tmp_path, (4, 4))
    transforms = (None, md.create_transforms("mnist", is_training=training))
    datasets = (derive(md.create_dataset("mnist", tmp_path)) for _ in transforms)
    loaders = [
        md.create_loader(one, 4, is_training=training, transform=ops)
        for one, ops in zip(datasets, transforms, strict=True)
    ]
    assert_same(*map(rows, loaders))
    photos = [
        md.create_loader(numbered(4), 4, is_training=training, transform=ops)
        for ops in (None, md.create_transforms(is_training=training))
    ]
    assert_same(*map(rows, photos))


def test_the_native_back_end_draws_apart_on_two_ranks(seeded):
    images = np.stack([picture(0, 48, 48)] * 16)

    def pixels(rank):
        dataset = md.from_arrays(images, num_shards=2, shard_id=rank)
        transform = md.create_transforms("imagenet", 40, True, backend="native")
        return {
            image.tobytes()
            for batch in rows(md.create_loader(dataset, 4, is_training=True, transform=transform))
            for image in batch[0]
        }

    assert len(pixels(0) | pixels(1)) == 16


def test_mindspores_randomness_stops_where_ranks_would_make_equal_copies(seeded):
    def copies(**sampling):
        return numbered(24, **{"num_shards": 2, "shard_id": 0, "num_aug_repeats": 2} | sampling)

    flip = ds.vision.RandomHorizontalFlip()
    ops = [ds.transforms.Compose([flip])]
    for dataset in (copies(), same(copies())):
        with pytest.raises(md.ConfigError, match="RandomHorizontalFlip draws the same numbers on every rank"):
            rows(same(md.create_loader(dataset, 4, is_training=True, transform=ops)))
    with pytest.raises(md.ConfigError, match="the same numbers on every rank"):
        rows(copies().map(flip, "image"))
    for dataset in (copies(num_aug_repeats=0), copies(num_shards=1)):
        assert rows(md.create_loader(dataset, 4, is_training=True, transform=ops))
    native = md.create_transforms("cifar10", 8, True, backend="native")
    assert rows(md.create_loader(copies(), 4, is_training=True, transform=native))


def test_mindspores_randomness_stops_where_a_seed_would_give_every_image_the_same_draws(request):
    dataset = md.from_samples([np.full((8, 8, 3), 100, np.uint8)] * 8, ["a caption"] * 8, label_type="text")
    jittered = md.create_loader(dataset, 8, is_training=True, transform=[ds.vision.RandomColorAdjust(0.5)])
    if ds.config.get_seed() == 5489:
        assert len(np.unique(rows(jittered)[0][0])) > 1
    request.getfixturevalue("seeded")
    with pytest.raises(md.ConfigError, match="RandomColorAdjust would draw the same numbers for every image"):
        rows(jittered)


@pytest.mark.parametrize("op", [ds.vision.RandomColorAdjust(0.5), ds.vision.RandomSolarize()])
def test_mindspores_randomness_differs_between_views_under_a_seed(seeded, op):
    ((one, other, _),) = rows(md.create_loader(numbered(8), 8, is_training=True, transform={"a": [op], "b": [op]}))
    assert (one != other).any(axis=(1, 2, 3)).sum() > 5

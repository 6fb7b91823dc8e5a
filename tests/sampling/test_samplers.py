import mindspore.dataset as ds
import numpy as np
import pytest

import mindcv_data as md
from support.data import column, numbered, output_of, start_python


def numbers(count, sampler):
    return ds.NumpySlicesDataset(np.arange(count), sampler=sampler)


@pytest.mark.parametrize(("pad", "lengths"), [(True, [4, 4, 4]), (False, [4, 4, 3])])
def test_shards_are_complete(pad, lengths):
    shards = [column(numbers(11, md.DistributedSampler(11, 3, rank, pad=pad)), 0) for rank in range(3)]
    assert [len(shard) for shard in shards] == lengths
    assert set(np.concatenate(shards)) == set(range(11))


def test_epochs_move_on_within_an_iterator_and_by_set_epoch():
    sampler = md.DistributedSampler(20)
    iterator = numbers(20, sampler).create_tuple_iterator(num_epochs=2, output_numpy=True)
    first, second = ([int(row[0]) for row in iterator] for _ in range(2))
    sampler.set_epoch(1)
    assert first != second == list(sampler)


def test_repeats_land_on_different_ranks():
    shards = [list(md.RepeatAugSampler(30, 3, rank)) for rank in range(3)]
    assert shards[0] == shards[1] == shards[2]
    assert len(set(shards[0])) == 10


@pytest.mark.parametrize("repeats", [0, 1])
def test_no_repeats(repeats):
    assert list(md.RepeatAugSampler(9, num_repeats=repeats)) == list(md.DistributedSampler(9))


@pytest.mark.parametrize(("size", "length"), [(600, 256), (100, 50)])
def test_rounding_never_leaves_nothing(size, length):
    assert len(list(md.RepeatAugSampler(size, 2, 0, selected_round=256))) == length


@pytest.mark.slow
def test_the_global_seed_counts_only_without_sharding_and_is_left_alone():
    code = """
    import mindspore as ms, numpy as np, mindcv_data as md
    def order(seed, **sharding):
        ms.set_seed(seed)
        state = np.random.get_state()[1].copy()
        dataset = md.from_arrays(np.zeros((40, 2, 2), np.uint8), np.arange(40), **sharding)
        (_, labels), = md.create_loader(dataset, 40, transform=[])
        assert ms.dataset.config.get_seed() == seed and (np.random.get_state()[1] == state).all()
        return labels.asnumpy().tolist()
    assert order(1) == order(1) != order(2)
    print(sorted(order(7, num_shards=2, shard_id=0) + order(8, num_shards=2, shard_id=1)))
    """
    assert output_of(start_python(code)).strip() == str(list(range(40)))


@pytest.mark.parametrize(
    "sharding",
    [{"num_shards": 2}, {"shard_id": 0}, {"num_shards": 2, "shard_id": 2}, {"num_shards": 2, "shard_id": -1}],
)
def test_bad_sharding(sharding):
    with pytest.raises(md.ConfigError, match="shard_id"):
        numbered(4, **sharding)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"RANK_SIZE": "2", "RANK_ID": "1"}, [1, 3]),
        ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "2"}, [2]),
    ],
)
def test_auto_asks_the_launcher_and_none_does_not(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert list(numbered(4, shuffle=False, num_shards="auto").sampler) == expected
    assert len(numbered(4)) == 4


@pytest.mark.parametrize("variables", [{"RANK_SIZE": "8"}, {"RANK_SIZE": "2", "RANK_ID": "2"}, {"MS_WORKER_NUM": "8"}])
def test_a_launcher_that_names_no_rank_is_an_error(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(md.ConfigError, match=r"init\(\)"):
        numbered(4, num_shards="auto")

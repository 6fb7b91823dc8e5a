import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.sampling.selection import SamplingOptions, select
from mindcv_data.sampling.splitting import split_selection
from mindcv_data.sources.arrays import ArraySource
from mindcv_data.sources.targets import Targets
from support.data import column, numbered, rows, write_images

SHARES = {"train": 0.6, "val": 0.25, "test": 0.15}


def split(labels, shares=SHARES, seed=0, stratify=True):
    selection = select(
        ArraySource(np.zeros((len(labels), 1, 1, 1), np.uint8), Targets.of_classes(np.asarray(labels), None), "zeros"),
        SamplingOptions(),
    )
    return {name: part.indices().tolist() for name, part in split_selection(selection, shares, seed, stratify).items()}


@given(st.lists(st.integers(1, 25), max_size=12), st.integers(0, 99))
def test_parts_are_disjoint_complete_and_stratified(sizes, seed):
    labels = np.repeat(np.arange(len(sizes) + 1), [*sizes, 20])
    parts = split(labels, seed=seed)
    assert sorted(index for part in parts.values() for index in part) == list(range(len(labels)))
    for name, part in parts.items():
        counts = np.bincount(labels[part], minlength=len(sizes) + 1)
        assert (abs(counts - SHARES[name] * np.bincount(labels)) < 1).all()
    assert set(labels[parts["train"]]) == set(labels)


def test_many_tiny_classes_still_fill_a_small_part():
    assert len(split(np.repeat(np.arange(100), 3), {"train": 0.9, "val": 0.1})["val"]) == 30


def test_golden_split():
    """A split is stored nowhere, so it must come out the same in every release."""
    assert split(np.arange(20) % 2)["val"] == [1, 6, 10, 16, 17]
    assert split(np.arange(20) % 2, dict(reversed(SHARES.items())))["val"] == [1, 6, 10, 16, 17]


def test_parts_keep_sharding_and_only_train_shuffles():
    def parts(**sampling):
        return md.split_dataset(numbered(40, **sampling), {"train": 0.75, "val": 0.25}, stratify=False)

    whole = parts()
    ranks = [parts(num_shards=3, shard_id=rank, num_aug_repeats=3) for rank in range(3)]
    val = column(whole["val"])
    assert val == sorted(val)
    assert [column(rank["val"]) for rank in ranks] == [val[rank::3] for rank in range(3)]
    seen = collections.Counter(label for rank in ranks for label in column(rank["train"]))
    assert set(seen.values()) == {3}
    assert not seen.keys() & set(val)


def test_the_order_in_which_files_were_made_does_not_matter(tmp_path):
    names = [f"{name}/{number}.jpg" for name in "ab" for number in range(8)]
    chosen = []
    for root, order in ((tmp_path / "one", names), (tmp_path / "two", names[::-1])):
        for name in order:
            write_images(root, name, seed=names.index(name))
        val = md.split_dataset(md.create_dataset("", root, ""), {"train": 0.5, "val": 0.5})["val"]
        chosen.append([image.tobytes() for image, _ in rows(val)])
    assert chosen[0] == chosen[1]


@pytest.mark.parametrize("shares", [{"train": 0.5, "val": 0.4}, {"train": 90, "val": 10}, {}, [0.9, 0.1]])
def test_bad_shares(shares):
    with pytest.raises(md.ConfigError, match="fractions"):
        md.split_dataset(numbered(10), shares)


def test_an_empty_part_is_an_error():
    with pytest.raises(md.ConfigError, match="'val' would be empty"):
        md.split_dataset(numbered(10), {"train": 0.9, "val": 0.1})

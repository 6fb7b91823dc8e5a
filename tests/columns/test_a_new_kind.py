"""A kind that has only `load` and `apply` is read from a table, follows the pixels, and is packed."""

from dataclasses import dataclass

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.columns.kind import Annotation
from mindcv_data.columns.kinds import KINDS
from support.data import rows
from support.scenes import write


@dataclass(frozen=True)
class Gaze(Annotation):
    name = "gaze"
    summary = "points of gaze"
    follows_pixels = True

    def load(self, stored, header):
        x, y = stored
        return np.array([x, y], float)

    def apply(self, value, matrix, size):
        return (matrix @ [*value, 1])[:2]


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "gaze", Gaze)
    for name in "ab":
        write(tmp_path / f"{name}.png", np.zeros((20, 40, 3), np.uint8))
    return tmp_path


def opened(root, *cells):
    write(root / "train.csv", "file;where\n" + "".join(f"{name}.png;{cell}\n" for name, cell in cells))
    return md.create_dataset(root=root, labels="train.csv", label_type="gaze", shuffle=False)


def test_it_follows_a_flip_also_from_shrunk_shards(root):
    dataset = opened(root, ("a", "[10, 4]"), ("b", "(10.0, 4.0)"))
    md.pack_dataset(dataset, root / "packed/train", short_side=10)
    flip = md.create_transforms("", 20, is_training=True, train_crop_mode="squash", hflip=1)
    for data in (dataset, md.create_dataset(root=root / "packed")):
        assert data.info.target(1)["label"].tolist() == [10, 4]
        assert rows(md.create_loader(data, 2, is_training=True, transform=flip))[0][1].tolist() == [[15, 4]] * 2


def test_a_wrong_cell_and_a_second_row_are_named(root):
    with pytest.raises(md.CorruptDataError, match=r"its gaze in .*train\.csv, line 3 cannot be used"):
        opened(root, ("a", "[1, 2]"), ("b", "")).info.target(1)
    with pytest.raises(md.ConfigError, match=r"line 2 and .*line 3 name one image"):
        opened(root, ("a", "[1, 2]"), ("a", "[3, 4]"))
    assert len(opened(root, ("a", "[1, 2]"), ("a", "[1, 2]"))) == 1

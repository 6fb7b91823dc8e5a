"""A new kind of column, and an operation on several samples, go through the one way to fill a batch."""

from dataclasses import dataclass

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.batching import targets
from mindcv_data.batching.cursor import Cursor
from mindcv_data.batching.options import LoaderOptions
from mindcv_data.ms.batches import batches_of
from mindcv_data.sampling.selection import SamplingOptions, select
from mindcv_data.sources.base import Fingerprint, Source
from mindcv_data.sources.schema import Column
from mindcv_data.sources.targets import Targets
from mindcv_data.transforms.decode import Decode
from mindcv_data.transforms.geometry import RandomHorizontalFlip, RandomVerticalFlip, ResizeCenterCrop
from mindcv_data.transforms.operation import Operation
from mindcv_data.transforms.steps.collage import Collage, Tile
from support.data import assert_same, encode

COUNT = 12


def points_of(index):
    """One to three, as x and y, each at the centre of a white square of 4 pixels."""
    return np.array([[6 + 8 * number, 2 + 4 * (index % 7)] for number in range(1 + index % 3)], np.float32)


class Dots(Source):
    targets = Targets([Column("points", "points", "float32", (None, 2)), Column("caption", "text", "str")])

    def __init__(self, broken=None):
        self._broken = broken

    def __len__(self):
        return COUNT

    def read(self, indices):
        return [{"image": self._file(n), "points": points_of(n), "caption": "dot " * n} for n in indices]

    def _file(self, index):
        image = np.zeros((32, 32, 3), np.uint8)
        for x, y in points_of(index).astype(int):
            image[y - 2 : y + 2, x - 2 : x + 2] = 255
        file = encode(image, quality=95)
        return file[:-30] if index == self._broken else file

    def locate(self, index):
        return f"dots {index}"

    def fingerprint(self):
        return Fingerprint("dots")


@dataclass(eq=False)
class SideBySide(Operation):
    takes = ()
    samples_a_row = 2

    def accept(self, images):
        return tuple(map(Decode().accept, images))

    def size_of(self, images):
        return [image.shape[:2] for image in images]

    def steps(self, sizes, draws):
        halve = ResizeCenterCrop((16, 16))
        return [Collage((16, 32), 0, [Tile(halve.steps(size, draws), 0, 16 * n) for n, size in enumerate(sizes)])]


@pytest.fixture(autouse=True)
def points(monkeypatch):
    def move(values, matrices):
        return np.concatenate(
            [xy @ matrix[:2, :2].T + matrix[:2, 2] for xy, matrix in zip(values, matrices, strict=True)]
        )

    monkeypatch.setitem(targets.MOVING_KINDS, "points", targets.MovingKind(move, padding=-1))


def batches(first, source=None, batch_size=COUNT, sampling=None, **options):
    ops = [first, RandomHorizontalFlip(), RandomVerticalFlip()]
    options = LoaderOptions(batch_size=batch_size, is_training=True, transform=ops, with_index=True, **options)
    selection = select(source or Dots(), SamplingOptions(seed=1, **sampling or {}))
    return list(Cursor().one_pass(batches_of(selection, options)))


@pytest.mark.parametrize(("first", "area"), [(Decode(), 16), (SideBySide(), 4)])
def test_points_stay_on_their_dots_and_are_padded(first, area):
    ((images, all_points, captions, indices),) = batches(first)
    assert captions.tolist() == ["dot " * index for index in indices]
    assert (all_points == -1).any()
    for image, padded in zip(images, all_points, strict=True):
        x, y = padded[padded[:, 0] >= 0].astype(int).T
        assert (image[y, x] > 200).all()
        assert (image[y - 1, x - 1] > 200).all()
        assert np.count_nonzero(image[:, :, 0] > 128) == area * len(x)


def test_partners_are_the_same_on_any_ranks():
    whole = [batch[::3] for batch in batches(SideBySide(), batch_size=1)]
    for rank in range(3):
        own = batches(SideBySide(), batch_size=1, sampling={"num_shards": 3, "shard_id": rank})
        assert_same([batch[::3] for batch in own], whole[rank::3])


def test_an_unreadable_partner_is_the_one_named():
    with pytest.warns(md.DataWarning) as caught:
        batches(SideBySide(), Dots(broken=5), on_error="replace")
    assert {str(warning.message).partition(":")[0] for warning in caught} == {"cannot read dots 5"}

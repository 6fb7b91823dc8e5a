"""Blocks that are sorted by class stop a shuffled training pass, and nothing else."""

import functools

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.columns.kinds.classes import OneClass
from mindcv_data.formats.shards.sidecar import Roster
from mindcv_data.formats.shards.writer import ShardWriter
from support.containers import write_parquet, write_webdataset
from support.data import rows
from support.opening import PNG

COUNT = 384
SORTED = np.arange(COUNT) // 12
MIXED = np.arange(COUNT) % 32


def write_foreign_shards(root, split, names, images, labels, files):
    """`pack` would mix them, so they are written as they come, and lose our sidecar."""
    (root / split).mkdir(parents=True)
    writer = ShardWriter(str(root / split), "png", {"label": OneClass()}, 2**20, None, ["sha256"])
    for number, (image, label) in enumerate(zip(images, labels, strict=True), 1):
        writer.add(image, {"label": label})
        if not number % (len(labels) // files):
            writer._flush()
    writer.finish(Roster(names, None), class_names=None, class_counts=[], image_shape=None)
    for ours in (root / split).glob("mindcv_data.*"):
        ours.unlink()
    return root


@pytest.fixture(params=[write_webdataset, functools.partial(write_parquet, row_group_size=COUNT), write_foreign_shards])
def stored(request, tmp_path):
    def write(labels, folder="set"):
        names = [f"{number}.png" for number in range(COUNT)]
        return request.param(tmp_path / folder, "train", names, [PNG[0]] * COUNT, labels, files=6)

    return write


def loader_of(root, is_training=True, **options):
    dataset = md.create_dataset(root=root, seed=0, **options)
    return md.create_loader(dataset, 64, is_training=is_training, transform=md.create_transforms("", 8, is_training))


def test_sorted_blocks_stop_training_and_pack_mixes_them(stored, tmp_path, serve):
    root = stored(SORTED)
    for where in (root, *([serve(root).url] if (root / "train/index.json").exists() else [])):
        with pytest.raises(md.ConfigError, match=r"sorted by class, so a shuffled batch would hold [67] .*pack"):
            rows(loader_of(where))
        md.pack_dataset(md.create_dataset(root=where), tmp_path / "packed/train", overwrite=True)
        assert len(set(rows(loader_of(tmp_path / "packed"))[0][1].tolist())) > 20


def test_mixed_blocks_few_classes_evaluation_and_a_loaded_state_go_on(stored):
    root = stored(SORTED)
    resumed = loader_of(root)
    resumed.load_state_dict(loader_of(root).state_dict())
    others = [loader_of(stored(MIXED, "mixed")), loader_of(stored(SORTED // 16, "two classes"))]
    for loader in (resumed, loader_of(root, is_training=False), loader_of(root, shuffle=False), *others):
        assert len(rows(loader)) == COUNT // 64

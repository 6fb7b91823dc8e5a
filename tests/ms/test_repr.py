"""Datasets and loaders say what they hold, without reading it."""

import mindspore.dataset as ds
import numpy as np

import mindcv_data as md
from support.data import FIXTURES

IMAGES = np.zeros((1200, 4, 4, 3), np.uint8)


def test_a_dataset_and_its_loader():
    dataset = md.from_arrays(IMAGES, np.arange(1200) % 3, class_names=list("abc"), seed=7, num_shards=4, shard_id=1)
    held = "1,200 samples, 3 classes; shuffled with seed 7; rank 1 of 4"
    assert repr(dataset) == f"<GeneratorDataset: {held}>"
    loader = md.create_loader(dataset, 50, is_training=True, transform=[], with_index=True)
    loader.set_epoch(2)
    assert repr(loader) == f"<Loader: training batches of 50 (image, label, index); epoch 2; {held}>"


def test_a_native_reader_and_a_rank_without_samples():
    folder = md.create_dataset("", FIXTURES / "folder", "", shuffle=False)
    assert repr(folder).startswith(f"<ImageFolderDataset: {folder.info.num_samples} samples, ")
    assert repr(folder).endswith(" classes; in order>")
    empty = md.from_arrays(IMAGES[:2], shuffle=False, num_shards=4, shard_id=3)
    assert repr(empty) == "<GeneratorDataset: 2 samples, no labels; in order; rank 3 of 4>"


def test_no_mask_is_read_to_count_the_classes():
    class Counted:
        reads = 0

        def __len__(self):
            return 500

        def __getitem__(self, index):
            self.reads += 1
            return IMAGES[0], np.ones((4, 4), np.uint8)

    items = Counted()
    dataset = md.from_samples(items, label_type="mask", shuffle=False)
    before = items.reads
    assert "500 samples, masks of an unknown number of classes" in repr(dataset)
    assert items.reads == before


def test_a_loader_over_a_dataset_from_elsewhere():
    dataset = ds.NumpySlicesDataset({"image": IMAGES}, shuffle=False)
    assert repr(md.create_loader(dataset, 8, transform=[])) == "<Loader: evaluation batches of 8 (image); epoch 0>"

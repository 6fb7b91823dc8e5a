import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from support.data import numbered, shared, write_folder


def test_real_mnist():
    mean, std = md.compute_mean_std(md.create_dataset("mnist", shared("mnist")))
    assert np.round(np.divide([mean, std], 255), 4).tolist() == [[0.1307], [0.3081]]


def test_every_pixel_counts_once_whatever_the_sharding(tmp_path):
    root = write_folder(tmp_path)
    Image.new("L", (300, 200), 7).save(root / "train/a/grey.png")
    pixels = np.concatenate(
        [np.reshape(Image.open(path).convert("RGB"), (-1, 3)) for path in (root / "train").glob("*/*")]
    )
    found = md.compute_mean_std(md.create_dataset(root=root, num_shards=4, shard_id=1, num_aug_repeats=3))
    assert np.allclose(found, [pixels.mean(axis=0), pixels.std(axis=0)], rtol=1e-10)


def test_after_normalising_with_its_own_figures():
    dataset = numbered(20)
    mean, std = md.compute_mean_std(dataset)
    found = md.compute_mean_std(dataset, transform=md.create_transforms("cifar10", 8, mean=mean, std=std))
    assert np.allclose(found, [[0] * 3, [1] * 3], atol=1e-5)


def test_a_sample():
    dataset = md.from_arrays(np.arange(50, dtype=np.uint8)[:, None, None], range(50))
    assert md.compute_mean_std(dataset, num_samples=1)[1] == [0]
    with pytest.raises(md.ConfigError, match="before any map"):
        md.compute_mean_std(dataset.take(3))


def test_the_seed_chooses_the_sample():
    assert len({str(md.compute_mean_std(numbered(50), num_samples=5, seed=seed)) for seed in (0, 1, 1)}) == 2

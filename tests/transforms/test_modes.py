"""A loader and its transform that disagree on `is_training` stop, where an option would be lost."""

import mindspore.dataset.vision as vision
import numpy as np
import pytest

import mindcv_data as md
from support.data import assert_same, column, numbered, picture, rows

OPS = md.create_transforms("cifar10", 8)


@pytest.mark.parametrize("option", [{"auto_augment": "rand-m9"}, {"re_prob": 0.5}, {"color_jitter": 0.4}])
def test_a_training_loader_refuses_a_list_that_dropped_its_augmentation(option):
    transform = md.create_transforms("cifar10", 8, **option)
    with pytest.raises(md.ConfigError, match=f"has no {next(iter(option))}.*is_training=True"):
        md.create_loader(numbered(4), 4, is_training=True, transform=transform)
    assert_same(*(rows(md.create_loader(numbered(4), 4, transform=ops)) for ops in (transform, OPS)))


@pytest.mark.parametrize(("placing", "mode"), [({"crop_pct": 1}, "center"), ({"crop_mode": "squash"}, "squash")])
def test_the_advice_keeps_the_lists_own_placement(placing, mode):
    dataset = md.from_samples([picture(0, 60, 90)] * 4, [0, 1, 2, 3])
    evaluation = md.create_transforms("", 48, hflip=1, **placing)
    with pytest.raises(md.ConfigError, match=f"is_training=True .* train_crop_mode='{mode}'"):
        md.create_loader(dataset, 4, is_training=True, transform=evaluation)
    advised = md.create_transforms("", 48, hflip=1, **placing, is_training=True, train_crop_mode=mode)
    ((flipped, _),) = rows(md.create_loader(dataset, 4, is_training=True, transform=advised))
    np.testing.assert_array_equal(flipped[..., ::-1], rows(md.create_loader(dataset, 4, transform=evaluation))[0][0])


@pytest.mark.parametrize("derive", [lambda dataset: dataset, lambda dataset: dataset.take(12)])
@pytest.mark.parametrize("training", [md.create_transforms("mnist", 8, True), [vision.RandomHorizontalFlip()]])
@pytest.mark.parametrize(
    ("sampling", "options"),
    [({}, {"mixup": 0.8}), ({}, {"cutmix": 1}), ({"weights": np.arange(12)}, {}), ({"num_aug_repeats": 3}, {})],
)
@pytest.mark.filterwarnings("ignore::mindcv_data.DataWarning")
def test_a_training_list_in_a_loader_that_would_drop_an_option_stops(sampling, options, training, derive):
    dataset = derive(numbered(12, **sampling))
    with pytest.raises(md.ConfigError, match="without is_training=True"):
        md.create_loader(dataset, 4, transform=training, **options)
    assert sorted(column(md.create_loader(dataset, 4, transform=OPS, **options))) == list(range(12))


def test_mixing_with_no_chance_loses_nothing():
    loader = md.create_loader(numbered(4), 4, transform=md.create_transforms("", 8, True), mixup=0.8, cutmix_prob=0)
    assert sorted(column(loader)) == [0, 1, 2, 3]

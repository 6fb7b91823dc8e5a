"""Turning, pasting, blending and stages. The scenes are painted with their targets, so the pixels are the answer."""

import copy
from unittest import mock

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.formats.item_source import ItemSource
from mindcv_data.steps.filters import BoxBlur, Clahe, MedianBlur
from mindcv_data.transforms.yolo.blending import RandomScenes
from support.data import assert_same, encode, picture, rows
from support.roots import polygons
from support.scenes import batches, painted_mask, scenes
from support.workers import on_threads

EVERYTHING = {"degrees": 20, "shear": 4, "mosaic_prob": 0.7, "blend_prob": 0.4, "copy_paste": 0.6, "filter_prob": 0.1}


def instances(count=24, **options):
    items = [
        {"image": encode(one.image, "PNG").tobytes(), "polygons": polygons(one), "label": one.labels.tolist()}
        for one in scenes(count)
    ]
    return md.from_samples(items, label_type="instances", seed=0, **options)


def loader_of(dataset=None, batch_size=24, loading=None, **options):
    transform = md.create_transforms("", 96, True, recipe="yolo", dtype="uint8", **{"hsv_gains": 0} | options)
    dataset = instances() if dataset is None else dataset
    return md.create_loader(dataset, batch_size, is_training=True, transform=transform, **loading or {})


@pytest.mark.parametrize(
    "options",
    [
        {"degrees": 180, "shear": 20},
        {"degrees": 30, "mosaic_prob": 0, "antialias": True},
        {"copy_paste": 1},
        {"copy_paste": 1, "copy_paste_sorted": True, "degrees": 45, "mosaic_prob": 0.5},
    ],
    ids=str,
)
def test_every_object_lies_where_its_pixels_do(options):
    (batch,) = batches(loader_of(**options))
    wrong = judged = 0
    for image, boxes, labels, masks in zip(*batch.values(), strict=True):
        painted = painted_mask(image)
        covers = np.array([np.zeros_like(painted), *(masks[labels == label].any(axis=0) for label in range(3))])
        covers[0] = ~covers.any(axis=0)
        wrong += (np.take_along_axis(covers, painted[None].clip(0), 0)[0] == 0)[painted >= 0].sum()
        judged += (painted >= 0).sum()
        for box, mask in zip(boxes[labels >= 0], masks, strict=False):
            y, x = np.nonzero(mask)
            assert (box[:2] <= [x.min(initial=96) + 0.5, y.min(initial=96) + 0.5]).all()
            assert (box[2:] >= [x.max(initial=-1) + 0.5, y.max(initial=-1) + 0.5]).all()
    assert judged > 24 * 96 * 96 / 3
    assert wrong < 0.005 * judged  # the slivers that are left out


def test_copies_are_added_and_tiles_leave_no_seam():
    counts = [(batches(loader_of(copy_paste=share))[0]["label"] >= 0).sum() for share in (0, 1)]
    assert counts[1] > 1.2 * counts[0]
    white = md.from_samples([np.full((96, 96, 3), 255, np.uint8)] * 24)
    assert batches(loader_of(white, degrees=45, scale=(3, 3), shift=0))[0]["image"].min() == 255


def test_a_turn_resamples_each_file_once():
    stripes = np.tile(np.uint8([[0], [255]]), (96, 48, 3)).reshape(96, 96, 3)
    images = batches(loader_of(md.from_samples([stripes] * 24), degrees=0.001, scale=(1, 1), shift=0))[0]["image"]
    assert np.isin(images, (0, 114, 255)).mean() > 0.98


def test_one_turned_image_still_leads_back_to_its_file():
    loading = {"with_geometry": True, "with_index": True, "mask_format": "corners"}
    (batch,) = batches(loader_of(loading=loading, degrees=40, mosaic_prob=0, scale=(0.5, 0.6), shift=0))
    for corners, matrix, index in zip(batch["masks"], batch["to_source"], batch["index"], strict=True):
        for own, box in zip(corners, scenes(24)[index].boxes, strict=False):
            back = own @ matrix[:, :2].T + matrix[:, 2]
            np.testing.assert_allclose([*back.min(axis=0), *back.max(axis=0)], box, atol=0.05)


def test_a_blend_has_the_objects_and_the_pixels_of_two_scenes():
    levels = [np.full((96, 96, 3), 200 * (number % 2), np.uint8) for number in range(200)]
    items = [{"image": image, "boxes": [[9, 9, 80, 80]], "label": [image.max() // 200]} for image in levels]
    dataset = md.from_samples(items, label_type="boxes", seed=0)
    options = {"mosaic_prob": 0, "scale": (1, 1), "shift": 0, "blend_prob": 0.5, "blend_alpha": 32}
    (batch,) = batches(loader_of(dataset, 200, **options))
    is_blended = batch["label"][:, 1] >= 0
    is_mixed = is_blended & (batch["label"].sum(axis=1) == 1)
    shown = batch["image"][:, 0, 0, 0]
    assert 80 < is_blended.sum() < 120
    assert (shown[~is_mixed] == 200 * batch["label"][~is_mixed, 0]).all()
    assert 8 < shown[is_mixed].std() < 17  # Beta(32, 32) has a deviation of 0.062
    assert abs(shown[is_mixed].mean() - 100) < 6


def test_only_the_samples_that_a_row_uses_are_read():
    loader = loader_of(mosaic_prob=0.5, blend_prob=0.25)
    with mock.patch.object(ItemSource, "_read", autospec=True, side_effect=ItemSource._read) as read:
        on_threads(loader, epochs=4)
    assert 2.5 < read.call_count / (4 * 24) < 4.5  # 3.5 on average, of the 8 that a row has room for


def test_a_row_gets_every_sample_that_it_uses():
    with mock.patch.object(RandomScenes, "samples_needed", lambda self, keys: np.full(len(keys), self.samples_a_row)):
        with_all = on_threads(loader_of(mosaic_prob=0.5, blend_prob=0.8))
    assert_same(on_threads(loader_of(mosaic_prob=0.5, blend_prob=0.8)), with_all)


def test_it_is_the_same_on_any_ranks_in_processes_and_after_a_resume(monkeypatch):
    options = EVERYTHING | {"stages": {1: {"mosaic_prob": 0, "hflip": 0}}, "loading": {"mask_format": "map"}}
    one = loader_of(batch_size=6, **options)
    whole = on_threads(copy.copy(one), epochs=2)
    steps = one.create_tuple_iterator()
    next(steps)
    monkeypatch.setenv("MINDCV_DATA_WORKERS", "processes")
    for rank in range(3):
        resumed = loader_of(instances(num_shards=3, shard_id=rank), 2, **options)
        resumed.load_state_dict(one.state_dict())
        assert_same(rows(resumed) + rows(resumed), [[column[rank::3] for column in batch] for batch in whole[1:]])


def test_a_stage_changes_nothing_before_it_and_builds_on_the_last():
    stages = {1: {"hflip": 0, "mean": 0, "std": 1}, "2": {"train_crop_mode": "squash", "aug_grayscale_prob": 1}}
    dataset = md.from_samples([picture(number, 96, 96) for number in range(8)], shuffle=False)

    def epochs(**options):
        transform = md.create_transforms("", 96, True, recipe="yolo", hsv_gains=0, **options)
        transform.insert(-2, md.color_only(lambda image: image))
        return [
            images for (images,) in on_threads(md.create_loader(dataset, 8, is_training=True, transform=transform), 3)
        ]

    staged = epochs(stages=stages)
    np.testing.assert_array_equal(staged[0], epochs()[0])
    np.testing.assert_array_equal(staged[1], epochs(hflip=0, mean=0, std=1)[1])
    np.testing.assert_array_equal(
        staged[2], epochs(hflip=0, mean=0, std=1, train_crop_mode="squash", grayscale_prob=1)[2]
    )


def test_a_later_stage_has_room_for_its_objects_from_the_start():
    loader = loader_of(mosaic_prob=0, stages={1: {"mosaic_prob": 1, "blend_prob": 0.5, "copy_paste": 0.5}})
    assert [batch[2].shape for batch in on_threads(loader, 2)] == [(24, 36)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": {3: {"image_resize": 64}}}, r"stages\[3\] has 'image_resize', which no stage can set"),
        ({"stages": {3: {"mosaic_porb": 0}}}, "Did you mean 'mosaic_prob'"),
        ({"stages": {3: {"mosaic_prob": 2}}}, "mosaic_prob=2"),
        ({"stages": {-1: {}}}, "an epoch of stages"),
        ({"stages": [290]}, "the options that change at each epoch"),
        ({"degrees": 10, "train_crop_mode": "pad"}, "degrees applies only"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(md.ConfigError, match=message):
        loader_of(**options)


@pytest.mark.parametrize(
    ("label_type", "options", "message"),
    [("boxes", {"copy_paste": 0.1}, "by their outlines"), ("mask", {"blend_prob": 1}, "has no one mask")],
)
def test_targets_that_cannot_follow_stop(label_type, options, message):
    items = [{"image": one.image, "boxes": one.boxes, "mask": one.mask} for one in scenes(4)]
    with pytest.raises(md.ConfigError, match=message):
        batches(loader_of(md.from_samples(items, label_type=label_type, columns=[]), **options))


@pytest.mark.parametrize(
    ("ours", "name", "limit"), [(BoxBlur(5), "Blur", 5), (MedianBlur(7), "MedianBlur", 7), (Clahe(2.5), "CLAHE", 2.5)]
)
def test_the_filters_are_albumentations(monkeypatch, ours, name, limit):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations

    theirs = getattr(albumentations, name)((limit, limit), p=1)
    image = picture(3, 70, 90)
    np.testing.assert_array_equal(ours.apply(image), theirs(image=image)["image"])
    assert ours.apply(image[:, :, :1].copy()).shape == (70, 90, 1)

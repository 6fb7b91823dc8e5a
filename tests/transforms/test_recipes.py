"""Each recipe draws what its source does, and gives another library's pixels where it draws nothing."""

import colorsys

import cv2
import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.sampling.draws import Draws
from mindcv_data.steps.colour import ScaleHsv
from mindcv_data.steps.running import apply_steps
from support.data import encode, picture
from support.scenes import batches

PHOTO = picture(1, 90, 120)


def through(image, *arguments, **options):
    for op in md.create_transforms("", *arguments, **options):
        image = op(image)
    return image.transpose(1, 2, 0)


def objects_after(boxes, size, count=400, image=PHOTO, **options):
    item = {"image": image, "boxes": boxes, "label": list(range(len(boxes)))}
    dataset = md.from_samples([item] * count, label_type="boxes")
    transform = md.create_transforms("", size, True, dtype="uint8", hflip=0, **options)
    with_geometry = options["recipe"] != "yolo"
    return batches(md.create_loader(dataset, count, transform=transform, with_geometry=with_geometry))[0]


def test_deeplab_evaluates_on_the_long_side_padded_with_the_mean():
    result = through(PHOTO, 60, recipe="deeplab", channel_order="bgr")
    expected = (cv2.resize(PHOTO, (60, 45))[:, :, ::-1] - [103.53, 116.28, 123.675]) / [57.375, 57.12, 58.395]
    np.testing.assert_allclose(result[:45], expected, atol=0.02)
    assert np.abs(result[45:]).max() < 0.01


def test_a_letterbox_never_enlarges_but_yolos_does():
    result = through(PHOTO, 128, crop_mode="letterbox", dtype="uint8")
    np.testing.assert_array_equal(result, np.pad(PHOTO, [(19, 19), (4, 4), (0, 0)], constant_values=114))
    enlarged = np.pad(cv2.resize(PHOTO, (240, 180)), [(30, 30), (0, 0), (0, 0)], constant_values=114)
    np.testing.assert_allclose(through(PHOTO, 240, recipe="yolo") * 255, enlarged, atol=1.01)


def test_clip_evaluates_as_pillow_does():
    expected = np.asarray(Image.fromarray(PHOTO).resize((64, 48), Image.BICUBIC))[:, 8:56] / 255
    expected = (expected - [0.48145466, 0.4578275, 0.40821073]) / [0.26862954, 0.26130258, 0.27577711]
    np.testing.assert_allclose(through(PHOTO, 48, recipe="clip"), expected, atol=0.02)
    _, crop, *rest = md.create_transforms("", 48, True, recipe="clip")
    assert (crop.scale, crop.interpolation, crop.antialias, len(rest)) == ((0.9, 1), "bicubic", True, 2)


def test_deeplab_scales_uniformly_and_crops_anywhere():
    to_source = objects_after([[1, 1, 9, 9]], 80, recipe="deeplab")["to_source"]
    scales = 1 / to_source[:, 0, 0]
    np.testing.assert_allclose(np.quantile(scales, [0, 0.5, 1]), [0.5, 1.25, 2], atol=0.09)
    assert not to_source[scales < 0.66, :, 2].any()
    places = (to_source[:, 0, 2] / (120 - 80 / scales + 1e-9))[scales > 1]
    np.testing.assert_allclose(np.quantile(places, [0, 0.5, 1]), [0, 0.5, 1], atol=0.08)


def test_ssd_keeps_the_boxes_whose_centres_are_in_its_crop():
    boxes = np.array([[10, 10, 70, 70], [80, 40, 120, 90], [0, 80, 8, 90]])
    batch = objects_after(boxes, 30, recipe="ssd")
    starts = batch["to_source"][:, :, 2]
    sides = batch["to_source"][:, [0, 1], [0, 1]] * 30
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    for start, side, labels in zip(starts.round(), sides.round(), batch["label"], strict=True):
        inside = ((centres > start) & (centres < start + side)).all(axis=1)
        assert labels[labels >= 0].tolist() == np.flatnonzero(inside).tolist() != []
        assert (side >= [36, 27]).all() and side.max() <= 2 * side.min()
    assert (sides.round() == [120, 90]).all(axis=1).mean() == pytest.approx(1 / 6, abs=0.04)


def test_a_mosaic_has_four_images_and_no_slivers():
    batch = objects_after([[0, 0, 120, 90], [50, 40, 52, 80], [0, 0, 120, 5]], 120, recipe="yolo")
    sides = (batch["boxes"][..., 2:] - batch["boxes"][..., :2])[batch["label"] >= 0]
    assert sides.min() > 2 and (sides.max(axis=1) < 20.001 * sides.min(axis=1)).all()
    whole = (batch["label"] == 0).sum(axis=1)
    assert whole.max() == 4 and whole.mean() > 2
    whole_areas = (batch["boxes"][..., 2:] - batch["boxes"][..., :2]).prod(axis=2)[batch["label"] == 0]
    assert whole_areas.min() > 0.1 * 60 * 45  # a tenth, at the smallest scale
    widths = (batch["boxes"][..., 2] - batch["boxes"][..., 0])[batch["label"] == 1]
    assert 2.9 < widths.max() <= 3.01  # 2 pixels at the largest scale


@pytest.mark.parametrize("gains", [(1, 1, 1), (1.015, 1.7, 1.4), (0.985, 0.3, 0.6), (2, 2, 2), (0, 0, 0.5)])
def test_hsv_gains_agree_with_the_standard_library(gains):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    pixels[0, :3] = [(0, 0, 0), (255, 255, 255), (255, 0, 1)]
    hsv = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in pixels.reshape(-1, 3) / 255]) * gains
    expected = np.array([colorsys.hsv_to_rgb(h % 1, min(s, 1), min(v, 1)) for h, s, v in hsv]) * 255
    step = ScaleHsv(*gains)
    for result in (apply_steps(pixels, [step]), step.apply(pixels)):
        assert np.abs(result.reshape(-1, 3) - expected).max() < 1.01


def test_options_override_a_recipe_or_are_refused():
    _, crop, flip, *_ = md.create_transforms("", 64, True, recipe="deeplab", scale=(1, 3), hflip=0.2)
    assert (crop.scale, crop.interpolation, flip.prob) == ((1, 3), "bicubic", 0.2)
    assert len(crop.steps((10, 10), Draws(0))) == 2
    for options in ({"recipe": "ssd", "ratio": (1, 2)}, {"mosaic_off_epoch": 3}, {"scale": (1, 2)}, {"recipe": "rcnn"}):
        with pytest.raises(md.ConfigError):
            md.create_transforms("", 64, True, **options)


def test_captions_are_drawn_in_training_and_keep_their_tokens_type():
    captions = [["a", "bb", "ccc"]] * 60
    dataset = md.from_samples([encode(PHOTO).tobytes()] * 60, captions, label_type="text")

    def labels(is_training, **options):
        transform = md.create_transforms("", 8, is_training, recipe="clip")
        return batches(md.create_loader(dataset, 60, is_training=is_training, transform=transform, **options))[0][
            "label"
        ]

    assert set(labels(False)) == {"a"}
    assert set(labels(True)) == {"a", "bb", "ccc"}
    tokens = labels(True, target_transform=lambda text: np.array([len(text), 0], np.int64), num_parallel_workers=1)
    assert (tokens.dtype, tokens[:, 0].tolist()) == (np.int64, list(map(len, labels(True))))
    assert next(iter(md.create_loader(dataset, 2)))[1].asnumpy().tolist() == ["a", "a"]

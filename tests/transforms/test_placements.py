"""Where each `train_crop_mode` and `crop_mode` puts an image, against OpenCV and plain slices."""

import cv2
import numpy as np
import pytest

import mindcv_data as md
from mindcv_data import kernel
from mindcv_data.steps import running
from support.data import encode, picture, shared
from support.scenes import batches, scenes, write, write_coco

PHOTO = picture(1, 90, 120)
MEAN = (124, 116, 104)
CROPPING = {"batch_size": 3, "test_label_file": False, "crop_pct": 0.875}
MODES = ["resized", "center", "random", "squash", "pad", "letterbox", "patch"]


def placed(size, count=1, image=PHOTO, **options):
    """The images with channels last, and the place in the file of each one's corner, and its zoom."""
    transform = md.create_transforms("", size, True, dtype="uint8", hflip=0, **options)
    dataset = md.from_samples([image] * count)
    (batch,) = batches(md.create_loader(dataset, count, is_training=True, transform=transform, with_geometry=True))
    return batch["image"].transpose(0, 2, 3, 1), batch["to_source"][:, ::-1, 2], 1 / batch["to_source"][:, 0, 0]


def assert_near(image, expected):
    assert np.abs(image.astype(int) - expected).max() <= 1


def padded(image, top, size, colour):
    canvas = np.full((size, size, 3), colour, np.uint8)
    canvas[top : top + len(image), : image.shape[1]] = image
    return canvas


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"train_crop_mode": "center"}, cv2.resize(PHOTO, (80, 60))[:, 10:70]),
        ({"train_crop_mode": "center", "crop_pct": 0.8}, cv2.resize(PHOTO, (100, 75))[7:67, 20:80]),
        ({"train_crop_mode": "squash", "crop_pct": 0.8}, cv2.resize(PHOTO, (60, 60))),
        ({"train_crop_mode": "pad"}, padded(cv2.resize(PHOTO, (60, 45)), 0, 60, MEAN)),
        ({"train_crop_mode": "letterbox"}, padded(cv2.resize(PHOTO, (60, 45)), 7, 60, 114)),
        ({"train_crop_mode": "squash", "recipe": "yolo", "hsv_gains": 0}, cv2.resize(PHOTO, (60, 60))),
    ],
)
def test_a_fixed_placement(options, expected):
    assert_near(placed(60, **options)[0][0], expected)


def test_random_crops_the_resized_image_anywhere():
    images, corners, zooms = placed(60, 600, train_crop_mode="random", crop_pct=0.8)
    corners = np.rint(corners * zooms[:, None]).astype(int)
    for image, (top, left) in zip(images, corners, strict=True):
        assert_near(image, cv2.resize(PHOTO, (100, 75))[top : top + 60, left : left + 60])
    assert [set(corners[:, 0]), set(corners[:, 1])] == [set(range(16)), set(range(41))]


def test_a_patch_has_the_files_own_pixels_and_a_small_image_is_padded():
    images, corners, _ = placed((85, 100), 200, train_crop_mode="patch", interpolation="lanczos", antialias=True)
    for image, (top, left) in zip(images, corners.astype(int), strict=True):
        np.testing.assert_array_equal(image, PHOTO[top : top + 85, left : left + 100])
    assert [set(corners[:, 0]), set(corners[:, 1])] == [set(range(6)), set(range(21))]
    np.testing.assert_array_equal(placed(128, train_crop_mode="patch")[0][0], padded(PHOTO, 0, 128, MEAN))


@pytest.mark.parametrize("mode", ["pad", "letterbox"])
def test_large_scale_jitter_zooms_uniformly_and_crops_anywhere(mode):
    _, corners, zooms = placed(60, 600, train_crop_mode=mode, scale=(0.1, 2))
    np.testing.assert_allclose(np.quantile(2 * zooms, [0, 0.25, 0.5, 1]), [0.1, 0.575, 1.05, 2], atol=0.08)
    lefts = corners[:, 1] * zooms
    spare = 120 * zooms - 60
    np.testing.assert_allclose(lefts[spare < 0], spare[spare < 0] / 2 * (mode == "letterbox"), atol=0.51)
    np.testing.assert_allclose(np.quantile((lefts / (spare + 1e-9))[spare > 9], [0, 0.5, 1]), [0, 0.5, 1], atol=0.08)


@pytest.mark.parametrize("recipe", [None, "yolo"])
def test_a_small_image_has_one_scale_in_training_and_evaluation(recipe):
    evaluation = md.create_transforms("", 240, recipe=recipe, crop_mode="letterbox")
    (batch,) = batches(md.create_loader(md.from_samples([PHOTO]), 1, transform=evaluation, with_geometry=True))
    zoom = placed(240, recipe=recipe, train_crop_mode="letterbox")[2]
    assert zoom == 1 / batch["to_source"][0, 0, 0] == (2 if recipe else 1)


def test_resized_is_the_default_and_small_sets_may_ask_for_it():
    assert repr(md.create_transforms("", 64, True, train_crop_mode="resized")) == repr(
        md.create_transforms("", 64, True)
    )
    assert md.create_transforms("cifar10", 32, True, train_crop_mode="resized")[1].scale == (0.08, 1)
    assert md.create_transforms("", 32, True, recipe="deeplab", train_crop_mode="resized")[1].scale == (0.08, 1)


@pytest.mark.parametrize("mode", MODES[1:-1])
def test_a_random_interpolation_is_drawn(mode):
    images, corners, _ = placed(60, 80, picture(0, 90, 90), train_crop_mode=mode, interpolation="random")
    assert len({image.tobytes() for image in images}) == 2 and not corners.any()


@pytest.mark.parametrize("mode", MODES)
def test_the_kernel_places_a_jpeg_by_itself(mode, monkeypatch):
    if kernel.absence:
        pytest.skip("needs the kernel")
    monkeypatch.setattr(running, "_run_in_numpy", None)
    assert placed(100, 4, encode(PHOTO).tobytes(), train_crop_mode=mode)[0].shape == (4, 100, 100, 3)


@pytest.mark.parametrize("options", [{"scale": (0.5, 1)}, {"ratio": (1, 2)}, {"recipe": "yolo", "shift": 0.2}])
def test_an_option_that_the_placement_has_no_use_for_is_refused(options):
    with pytest.raises(md.ConfigError, match="here it is 'squash'"):
        md.create_transforms("", 64, True, train_crop_mode="squash", **options)


def test_no_crop_mode_keeps_each_files_size():
    photos = [picture(0, 20, 30), picture(1, 35, 25)]
    masks = [photo[:, :, 0] % 3 for photo in photos]
    dataset = md.from_samples(photos, masks, label_type="mask", shuffle=False)
    transform = md.create_transforms(crop_mode="none", dtype="uint8")
    for batch, photo, mask in zip(
        batches(md.create_loader(dataset, 1, transform=transform)), photos, masks, strict=True
    ):
        np.testing.assert_array_equal(batch["image"][0].transpose(1, 2, 0), photo)
        np.testing.assert_array_equal(batch["label"][0], mask)
    with pytest.raises(md.ConfigError, match="batch_size=1"):
        batches(md.create_loader(dataset, 2, transform=transform))


def test_yaml_places_as_python_does(tmp_path):
    write(tmp_path / "set/train/a/0.png", PHOTO)
    write(tmp_path / "set/val/a/0.png", PHOTO)
    keys = (
        "data_dir: set\nbatch_size: 1\nimage_resize: 60\nhflip: 0\ncolor_jitter: none\ndtype: uint8\ncrop_mode: none\n"
    )
    for mode in ("center", "pad"):
        config = md.load_config(write(tmp_path / "a.yaml", f"{keys}train_crop_mode: {mode}"), data_dir=tmp_path / "set")
        for loaders in (md.create_loaders(config), md.create_loaders(dict(config))):
            train, val = (batches(loader)[0]["image"][0].transpose(1, 2, 0) for loader in loaders[:2])
            np.testing.assert_array_equal(train, placed(60, train_crop_mode=mode)[0][0])
            np.testing.assert_array_equal(val, PHOTO)


def boxes_seen(loader, name="label"):
    return sum((batch[name] >= 0).sum() for batch in batches(loader))


def test_every_box_of_real_photos_is_evaluated_unless_a_crop_is_asked_for():
    dataset = md.create_dataset("", shared("annotated/coco"), "val2017", label_type="boxes")
    count = sum((~dataset.info.target(index)["crowd"]).sum() for index in range(20))
    assert boxes_seen(md.create_loader(dataset, 5)) == count
    assert boxes_seen(md.create_loader(dataset, 5, transform=md.create_transforms(tta="flip"))) == count
    for options in ({"crop_pct": 0.875}, {"crop_mode": "center"}, {"recipe": "clip"}):
        assert boxes_seen(md.create_loader(dataset, 5, transform=md.create_transforms(**options))) < count


def test_yaml_pads_for_boxes_in_every_split_unless_it_states_a_crop(tmp_path):
    for split in ("train", "val"):
        write_coco(tmp_path, split, scenes(3))
    write(tmp_path / "test/0.png", scenes(1)[0].image)
    config = md.load_config(write(tmp_path / "a.yaml", "batch_size: 3\ntest_label_file: false"), data_dir=tmp_path)

    def by_hand(**options):
        loader = md.create_loader(md.from_samples([scenes(1)[0].image]), 1, transform=md.create_transforms(**options))
        return batches(loader)[0]["image"][0]

    for keys, mode in ((config, "pad"), (dict(config), "pad"), ({"data_dir": tmp_path, **CROPPING}, "center")):
        loaders = md.create_loaders(keys)
        for loader in (loaders.val, loaders.test):
            np.testing.assert_array_equal(batches(loader)[0]["image"][0], by_hand(crop_mode=mode))

"""Second pictures and depth maps, as the label and as further columns."""

import io
import json

import mindspore.dataset.vision as vision
import numpy as np
import pytest
import tifffile
from PIL import Image

import mindcv_data as md
from support.containers import write_tar
from support.data import FIXTURES, encode, picture
from support.scenes import batches, scene, write, write_coco

TRAINING = [
    {},
    {"antialias": True, "interpolation": "bicubic", "vflip": 0.5},
    {"auto_augment": "rand-m9-n3", "channel_order": "bgr"},
    *({"train_crop_mode": mode} for mode in ("center", "random", "squash", "pad", "letterbox", "patch")),
    {"train_crop_mode": "pad", "scale": (0.3, 2), "dtype": "float16"},
    *({"recipe": recipe, "color_jitter": 0} for recipe in ("deeplab", "ssd")),
    {"recipe": "yolo", "hsv_gains": 0},
    {"recipe": "yolo", "hsv_gains": 0, "degrees": 30, "shear": 5, "mosaic_prob": 0.5},
]
EVALUATION = [{}, {"crop_pct": 0.8}, {"crop_mode": "squash"}, {"recipe": "yolo"}, {"in_channels": 1}]
CASES = [{"is_training": True, **options} for options in TRAINING] + EVALUATION


def ramps(number, factor=1):
    """Red and green say where each pixel's centre is, at any size."""
    height, width = 60 + number, 90 - number
    y, x = (np.mgrid[: factor * height, : factor * width] + 0.5) / factor
    return np.stack([2.5 * x, 3 * y, np.full_like(x, 200)], axis=2).round().astype(np.uint8)


def only_geometry(transform):
    """A policy loses its changes of colour, so that the pixels still say where they came from."""
    for op in transform:
        if type(op).__name__ == "RandAugment":
            steps = op.steps
            op.steps = lambda *given: [step for step in steps(*given) if step.for_second_image(1)]  # noqa: B023
    return transform


def load(dataset, size=32, batch=8, **options):
    transform = only_geometry(md.create_transforms("", size, **options))
    return batches(
        md.create_loader(dataset, batch, is_training=options.get("is_training", False), transform=transform)
    )[0]


@pytest.mark.parametrize("options", CASES, ids=str)
@pytest.mark.parametrize("factor", [1, 3])
def test_a_pair_made_from_one_picture_stays_aligned(options, factor):
    files = [(encode(ramps(n), "PNG").tobytes(), encode(ramps(n, factor), "PNG").tobytes()) for n in range(8)]
    batch = load(md.from_samples(files, label_type="image"), mean=0, std=1, **options)
    images, seconds = batch["image"], batch["label"]
    assert (seconds.shape, seconds.dtype) == ((*images.shape[:2], 32 * factor, 32 * factor), images.dtype)
    gaps = np.abs(seconds[:, :, factor // 2 :: factor, factor // 2 :: factor].astype(float) - images)
    is_twice_resampled = "degrees" in options
    if factor == 1 and not is_twice_resampled:
        assert gaps.max() == 0
    assert np.quantile(gaps, 0.8) <= 1.5


def test_a_patch_has_the_stored_pixels_of_both():
    large = picture(0, 96, 128)
    batch = load(
        md.from_samples([(large[::4, ::4], large)] * 8, label_type="image"),
        8,
        is_training=True,
        train_crop_mode="patch",
        hflip=0,
        dtype="uint8",
    )
    np.testing.assert_array_equal(batch["label"][:, :, ::4, ::4], batch["image"])
    assert len(np.unique(batch["image"], axis=0)) > 4


def test_the_second_picture_gets_no_colour_and_no_erasing():
    dataset = md.from_samples([(ramps(0), Image.fromarray(ramps(0)).convert("RGBA"))] * 8, label_type="image", seed=1)
    plain = load(dataset, is_training=True)
    changed = load(dataset, is_training=True, color_jitter=0.9, re_prob=1, grayscale_prob=0.5, filter_prob=0.5)
    np.testing.assert_array_equal(changed["label"], plain["image"])
    assert (changed["image"] != plain["image"]).any(axis=(1, 2, 3)).all()


def test_normalising_that_the_second_picture_cannot_follow_stops():
    dataset = md.from_samples([(ramps(0), ramps(0))], label_type="image")
    placing = md.create_transforms("", 32)[:2]
    for op in (vision.HWC2CHW(), vision.Rescale(1 / 255, 0)):
        with pytest.raises(md.ConfigError, match="the second image cannot follow"):
            batches(md.create_loader(dataset, 1, transform=[*placing, op]))


def test_a_function_of_the_sample_sees_and_may_change_the_second_picture():
    def turn(sample, rng):
        return {name: np.rot90(sample[name]) for name in ("image", "label")}

    transform = md.create_transforms("", (20, 30), crop_mode="squash")
    transform.insert(2, md.seeded(turn, sample=True))
    (batch,) = batches(
        md.create_loader(md.from_samples([(ramps(0), ramps(0))], label_type="image"), 1, transform=transform)
    )
    assert batch["image"].shape == (1, 3, 30, 20)
    np.testing.assert_array_equal(batch["label"], batch["image"])


def write_div2k(root, count=3):
    for split in ("train", "valid"):
        for number in range(count):
            write(root / f"{split}_LR/{number:04}x2.png", ramps(number))
            write(root / f"{split}_HR/{number:04}.png", ramps(number, 2))
    return lambda split="train": md.create_dataset(
        root=root, split=split, image_column="{split}_LR", label_column="{split}_HR", label_type="image", shuffle=False
    )


def test_div2ks_names_pair_up_and_a_mismatched_pair_names_its_files(tmp_path):
    open_split = write_div2k(tmp_path)
    np.testing.assert_array_equal(open_split("val").info.target(2)["label"], ramps(2, 2))
    write(tmp_path / "train_HR/0001.png", ramps(1, 2)[1:])
    with pytest.raises(md.CorruptDataError, match=r"0001x2.png.*train_HR/0001.png.*178 x 121 .* and the image 89 x 61"):
        load(open_split())


def test_a_config_jitters_a_pair_only_if_it_says_so(tmp_path):
    for folder in ("images", "targets"):
        write(tmp_path / folder / "a.png", ramps(0))
    config = {"dataset": "", "data_dir": str(tmp_path), "label_type": "image", "batch_size": 1, "image_resize": 48}
    for stated in ({}, {"color_jitter": 0.4}):
        (batch,) = batches(md.create_loaders(config | stated).train)
        assert np.array_equal(batch["image"], batch["label"]) == (not stated)


def test_a_damaged_second_picture_counts_as_unreadable(tmp_path):
    open_split = write_div2k(tmp_path)
    whole = encode(ramps(1, 2)).tobytes()
    write(tmp_path / "train_HR/0001.png", whole[: len(whole) // 2])
    with pytest.raises(md.CorruptDataError, match=r"0001x2.png: its second image cannot be decoded"):
        load(open_split())
    with pytest.warns(md.DataWarning, match="0001x2.png"):
        assert len(batches(md.create_loader(open_split(), 3, on_error="replace"))[0]["label"]) == 2
    with pytest.raises(md.CorruptDataError, match=r"0001x2.png"):
        md.pack_dataset(open_split(), tmp_path / "packed/train")


def test_dark_deep_second_pictures_ask_for_a_value_range():
    files = [(ramps(0), encode(ramps(0)[:, :, 0].astype(np.uint16) * 16, "PNG").tobytes())] * 4
    dataset = md.from_samples(files, label_type="image")
    with pytest.raises(md.ConfigError, match=r"the column 'label'.*value_range"):
        load(dataset)
    batch = load(dataset, value_range=(0, 4080), dtype="uint8", crop_mode="squash")
    np.testing.assert_array_equal(batch["label"][:, 0], batch["image"][:, 0])


@pytest.mark.parametrize("places", [("rgb/{}", "depth/{}"), ("{}/rgb", "{}/depth")])
def test_folders_that_are_named_without_the_split_keep_the_splits_apart(tmp_path, places):
    for number, split in enumerate(["train", "train", "val"]):
        write(tmp_path / places[0].format(split) / f"{number}.png", ramps(0))
        write(tmp_path / places[1].format(split) / f"{number}.png", np.full((60, 90), number, np.uint16))
    for split, numbers in (("train", [0, 1]), ("val", [2])):
        info = md.create_dataset(
            root=tmp_path, split=split, image_column="rgb", label_column="depth", label_type="depth"
        ).info
        assert [info.target(index)["label"].max() for index in range(info.num_samples)] == numbers


def as_npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def as_tiff(values):
    tifffile.imwrite(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "dtype", "save"),
    [("a.png", np.uint16, lambda values: values), ("a.tif", np.float32, as_tiff), ("a.npy", np.float64, as_npy)],
)
def test_depth_keeps_its_values_and_is_padded_with_0(tmp_path, name, dtype, save):
    values = (np.arange(1, 9).reshape(2, 4) * 7001.25).astype(dtype)
    write(tmp_path / "images/a.png", np.zeros((2, 4, 3), np.uint8))
    write(tmp_path / "depth" / name, save(values))
    dataset = md.create_dataset(root=tmp_path, label_type="depth")
    md.pack_dataset(dataset, tmp_path / "packed/train")
    expected = np.pad(values.repeat(2, 0).repeat(2, 1), [(0, 4), (0, 0)]).astype(np.float32)
    for data in (dataset, md.create_dataset(root=tmp_path / "packed")):
        np.testing.assert_array_equal(load(data, 8)["label"], expected[None], strict=True)


def test_the_shapes_have_depth_and_pairs_side_by_side(tmp_path):
    depth, pairs = (md.create_dataset("shapes", tmp_path, "val", label_type=kind) for kind in ("depth", "image"))
    height, width = depth.info.sizes[0]
    assert depth.info.target(0)["label"].shape == (height, width)
    assert pairs.info.target(0)["label"].shape == (2 * height, 2 * width, 3)


def test_depth_that_would_have_to_be_unpickled_or_is_in_colour_is_refused():
    for stored, fault in ((as_npy(np.array([[{}]])), "allow_pickle"), (ramps(0), "label_type='image'")):
        with pytest.raises(md.CorruptDataError, match=fault):
            md.from_samples([(ramps(0), stored)], label_type="depth").info.target(0)


@pytest.mark.parametrize("options", [{"recipe": "ssd"}, {"recipe": "yolo"}, {"recipe": "yolo", "degrees": 20}], ids=str)
def test_further_columns_follow_beside_boxes(options):
    items = [
        {"image": one.image, "boxes": one.boxes, "label": one.labels, "road": one.mask, "far": one.mask * 2.5}
        for one in map(scene, range(8))
    ]
    dataset = md.from_samples(items, label_type="boxes", columns={"road": "mask", "far": "depth"}, seed=0)
    batch = load(dataset, 64, is_training=True, **options)
    assert list(batch) == ["image", "boxes", "label", "road", "far"]
    np.testing.assert_array_equal(batch["far"], np.where(batch["road"] == 255, 0, batch["road"] * 2.5))
    for boxes, labels, road in zip(batch["boxes"], batch["label"], batch["road"], strict=True):
        for (left, top, right, bottom), label in zip(boxes.round().astype(int), labels[labels >= 0], strict=False):
            assert label + 1 in road[top:bottom, left:right] or "degrees" in options


def in_a_table(root):
    rows = [{"hint": f"hints/{n}.png", "image": f"images/{n}.png", "text": f"scene {n}"} for n in range(3)]
    write(root / "prompt.jsonl", "\n".join(map(json.dumps, rows)))
    return "images", "hints", {"labels": "prompt.jsonl", "label_type": "text"}


def beside_a_class_in_a_table(root):
    write(root / "train.csv", "hint,file,kind\n" + "".join(f"hints/{n}.png,images/{n}.png,k{n}\n" for n in range(3)))
    return "images", "hints", {"labels": "train.csv"}


def beside_class_folders(root):
    return "train/cat", "hint/train/cat", {}


def beside_coco(root):
    write_coco(root, "train", list(map(scene, range(3))))
    return "train2017", "hint/train2017", {}


def in_a_tar(root):
    members = [
        (f"{n}.{suffix}", data)
        for n in range(3)
        for suffix, data in (("png", png_of(n, 0)), ("hint.png", png_of(n, 255)), ("cls", b"1"))
    ]
    write_tar(root / "train-000.tar", members)
    return None, None, {}


def png_of(number, inverted):
    return encode(scene(number).image ^ inverted, "PNG").tobytes()


@pytest.mark.parametrize("store", [in_a_table, beside_a_class_in_a_table, beside_class_folders, beside_coco, in_a_tar])
def test_a_further_column_is_found_in_any_format_and_is_packed(tmp_path, store):
    root = tmp_path / "set"
    images, hints, options = store(root)
    for number in range(3) if images else ():
        write(root / images / f"{number}.png", png_of(number, 0))
        write(root / hints / f"{number}.png", png_of(number, 255))
    dataset = md.create_dataset(root=root, columns={"hint": "image"}, **options)
    md.pack_dataset(dataset, tmp_path / "packed/train")
    for data in (dataset, md.create_dataset(root=tmp_path / "packed", columns={"hint": "image"})):
        batch = load(data, crop_mode="squash", interpolation="nearest", dtype="uint8")
        assert list(batch)[-1] == "hint" and "label" in batch
        np.testing.assert_array_equal(batch["hint"], 255 - batch["image"])
    with pytest.raises(md.ConfigError, match="has no column 'hind'"):
        md.create_dataset(root=root, columns={"hint": "image", "hind": "image"}, **options)


def test_a_further_mask_has_classes_of_its_own():
    items = [{"image": ramps(0), "label": "cat", "lane": np.full((60, 90), 255, np.uint8)}]
    road = {"label_type": "mask", "label_column": "lane", "class_map": {0: 0, 255: 1}}
    dataset = md.from_samples(items, class_map=["ant", "cat"], columns={"road": road})
    target = dataset.info.target(0)
    assert (target["label"], target["road"].min()) == (1, 1)
    with pytest.raises(md.ConfigError, match="a mosaic has four images"):
        load(dataset, is_training=True, recipe="yolo")


def write_fixture(folder):
    items = [
        {"image": one.image, "masks": [one.mask == label + 1 for label in one.labels], "label": one.labels}
        | {"far": one.mask * 0.5, "hint": 255 - one.image}
        for one in map(scene, range(2))
    ]
    columns = {"far": "depth", "hint": "image"}
    md.pack_dataset(md.from_samples(items, label_type="instances", columns=columns), folder, compression="gz")


def test_stored_shards_with_these_kinds_keep_opening(tmp_path):
    """`write_fixture` made them."""
    info = md.create_dataset(root=FIXTURES / "shards_v4_layers", cache_dir=tmp_path).info
    for index, number in enumerate(info.ids):
        one = scene(number)
        expected = {"boxes": one.boxes, "label": one.labels, "far": one.mask * 0.5, "hint": 255 - one.image}
        expected["masks"] = [one.mask == label + 1 for label in one.labels]
        np.testing.assert_equal({name: info.target(index)[name] for name in expected}, expected)

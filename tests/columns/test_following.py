"""Targets follow the pixels through every operation. The pixels, and other libraries, say where they must be."""

import cv2
import numpy as np
import pytest
from mindspore.dataset import transforms, vision
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mindcv_data as md
from mindcv_data.steps.geometric import Flip, Warp
from mindcv_data.transforms.operation import Operation
from mindcv_data.transforms.policies import TABLES
from support.data import encode, picture, rows, shared
from support.scenes import batches, items, painted_mask, scenes

SCENES = scenes(24)
GEOMETRY = {
    "crop and flips": {"is_training": True, "vflip": 0.5, "scale": (0.3, 1)},
    "evaluation": {},
    "centre crop": {"crop_mode": "center"},
    **{mode: {"is_training": True, "train_crop_mode": mode} for mode in ("center", "random", "squash", "patch")},
    "zoomed pad": {"is_training": True, "train_crop_mode": "pad", "scale": (0.7, 2)},
    "zoomed letterbox": {"is_training": True, "train_crop_mode": "letterbox", "scale": (0.7, 2)},
    "padded centre crop": {"crop_pct": 1.3},
    "shift": {"dataset_name": "cifar10", "is_training": True},
    "antialiased": {"is_training": True, "recipe": "clip"},
    "deeplab": {"is_training": True, "recipe": "deeplab"},
    "deeplab evaluation": {"recipe": "deeplab"},
    "ssd": {"is_training": True, "recipe": "ssd", "color_jitter": 0},
    "ssd evaluation": {"recipe": "ssd"},
    "mosaic": {"is_training": True, "recipe": "yolo", "hsv_gains": 0},
    "no mosaic": {"is_training": True, "recipe": "yolo", "hsv_gains": 0, "mosaic_off_epoch": 0},
    "letterbox": {"recipe": "yolo"},
}


def masks(all_scenes=SCENES, **options):
    files = [encode(one.image, quality=100, subsampling=0).tobytes() for one in all_scenes]
    return md.from_samples(files, [one.mask for one in all_scenes], label_type="mask", **options)


def boxes(**options):
    return md.from_samples(items(SCENES), label_type="boxes", **options)


def ops(size=(96, 112), **options):
    return md.create_transforms(image_resize=size, dtype="uint8", **options)


def load(dataset, transform, **options):
    (batch,) = batches(md.create_loader(dataset, dataset.info.num_samples, transform=transform, **options))
    return batch


def far_from_edges(labels, reach=2):
    kernel = np.ones((2 * reach + 1,) * 2, np.uint8)
    labels = labels.astype(np.int16)
    # The image's own edge counts too: what lies just beyond a crop is blended into it.
    return cv2.erode(labels, kernel, borderValue=-9) == cv2.dilate(labels, kernel)


def assert_masks_fit(images, labels):
    for image, mask in zip(images, labels, strict=True):
        painted = painted_mask(image)
        painted[painted < 0] = 255
        inner = far_from_edges(mask, 3)
        assert inner.mean() > 0.3
        assert (painted[inner] == mask[inner]).all()
        # Only the blended pixels of an edge may be of no class, and none has the wrong one.
        assert (painted == mask)[painted != 255].mean() > 0.995 or (painted == 255).all()


@pytest.mark.parametrize("name", GEOMETRY)
def test_a_mask_lies_on_its_pixels(name):
    batch = load(masks(), ops(**GEOMETRY[name]))
    assert list(batch) == ["image", "label"]
    assert (batch["label"].dtype, batch["label"].shape) == (np.int32, (24, 96, 112))
    assert_masks_fit(batch["image"], batch["label"])


@pytest.mark.parametrize("name", GEOMETRY)
def test_boxes_lie_on_their_pixels(name):
    batch = load(boxes(), ops(**GEOMETRY[name]))
    most = 12 if name == "mosaic" else 3
    assert list(batch) == ["image", "boxes", "label"]
    assert (batch["boxes"].dtype, batch["boxes"].shape, batch["label"].dtype) == (np.float32, (24, most, 4), np.int32)
    assert (batch["label"] >= 0).sum() > 15
    assert not batch["boxes"][batch["label"] < 0].any()
    for image, own, labels in zip(*batch.values(), strict=True):
        from_boxes = np.zeros(image.shape[1:], int)
        for (left, top, right, bottom), label in zip(own.round().astype(int), labels, strict=True):
            from_boxes[top:bottom, left:right] = label + 1
        painted = painted_mask(image)
        inner = far_from_edges(from_boxes)
        assert (painted == from_boxes)[inner & (from_boxes > 0)].all()
        if name not in ("ssd", "mosaic", "no mosaic"):  # which leave out what is mostly cut off
            assert (painted[inner & (from_boxes == 0)] <= 0).all()
        # A box is no smaller than its object: just outside it, the class ends.
        if name != "mosaic":
            for label in labels[labels >= 0]:
                assert not (inner & (painted == label + 1) & (from_boxes != label + 1)).any()


def test_warps_move_masks_boxes_and_keypoints():
    policy = md.rand_augment_transform("rand-m9-n2-p1", {"img_mean": (0, 0, 0), "interpolation": "bilinear"})
    table = TABLES["op_sets"]
    warps = [name for name in table[policy.operations] if name.startswith(("Rotate", "Shear", "Translate"))]
    policy.choose = lambda draws: [(warps[draws.below(len(warps))], draws.uniform()) for _ in range(2)]
    transform = ops(recipe="ssd")
    transform.insert(2, policy)
    batch = load(masks(), transform)
    assert_masks_fit(batch["image"], batch["label"])
    assert (batch["label"] == 255).mean() > 0.1
    centres = [{"keypoints": (one.boxes[:, None, :2] + one.boxes[:, None, 2:]) / 2} for one in SCENES]
    dataset = md.from_samples(
        [item | more for item, more in zip(items(SCENES), centres, strict=True)], label_type="keypoints"
    )
    batch = load(dataset, transform)
    seen = 0
    for image, own, labels, points in zip(*batch.values(), strict=True):
        painted = painted_mask(image)
        for label in range(3):
            ys, xs = np.nonzero(painted == label + 1)
            if len(xs):
                ((left, top, right, bottom),) = own[labels == label]
                assert left - 1 <= xs.min() and xs.max() < right + 1 and top - 1 <= ys.min() and ys.max() < bottom + 1
        for label, ((x, y, visibility),) in zip(labels, points, strict=True):
            if visibility and far_from_edges(painted)[int(y), int(x)]:
                seen += 1
                assert painted[int(y), int(x)] == label + 1
    assert seen > 20


def test_a_mask_is_resampled_at_centres_and_padded_with_the_ignore_label():
    def through(mask, size, **options):
        mask = np.array(mask)
        dataset = md.from_samples(
            [np.zeros((*mask.shape, 3), np.uint8)], [mask], label_type="mask", ignore_label=options.pop("ignore", 255)
        )
        return load(dataset, ops(size, **options))["label"][0].tolist()

    assert through([[0, 1, 2, 3, 4, 5]], (1, 2), recipe="ssd", interpolation="nearest") == [[1, 4]]
    assert through([[1]], (1, 2), recipe="deeplab") == [[1, 255]]
    assert through([[1]], (1, 3), recipe="yolo", ignore=-1) == [[-1, 1, -1]]


def test_erased_pixels_are_ignored():
    plain = load(masks(), ops(is_training=True))
    erased = load(masks(), ops(is_training=True, re_prob=1))
    changed = (plain["image"] != erased["image"]).any(axis=1)
    assert changed.mean() > 0.02
    np.testing.assert_array_equal(erased["label"], np.where(changed, 255, plain["label"]))


def test_a_flip_swaps_left_and_right_as_albumentations_moves_them():
    import albumentations

    item = {"image": picture(0, 40, 60), "boxes": [[5, 6, 50, 30]], "keypoints": [[[7, 9, 2], [30, 20, 1], [0, 0, 0]]]}
    names = ["left_eye", "right_eye", "nose"]
    transform = ops((40, 60), is_training=True, recipe="deeplab", scale=(1, 1), hflip=1)
    with pytest.raises(md.ConfigError, match="flip_pairs"):
        load(md.from_samples([item], label_type="keypoints"), transform)
    batch = load(md.from_samples([item], label_type="keypoints", keypoint_names=names), transform)
    flip = albumentations.Compose([albumentations.HorizontalFlip(p=1)], {"format": "pascal_voc"})
    expected = flip(image=item["image"], bboxes=np.array(item["boxes"], np.float32))
    np.testing.assert_array_equal(batch["image"][0].transpose(1, 2, 0), expected["image"])
    np.testing.assert_allclose(batch["boxes"][0], expected["bboxes"], atol=1e-4)
    assert batch["keypoints"][0].tolist() == [[[30, 20, 1], [53, 9, 2], [0, 0, 0]]]


def test_a_keypoint_that_leaves_the_image_is_unlabelled():
    item = {"image": picture(0, 20, 60), "boxes": [[0, 0, 60, 20]], "keypoints": [[[5, 5, 2], [30, 5, 1]]]}
    batch = load(md.from_samples([item], label_type="keypoints"), ops(20, crop_pct=1))
    assert (batch["boxes"].tolist(), batch["keypoints"].tolist()) == ([[[0, 0, 20, 20]]], [[[[0, 0, 0], [10, 5, 1]]]])


def test_each_view_has_its_own_targets():
    batch = load(masks(), ops(tta="ten"))
    views = [name for name in batch if not name.endswith("label")]
    assert len(views) == 10
    for view in views:
        assert_masks_fit(batch[view], batch["label" if view == "image" else f"{view}_label"])
    three = ops(is_training=True, separate=True, re_prob=1)
    batch = load(masks(), three, is_training=True, separate=True)
    clean, first, second = np.split(batch["label"], 3)
    assert clean.shape == (24, 96, 112) and (first != second).any()


@pytest.mark.parametrize("kind", ["bbox", "keypoints"])
@pytest.mark.parametrize("recipe", ["ssd", "yolo", "deeplab"])
def test_evaluation_targets_mapped_back_score_1(kind, recipe):
    root = shared("annotated/coco")
    dataset = md.create_dataset("", root, "val2017", label_type=kind.replace("bbox", "boxes"))
    info = dataset.info
    batch = load(dataset, ops(320, recipe=recipe), with_geometry=True, with_index=True)
    assert batch["source_size"].tolist() == info.sizes[batch["index"]].tolist()
    results = []
    for row, place in zip(*np.nonzero(batch["label"] >= 0), strict=True):
        matrix = batch["to_source"][row]
        first, second = batch["boxes"][row, place].reshape(2, 2) @ matrix[:, :2].T + matrix[:, 2]
        found = {"bbox": [*first, *(second - first)]}
        if kind == "keypoints":
            points = batch["keypoints"][row, place].astype(float)
            if not points.any():
                continue
            points[:, :2] = points[:, :2] @ matrix[:, :2].T + matrix[:, 2]
            found = {"keypoints": points.ravel().tolist()}
        category = info.category_ids[batch["label"][row, place]]
        results.append(found | {"image_id": info.ids[batch["index"][row]], "category_id": category, "score": 1})
    truth = COCO(root / f"annotations/{'instances' if kind == 'bbox' else 'person_keypoints'}_val2017.json")
    truth.dataset.setdefault("info", {})
    judge = COCOeval(truth, truth.loadRes(results), kind)
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    assert judge.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("recipe", ["deeplab", "ssd"])
def test_an_enlarged_mask_maps_back_to_its_file(recipe):
    batch = load(masks(shuffle=False), ops(400, recipe=recipe), with_geometry=True)
    for one, *row in zip(SCENES, batch["label"], batch["to_source"], batch["source_size"], strict=True):
        np.testing.assert_array_equal(md.mask_to_source(*row), one.mask)
    assert md.mask_to_source([[7]], [[1, 0, 1], [0, 1, 0]], [1, 3], outside=-1).tolist() == [[-1, 7, -1]]


def test_geometry_also_comes_with_classes():
    dataset = md.from_arrays(np.zeros((2, 20, 40, 3), np.uint8), [0, 1])
    batch = load(dataset, ops(10, crop_pct=1), with_geometry=True)
    assert list(batch) == ["image", "label", "to_source", "source_size"]
    assert (batch["to_source"][0].tolist(), batch["source_size"][0].tolist()) == ([[2, 0, 10], [0, 2, 0]], [20, 40])


def test_box_formats_padding_and_target_transform():
    corners = load(boxes(), ops(recipe="ssd"))
    other = load(
        boxes(), ops(recipe="ssd"), box_format="cxcywh", pad_boxes=5, target_transform=lambda labels: labels + 1
    )
    x, y, width, height = np.moveaxis(other["boxes"][:, :3] * [112, 96, 112, 96], 2, 0)
    np.testing.assert_allclose(
        np.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 2), corners["boxes"], atol=1e-4
    )
    np.testing.assert_array_equal(
        other["label"][:, :3], np.where(corners["label"] < 0, -1, corners["label"] + 1), strict=True
    )
    assert (other["label"][:, 3:] == -1).all() and other["label"].shape == (24, 5)
    with pytest.raises(md.ConfigError, match="at least 3"):
        load(boxes(), ops(), pad_boxes=2)
    with pytest.raises(md.ConfigError, match="Raise pad_boxes"):
        load(boxes(), ops(is_training=True, recipe="yolo"), pad_boxes=3)


def test_albumentations_and_anchors_fit_in_a_function_of_the_sample():
    import albumentations

    def augment(sample, rng):
        pipeline = albumentations.Compose([albumentations.RandomRotate90(p=1)], seed=int(rng.integers(2**31)))
        result = pipeline(image=sample["image"], mask=sample["label"])
        return {"image": result["image"], "label": result["mask"]}

    transform = ops(is_training=True, recipe="deeplab")
    transform.insert(1, md.seeded(augment, sample=True))
    batch = load(masks(), transform)
    assert_masks_fit(batch["image"], batch["label"])
    np.testing.assert_array_equal(batch["label"], load(masks(), transform, num_parallel_workers=1)["label"])

    def encode_boxes(sample, rng):
        heat = np.full((4, 4), len(sample.pop("boxes")), np.float16)
        return {"image": sample["image"], "heat": heat, "count": np.int64(len(sample["label"])), "name": "x"}

    batch = load(boxes(shuffle=False), [*ops(recipe="ssd"), md.seeded(encode_boxes, sample=True)])
    assert {name: values.dtype.name for name, values in batch.items()} == {
        "image": "uint8",
        "heat": "float16",
        "count": "int64",
        "name": "str32",
    }
    assert batch["count"].tolist() == batch["heat"][:, 0, 0].tolist() == [len(one.boxes) for one in SCENES]
    with pytest.raises(md.ConfigError, match="'heat' is named or shaped"):
        load(boxes(), [ops()[0], md.seeded(encode_boxes, sample=True), *ops()[1:]])


def test_a_function_of_the_sample_sees_a_class_too():
    dataset = md.from_arrays(np.zeros((4, 8, 8, 3), np.uint8), [0, 1, 2, 3], shuffle=False)
    double = md.seeded(lambda sample, rng: sample | {"label": np.int64(2 * sample["label"])}, sample=True)
    labels = load(dataset, [*ops(8), double])["label"]
    assert (labels.tolist(), labels.dtype) == ([0, 2, 4, 6], np.int64)
    changing = md.seeded(lambda sample, rng: sample | ({"more": 1} if sample["label"] == 2 else {}), sample=True)
    with pytest.raises(md.ConfigError, match="Return the same ones"):
        load(dataset, [*ops(8), changing])


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda: ops(is_training=True), {"is_training": True, "mixup": 1}, "mixing works on classes"),
        (lambda: ops(is_training=True, auto_augment="augmix"), {}, "AugMix"),
        (lambda: ops(backend="native"), {}, "MindSpore's Resize"),
        (lambda: [*ops()[:2], vision.RandomHorizontalFlip()], {}, "MindSpore's RandomHorizontalFlip"),
        (lambda: [*ops()[:2], md.color_only(lambda image: image[::2])], {}, "cannot follow"),
        (lambda: [*ops()[:2], np.fliplr], {}, r"fliplr .* sample=True.*color_only"),
        (lambda: [*ops()[:2], transforms.Compose([vision.Invert(), np.fliplr])], {}, "fliplr .* sees only the image"),
        (lambda: [*ops()[:2], md.seeded(lambda image, rng: image[::-1]), ops()[2]], {}, "sees only the image"),
        (lambda: ops(exif_transpose=False), {}, "exif_transpose"),
        (lambda: ops(is_training=True, recipe="yolo"), {"with_geometry": True}, "a mosaic has four images"),
        (lambda: ops(), {"pad_boxes": 5}, "pad_boxes applies to"),
    ],
)
def test_what_targets_cannot_follow_is_refused(transform, options, message):
    with pytest.raises(md.ConfigError, match=message):
        load(masks(), transform(), **options)


def test_mindspores_colour_operations_are_welcome_and_its_map_cannot_crop():
    batch = load(masks(), [*ops()[:2], vision.Invert(), vision.Invert(), vision.HWC2CHW()])
    assert_masks_fit(batch["image"], batch["label"])
    with pytest.raises(md.ConfigError, match="not its mask or boxes"):
        rows(masks().map(ops(is_training=True), "image"))
    with pytest.raises(md.ConfigError, match="not its mask or boxes"):
        md.create_loader(masks().take(4), 1, transform=ops())
    with pytest.raises(md.ConfigError, match="a mosaic has four images"):
        load(md.from_arrays(np.zeros((4, 8, 8, 3), np.uint8), [0, 1, 2, 3]), ops(is_training=True, recipe="yolo"))


def test_boxes_keep_the_types_that_a_function_gives_and_their_labels():
    def retyped(sample, rng):
        return sample | {"boxes": sample["boxes"].astype(np.float16), "label": sample["label"].astype(np.int64)}

    batch = load(boxes(), [ops()[0], md.seeded(retyped, sample=True), *ops()[1:]])
    assert (batch["boxes"].dtype, batch["label"].dtype) == (np.float16, np.int64)
    assert load(boxes(), ops(), target_transform=lambda labels: labels.astype(np.uint8))["label"].min() == -1
    with pytest.raises(md.ConfigError, match="a label for each box"):
        load(boxes(), ops(), target_transform=lambda labels: labels[1:])
    with pytest.raises(md.ConfigError, match="an array or a string"):
        load(boxes(), [*ops(), md.seeded(lambda sample, rng: sample | {"more": [[1], []]}, sample=True)])


def test_a_function_that_only_changes_colours_says_so_and_keeps_its_draws():
    noise = md.seeded(lambda image, rng: image ^ rng.integers(4, dtype=np.uint8))
    functions = [Image.fromarray, ImageOps.invert, ImageOps.invert, noise]
    declared = [*ops(crop_mode="pad")[:2], *map(md.color_only, functions), ops()[2]]
    batch = load(masks(), declared)
    assert_masks_fit(batch["image"], batch["label"])
    photos = md.from_samples([encode(one.image, quality=100, subsampling=0).tobytes() for one in SCENES])
    np.testing.assert_array_equal(batch["image"], load(photos, [*declared[:2], *functions, declared[-1]])["image"])
    with pytest.raises(md.ConfigError, match="sees only the image"):
        load(photos, [*ops(), np.fliplr], with_geometry=True)
    with pytest.raises(md.ConfigError, match="sees only the image"):
        rows(boxes().map(np.fliplr, "image"))
    assert rows(boxes().map(md.color_only(np.invert), "image"))
    with pytest.raises(md.ConfigError, match="changes only its colours"):
        md.color_only(vision.RandomHorizontalFlip())


@pytest.mark.parametrize("wrap", [lambda op: op, md.seeded, md.color_only])
def test_a_bare_albumentations_pipeline_is_shown_its_wrapper(wrap):
    import albumentations

    with pytest.raises(md.ConfigError, match=r"Albumentations' Compose .* seeded\(lambda"):
        load(md.from_samples([picture()]), [*ops()[:2], wrap(albumentations.Compose([albumentations.Blur()]))])


class RareFlip(Operation):
    stream = "RareFlip"

    def steps(self, size, draws):
        return [Flip(1, size[1])] if draws.uniform() < 1e-4 else []


@pytest.mark.parametrize(
    "columns", [{"bbox": [1, 2, 3, 4]}, {"gt": [[1, 2, 3, 4, 0]]}, {"gt": np.ones((2, 5))}, {"landmark": [1, 2, 3, 4]}]
)
def test_a_column_of_places_never_stays_behind_an_operation_that_moves_pixels(columns):
    dataset = md.from_samples([{"image": picture(), "label": 0.5, **columns}] * 2)
    with pytest.raises(md.ConfigError, match="would not follow"):
        load(dataset, [ops()[0], RareFlip()])
    assert columns.keys() < load(dataset, [ops()[0], *ops(is_training=True, color_jitter=0.4, hflip=0)[2:]]).keys()


class Shear(Operation):
    def steps(self, size, draws):
        return [Warp((1.5, 0.6, -20.03, -0.4, 1.3, 11.03), "nearest", (0, 0, 0))]


def test_a_warped_mask_has_the_label_under_each_centre_as_pillows_has():
    labels = np.random.default_rng(0).integers(0, 9, (40, 50), np.uint8)
    dataset = md.from_samples([picture(0, 40, 50)], [labels], label_type="mask")
    (step,) = Shear().steps(labels.shape, None)
    expected = Image.fromarray(labels).transform((50, 40), Image.AFFINE, step.inverse, Image.NEAREST, fillcolor=255)
    np.testing.assert_array_equal(load(dataset, [ops()[0], Shear()])["label"][0], expected)


@pytest.mark.parametrize(
    ("function", "ignore_label", "expected"),
    [
        (lambda mask: mask > 0, 255, [0, 1, 255]),
        (lambda mask: (mask > 0)[None].astype(np.float32), 255, [0, 1, 255]),
        (lambda mask: (mask > 0).astype(np.uint8), -100, [0, 1, -100]),
        (lambda mask: mask + 1, 255, [1, 3, 255]),
        (lambda mask: mask - 1, 0, [-1, 1, -1]),
        (lambda mask: np.where(mask == 255, -100, mask), 255, [0, 2, -100]),
    ],
)
def test_ignored_pixels_stay_ignored_after_target_transform(function, ignore_label, expected):
    dataset = md.from_samples([picture(0, 1, 2)], [np.array([[0, 2]])], label_type="mask", ignore_label=ignore_label)
    assert load(dataset, ops((1, 3), recipe="deeplab"), target_transform=function)["label"].ravel().tolist() == expected


def test_a_mosaics_partners_come_from_its_own_part_of_a_split():
    numbered = [{"image": picture(0, 32, 32), "boxes": [[0, 0, 32, 32]], "label": [number]} for number in range(30)]
    train = md.split_dataset(md.from_samples(numbered, label_type="boxes"), {"train": 0.5, "val": 0.5})["train"]
    labels = load(train, ops(is_training=True, recipe="yolo"), is_training=True)["label"]
    assert set(labels[labels >= 0].tolist()) == set(train.info.ids)

"""Stores the same scenes in every format, as every kind of target that the format can hold.

A writer takes a folder, a kind and each split's scenes by their numbers. It returns a function that opens a split.
A new format joins by its name in `TABLES` or `CONTAINERS`, and a new kind by a line in `COLUMNS` and in `expected`.
"""

import json

import numpy as np

import mindcv_data as md
from mindcv_data.columns.kinds import KINDS
from support import formats
from support.data import encode
from support.scenes import NAMES, scene, write, xml_of, yolo_text

# Scenes with objects. Those of `val` show no ant, so alone they would be numbered in another way.
TRAIN = (0, 1, 2, 4, 5, 6, 8, 9)
VAL = tuple(number for number in range(10, 90) if len(scene(number).labels) and 0 not in scene(number).labels)[:3]
STATED = {"boxes": {}, "keypoints": {"flip_pairs": []}}


def png(array):
    return encode(array, "PNG").tobytes()


def centres(one):
    """A keypoint for each object, which is no whole number, as COCO would move that."""
    return [[[(box[0] + box[2]) // 2 + 0.25, (box[1] + box[3]) // 2 + 0.25, 2.0]] for box in one.boxes.tolist()]


def polygons(one):
    return [[[left, top, right, top, right, bottom, left, bottom]] for left, top, right, bottom in one.boxes.tolist()]


def expected(kind, number):
    """What `info.target` must give."""
    one = scene(number)
    objects = {"boxes": one.boxes, "label": one.labels}
    return {
        "class": {"label": one.labels[0]},
        "mask": {"label": one.mask},
        "boxes": objects,
        "keypoints": objects | {"keypoints": centres(one)},
        "instances": objects | {"masks": [one.mask == label + 1 for label in one.labels]},
        "text": {"label": [f"scene {number}"]},
        "depth": {"label": 1000 * one.mask.astype(np.uint16)},
        "image": {"label": 255 - one.image.repeat(2, 0).repeat(2, 1)},
    }[kind]


COLUMNS = {
    "class": lambda number, one: {"label": NAMES[one.labels[0]]},
    "mask": lambda number, one: {"mask": f"masks/{number}.png"},
    "boxes": lambda number, one: {"boxes": one.boxes.tolist(), "label": [NAMES[label] for label in one.labels]},
    "keypoints": lambda number, one: COLUMNS["boxes"](number, one) | {"keypoints": centres(one)},
    "instances": lambda number, one: {"polygons": polygons(one), "label": [NAMES[label] for label in one.labels]},
    "text": lambda number, one: {"caption": f"scene {number}"},
    "depth": lambda number, one: {"depth": f"depth/{number}.png"},
    "image": lambda number, one: {"target": f"target/{number}.png"},
}


def _opener(root, kind, **fixed):
    def open_split(split, **options):
        return md.create_dataset(root=root, split=split, shuffle=False, **_stated(kind) | fixed | options)

    return open_split


def _stated(kind):
    return {} if kind == "class" else {"label_type": kind, **STATED.get(kind, {})}


def _each(splits):
    return [(split, number, scene(number)) for split, numbers in splits.items() for number in numbers]


def write_files(root, kind, splits):
    """The files that the cells of `COLUMNS` name."""
    for _, number, one in _each(splits) if is_in_files(kind) else ():
        (path,) = COLUMNS[kind](number, one).values()
        write(root / path, expected(kind, number)["label"])


def is_in_files(kind):
    return getattr(KINDS[kind], "stored_as", None) == "files"


def has_class_names(kind):
    return KINDS[kind].has_classes and not is_in_files(kind)


def _rows_in(name, masks_inside=False):
    def write_rows(root, kind, splits):
        def values(number):
            if is_in_files(kind) and masks_inside:
                return [png(np.asarray(expected(kind, number)["label"]))]
            return COLUMNS[kind](number, scene(number)).values()

        rows = {split: [(f"{n}.png", png(scene(n).image), *values(n)) for n in own] for split, own in splits.items()}
        open_split = formats.WRITERS[name](root, rows, list(COLUMNS[kind](0, scene(0))))
        if not masks_inside:
            write_files(root, kind, splits)
        return lambda split, **options: open_split(split, **_stated(kind) | options)

    return write_rows


def _lists(folder, splits, line="{}"):
    for split, numbers in splits.items():
        write(folder / f"{split}.txt", "".join(line.format(number) + "\n" for number in numbers))


def folder(root, kind, splits):
    for split, number, one in _each(splits):
        write(root / split / NAMES[one.labels[0]] / f"{number}.png", one.image)
    return _opener(root, kind)


def coco(root, kind, splits):
    for split, numbers in splits.items():
        annotations = []
        for _, number, one in _each({split: numbers}):
            write(root / f"images/{number}.png", one.image)
            for box, label, points, outline in zip(
                one.boxes, one.labels.tolist(), centres(one), polygons(one), strict=True
            ):
                own = {"category_id": 7 * label + 1, "bbox": [*box[:2], *(box[2:] - box[:2])], "keypoints": points[0]}
                annotations += [] if kind == "text" else [{"image_id": number, "segmentation": outline, **own}]
            annotations += [{"image_id": number, "caption": f"scene {number}"}] if kind == "text" else []
        used = {annotation.get("category_id") for annotation in annotations}
        categories = [{"id": 7 * label + 1, "name": name} for label, name in enumerate(NAMES) if 7 * label + 1 in used]
        images = [{"id": number, "file_name": f"{number}.png"} for number in numbers]
        content = {"images": images, "annotations": annotations, "categories": categories}
        write(root / f"annotations/{split}.json", json.dumps(content))
    return _opener(root, kind)


def voc(root, kind, splits):
    for _, number, one in _each(splits):
        write(root / f"JPEGImages/{number}.png", one.image)
        write(root / f"Annotations/{number}.xml", xml_of(one))
        write(root / f"SegmentationClass/{number}.png", one.mask)
    for task in ("Main", "Segmentation"):
        _lists(root / "ImageSets" / task, splits)
    return _opener(root, kind)


def yolo(root, kind, splits):
    for _, number, one in _each(splits):
        write(root / f"images/{number}.png", one.image)
        rows = yolo_text(one).splitlines()
        if kind == "keypoints":
            height, width = one.mask.shape
            rows = [f"{row} {x / width} {y / height} 2" for row, [(x, y, _)] in zip(rows, centres(one), strict=True)]
        if kind == "instances":
            corners = np.reshape(polygons(one), (-1, 8)) / np.tile(one.mask.shape[::-1], 4)
            rows = [" ".join(map(str, [label, *row])) for label, row in zip(one.labels, corners, strict=True)]
        write(root / f"labels/{number}.txt", "\n".join(rows))
    _lists(root / "folds", splits, "./../images/{}.png")
    keys = {"names": NAMES, **{split: f"folds/{split}.txt" for split in splits}}
    write(root / "data.yaml", json.dumps(keys | ({"kpt_shape": [1, 3]} if kind == "keypoints" else {})))
    return _opener(root, kind)


def labelme(root, kind, splits):
    for _, number, one in _each(splits):
        write(root / f"{number}.png", one.image)
        corners = one.boxes.reshape(-1, 2, 2)[:, ::-1].tolist()
        shapes = [
            {"label": NAMES[label], "points": points, "shape_type": "rectangle"}
            for label, points in zip(one.labels, corners, strict=True)
        ]
        write(root / f"{number}.json", json.dumps({"shapes": shapes}))
    _lists(root, splits)
    return _opener(root, kind)


def beside(root, kind, splits):
    for _, number, one in _each(splits):
        write(root / f"images/{number}.png", one.image)
    write_files(root, kind, splits)
    _lists(root, splits)
    return _opener(root, kind)


def captions(root, kind, splits):
    for _, number, one in _each(splits):
        write(root / f"{number}.png", one.image)
        write(root / f"{number}.txt", f"scene {number}")
    _lists(root, splits)
    return _opener(root, kind)


def items(root, kind, splits):
    for _, number, one in _each(splits):
        write(root / f"{number}.png", one.image)
    write_files(root, kind, splits)
    named = {"class_names": NAMES} if has_class_names(kind) else {}

    def open_split(split, **options):
        own = [{"image": f"{number}.png", **COLUMNS[kind](number, scene(number))} for number in splits[split]]
        return md.from_samples(own, root=root, shuffle=False, **_stated(kind) | named | options)

    return open_split


_ALL = tuple(COLUMNS)
_IN_CELLS = [kind for kind in COLUMNS if not is_in_files(kind)]
TABLES = ("csv", "jsonl", "xlsx", "parquet table", "frame")
CONTAINERS = {"parquet": _ALL, "webdataset": _IN_CELLS, "mindrecord": ["class", "text"], "mds": _IN_CELLS}
# Each format's writer and kinds.
ROOTS = {
    "folder": (folder, ["class"]),
    **{name: (_rows_in(name), _ALL) for name in TABLES},
    **{name: (_rows_in(name, masks_inside=True), kinds) for name, kinds in CONTAINERS.items()},
    "coco": (coco, ["boxes", "keypoints", "instances", "text"]),
    "voc": (voc, ["boxes", "mask"]),
    "yolo": (yolo, ["boxes", "keypoints", "instances"]),
    "labelme": (labelme, ["boxes", "instances"]),
    "masks": (beside, ["mask"]),
    "pairs": (beside, ["depth", "image"]),
    "captions": (captions, ["text"]),
    "items": (items, _ALL),
}
# These hold their images, or give each split a folder, so no two splits can name one file.
WITH_OWN_IMAGES = ("folder", *CONTAINERS)


def scene_numbers(dataset):
    """Which scene each sample shows, by its file's bytes alone."""
    by_bytes = {png(scene(number).image): number for number in (*TRAIN, *VAL)}
    source = dataset.info._selection.source
    samples = source.read(dataset.info._selection.indices().tolist())
    return [by_bytes[np.asarray(sample["image"]).tobytes()] for sample in samples]

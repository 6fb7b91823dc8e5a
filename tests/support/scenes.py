"""Images that are painted with their own targets, so that the pixels say where the targets must be."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from support.data import encode

NAMES = ["ant", "bee", "cat"]
# No blend of two of these, or of one with black or grey, is near a third.
COLOURS = np.array([(250, 0, 0), (0, 250, 0), (0, 0, 250)])
BACKGROUND = (200, 200, 0)


class Scene(NamedTuple):
    image: np.ndarray
    mask: np.ndarray  # 0 for the background, and an object's label plus 1
    boxes: np.ndarray
    labels: np.ndarray


def scene(seed):
    """Up to three rectangles of different classes that do not touch. Every fourth has none."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(90, 130, 2) + np.array([0, 41])
    image = np.full((height, width, 3), BACKGROUND, np.uint8)
    mask = np.zeros((height, width), np.uint8)
    labels = rng.permutation(3)[: (seed + 1) % 4]
    boxes = []
    for third, label in enumerate(labels):
        left = third * (width // 3) + rng.integers(2, 8)
        right = (third + 1) * (width // 3) - rng.integers(2, 8)
        top = rng.integers(0, height // 3)
        bottom = rng.integers(2 * height // 3, height + 1)
        image[top:bottom, left:right] = COLOURS[label]
        mask[top:bottom, left:right] = label + 1
        boxes.append([left, top, right, bottom])
    return Scene(image, mask, np.array(boxes, float).reshape(-1, 4), labels)


def scenes(count=8, first=0):
    return [scene(seed) for seed in range(first, first + count)]


def painted_mask(planes):
    """What the colours of a uint8 image with channels first say: a label, or -1 where they are none of ours."""
    distances = np.abs(planes.transpose(1, 2, 0)[:, :, None].astype(int) - [BACKGROUND, *COLOURS]).max(axis=3)
    return np.where(distances.min(axis=2) < 30, distances.argmin(axis=2), -1)


def items(all_scenes):
    return [{"image": one.image, "boxes": one.boxes.tolist(), "label": one.labels.tolist()} for one in all_scenes]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray | Image.Image):
        content = encode(content, "PNG").tobytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def coco_content(all_scenes, ids=(1, 13, 90), names=NAMES):
    images = []
    annotations = []
    for number, one in enumerate(all_scenes):
        height, width = one.mask.shape
        images.append({"id": 100 + number, "file_name": f"{number}.png", "height": height, "width": width})
        for (left, top, right, bottom), label in zip(one.boxes.tolist(), one.labels.tolist(), strict=True):
            box = [left, top, right - left, bottom - top]
            annotations.append({"image_id": 100 + number, "category_id": ids[label], "bbox": box, "iscrowd": 0})
    categories = [{"id": id, "name": name} for id, name in zip(ids, names, strict=True)]
    return {"images": images, "annotations": annotations[::-1], "categories": categories[::-1]}


def write_coco(root, split, all_scenes):
    write(root / f"annotations/instances_{split}2017.json", json.dumps(coco_content(all_scenes)))
    for number, one in enumerate(all_scenes):
        write(root / f"{split}2017/{number}.png", one.image)


def voc_xml(objects, size=(0, 0)):
    """Each object is a name, the four numbers as VOC writes them, and any further XML."""
    parts = [f"<size><height>{size[0]}</height><width>{size[1]}</width></size>"]
    for name, numbers, *more in objects:
        corners = "".join(
            f"<{tag}>{n}</{tag}>" for tag, n in zip(("xmin", "ymin", "xmax", "ymax"), numbers, strict=True)
        )
        parts.append(f"<object><name>{name}</name>{''.join(more)}<bndbox>{corners}</bndbox></object>")
    return f"<annotation>{''.join(parts)}</annotation>"


def xml_of(one):
    objects = [(NAMES[label], np.add(box, [1, 1, 0, 0])) for box, label in zip(one.boxes, one.labels, strict=True)]
    return voc_xml(objects, one.mask.shape)


def yolo_text(one):
    size = np.array(one.mask.shape[::-1])
    rows = [[*((box[:2] + box[2:]) / 2 / size), *((box[2:] - box[:2]) / size)] for box in one.boxes]
    return "".join(f"{label} {' '.join(map(str, row))}\n" for label, row in zip(one.labels, rows, strict=True))


def assert_objects(dataset, all_scenes):
    """In any order within an image."""
    assert dataset.info.num_samples == len(all_scenes)
    for index, one in enumerate(all_scenes):
        target = dataset.info.target(index)
        order = np.argsort(target["boxes"][:, 0])
        np.testing.assert_allclose(target["boxes"][order], one.boxes, atol=1e-3)
        assert target["label"][order].tolist() == one.labels.tolist()


def assert_masks(dataset, all_scenes):
    assert dataset.info.num_samples == len(all_scenes)
    for index, one in enumerate(all_scenes):
        np.testing.assert_array_equal(dataset.info.target(index)["label"], one.mask.astype(np.int32), strict=True)


def batches(loader):
    return list(loader.create_dict_iterator(num_epochs=1, output_numpy=True))

"""Recipes in MindYOLO's form, and what its own code makes of some drawn images with each.

    PYTHONPATH=mindyolo:tests python tests/support/yolo_recipes.py   # a checkout, as copy_paste fails in release 0.5.0

`tests/transforms/test_peers.py` holds `load_config` and the loader to that record.
"""

import json
import random
import tempfile
from pathlib import Path

import numpy as np

from support import peers
from support.scenes import write

RECORD = peers.RECORDS / "mindyolo.npz"
DRAWS = 1500
SIZE = 128


def step(name, **arguments):
    return {"func_name": name, **arguments}


def scene(*pasting, **warp):
    return [step("mosaic"), *pasting, step("resample_segments"), step("random_perspective", **warp)]


TURN = {"degrees": 25, "shear": 8, "translate": 0.2, "scale": 0.7}
FINISH = [step("label_norm"), step("label_pad"), step("image_norm"), step("image_transpose")]
MAP = step("segment_poly2mask", mask_overlap=True, mask_ratio=2)
# Whether the labels are polygons, and the steps before the finish.
RECIPES = {
    "turned boxes": (False, scene(**TURN)),
    "turned outlines": (True, scene(**TURN)),
    "one turned image": (True, [step("letterbox"), *scene(**TURN)[1:]]),
    "copy-paste": (True, scene(step("copy_paste", prob=0.8))),
    "sorted copy-paste": (True, scene(step("copy_paste", prob=0.6, sorted=True), **TURN)),
    "blend": (False, [*scene(), step("mixup", prob=0.5, alpha=2, beta=2, pre_transform=scene())]),
    "some mosaics": (False, [step("mosaic", prob=0.5, post_transform=scene(**TURN)[1:]), step("letterbox")]),
    "colours": (False, [step("letterbox"), step("hsv_augment", hgain=0.1, sgain=0.7, vgain=0.4)]),
    "map": (True, [*scene(), MAP]),
}


def write_set(root, has_polygons, copies=1):
    """An outline is a kite in its box."""
    for number, (image, boxes) in enumerate(peers.training_samples()):
        first, second = np.split(boxes / (image.shape[1::-1] * 2), 2, axis=1)
        rows = np.hstack([(first + second) / 2, second - first])
        if has_polygons:
            corners = [first + (second - first) * place for place in ((0.3, 0), (1, 0.3), (0.7, 1), (0, 0.7))]
            rows = np.hstack(corners)
        write(root / f"images/{number:03}.png", image)
        write(root / f"labels/{number:03}.txt", "".join(f"0 {' '.join(map(str, row))}\n" for row in rows))
    names = sorted(path.name for path in root.glob("images/*"))
    return write(root / "train.txt", "".join(f"./images/{name}\n" for name in names * copies))


def write_recipe(root, name):
    has_polygons, steps = RECIPES[name]
    listed = write_set(root, has_polygons, DRAWS // len(peers.training_samples()))
    data = {"train_set": str(listed), "nc": 1, "names": ["thing"], "train_transforms": [*steps, *FINISH]}
    return write(root / "recipe.yaml", json.dumps({"img_size": SIZE, "per_batch_size": 50, "data": data}))


def measure(planes, boxes, masks=None):
    """The objects and their size, the share of grey, the colours, how far the ramps are turned, and the map's cover."""
    red, green, blue = 255 * planes
    sides = boxes[:, 2:] if len(boxes) else np.zeros((1, 2))
    is_grey = (np.abs(255 * planes - 114) < 1).all(axis=0)
    turn = np.quantile(np.abs(red[12:] - red[:-12]), 0.6)  # a mean would count the seams, which are sharper here
    covered = 0 if masks is None else (masks > 0).mean()
    return [len(boxes), np.sqrt(sides.prod(axis=1)).mean(), is_grey.mean(), green.mean(), blue.mean(), turn, covered]


def theirs(name):
    from mindyolo.data import COCODataset

    has_polygons, steps = RECIPES[name]
    with tempfile.TemporaryDirectory() as folder:
        listed = write_set(Path(folder), has_polygons)
        dataset = COCODataset(str(listed), SIZE, [*steps, *FINISH], augment=True, return_segments=MAP in steps)
        for number in range(3 * DRAWS):
            sample = dataset[number % len(dataset)]
            boxes = sample["bboxes"][sample["cls"][:, 0] >= 0]
            yield measure(sample["img"], boxes, sample["segments"] if MAP in steps else None)


if __name__ == "__main__":
    random.seed(0)
    np.random.seed(0)
    np.savez_compressed(RECORD, **{name: peers.summary(list(theirs(name))).astype(np.float32) for name in RECIPES})

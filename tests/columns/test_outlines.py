"""Outlines against pycocotools, and against pixels that were moved and cut by other means."""

import contextlib
import io
import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mindcv_data as md
from mindcv_data.columns.outline_drawing import Spans
from mindcv_data.columns.outlines import Outlines, bitmap_edges, polygon_edges
from mindcv_data.images.run_lengths import bitmap_of, run_lengths
from mindcv_data.steps.base import affine
from support.scenes import write

SIZE = (240, 320)


def blob(rng, size=SIZE, least=4, most=110):
    """A polygon with dents, like those that people draw."""
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(8, 40)))
    reach = np.exp(rng.uniform(np.log(least), np.log(most))) * rng.uniform(0.7, 1, (len(angles), 1))
    points = rng.uniform(0.2, 0.8, 2) * size[::-1] + reach * np.column_stack([np.cos(angles), np.sin(angles)])
    return points.clip(0, size[::-1]).round(2)


def drawn(outlines, size):
    return Spans.of(outlines, size).planes(outlines.count)


def speckles(rng):
    return rng.random(rng.integers(1, 30, 2)) < rng.random()


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """Objects of one polygon or of two that overlap, and codes of both forms."""
    root = tmp_path_factory.mktemp("coco")
    rng = np.random.default_rng(0)
    annotations = []
    for number in range(200):
        polygons = [blob(rng, least=12).ravel().tolist() for _ in range(1 + (number % 5 == 0))]
        code = coco_masks.merge(coco_masks.frPyObjects(polygons, *SIZE))
        forms = {3: code | {"counts": code["counts"].decode()}}
        forms[4] = code | {"counts": run_lengths(coco_masks.decode(code) > 0)}
        facts = {"area": float(coco_masks.area(code)), "bbox": coco_masks.toBbox(code).tolist(), "iscrowd": 0}
        outline = forms.get(number % 10, polygons)
        annotations.append(
            {"id": number + 1, "image_id": number // 8, "category_id": 5, "segmentation": outline} | facts
        )
    images = [{"id": number, "file_name": f"{number}.png", "height": SIZE[0], "width": SIZE[1]} for number in range(25)]
    for image in images:
        write(root / "train2017" / image["file_name"], np.zeros(SIZE, np.uint8))
    content = {"info": {}, "images": images, "annotations": annotations, "categories": [{"id": 5, "name": "blob"}]}
    with contextlib.redirect_stdout(io.StringIO()):
        return root, COCO(write(root / "annotations/instances_train2017.json", json.dumps(content)))


def test_masks_agree_with_pycocotools_at_the_files_own_size(coco):
    root, truth = coco
    dataset = md.create_dataset(root=root, label_type="instances", shuffle=False)
    loader = md.create_loader(dataset, 1, transform=md.create_transforms(crop_mode="none"))
    results = []
    ious = []
    for image_id, (_, _, _, masks) in zip(
        dataset.info.ids, loader.create_tuple_iterator(output_numpy=True), strict=False
    ):
        for mask, annotation in zip(masks[0], truth.imgToAnns[image_id], strict=True):
            theirs = truth.annToMask(annotation)
            if isinstance(annotation["segmentation"], dict):
                np.testing.assert_array_equal(mask, theirs)
            elif min(annotation["bbox"][2:]) >= 32:
                ious.append((mask & theirs).sum() / (mask | theirs).sum())
            code = coco_masks.encode(np.asfortranarray(mask))
            results.append({"image_id": image_id, "category_id": 5, "segmentation": code, "score": 1})
    scoring = COCOeval(truth, truth.loadRes(results), "segm")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert len(ious) > 80
    assert np.mean(ious) > 0.99
    assert scoring.stats[0] > 0.99


@pytest.mark.parametrize("seed", range(40))
def test_a_bitmap_survives_its_code_its_edges_and_its_polygons(seed):
    bitmap = speckles(np.random.default_rng(seed))
    compressed = coco_masks.encode(np.asfortranarray(bitmap, np.uint8))["counts"]
    for code in (compressed, run_lengths(bitmap)):
        np.testing.assert_array_equal(bitmap_of(code, *bitmap.shape), bitmap)
    outlines = Outlines.of_parts([bitmap_edges(bitmap)], [0], 1)
    np.testing.assert_array_equal(drawn(outlines, bitmap.shape)[0], bitmap)
    rings = np.concatenate([np.empty((0, 2, 2)), *map(polygon_edges, outlines.polygons()[0])])
    np.testing.assert_array_equal(drawn(Outlines.of_parts([rings], [0], 1), bitmap.shape)[0], bitmap)


@pytest.mark.parametrize("seed", range(40))
def test_what_is_cut_off_does_not_come_back_and_the_box_is_round_the_rest(seed):
    rng = np.random.default_rng(seed)
    tangle = rng.uniform(-30, 90, (9, 2))
    parts = [polygon_edges(blob(rng, (60, 60), 20, 60)), polygon_edges(tangle), bitmap_edges(speckles(rng))]
    whole = Outlines.of_parts(parts, [0, 1, 2], 3).moved(affine(1, -9, 1, -7))
    zoom = 8
    padding = affine(zoom, 5 * zoom, zoom, 5 * zoom)
    cut = whole.cut_to((20, 30))
    expected = drawn(whole.moved(affine(zoom, 0, zoom, 0)), (20 * zoom, 30 * zoom))
    padded = np.pad(expected, [(0, 0), (5 * zoom,) * 2, (5 * zoom,) * 2])
    np.testing.assert_array_equal(drawn(cut.moved(padding), padded.shape[1:]), padded)
    rows, columns = np.nonzero(expected[2])
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else [0] * 4
    assert (zoom * cut.extents()[2]).tolist() == box


def test_a_box_does_not_reach_over_the_gap_between_two_legs():
    """The lower border cuts both legs, and the right one then cuts between them."""
    arch = np.array([[2, 2], [40, 2], [40, 30], [35, 30], [35, 5], [8, 5], [8, 30], [2, 30]], float)
    for first in range(len(arch)):
        legs = Outlines.of_parts([polygon_edges(np.roll(arch, first, axis=0))], [0], 1).moved(affine(1, 0, 1, -10))
        assert legs.cut_to((15, 50)).cut_to((15, 20)).extents().tolist() == [[2, 0, 8, 15]]


@pytest.mark.parametrize("code", [b"", b"o", b"1\xff", b"oooooooooo1", b"11", [3, -1, 4], [2**62] * 4 + [6]])
def test_a_damaged_code_is_refused(code):
    with pytest.raises(ValueError, match="run-length code"):
        bitmap_of(code, 2, 3)

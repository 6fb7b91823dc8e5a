"""Each recipe against what its peer's own code gave for the same images. `support/peers.py` made the records."""

from itertools import repeat

import numpy as np
import pytest

import mindcv_data as md
from support import peers, yolo_recipes
from support.data import rows

RECIPES = ["deeplab", "ssd", "yolo", "clip"]
WITHOUT_COLOUR = {"ssd": {"color_jitter": 0}, "yolo": {"hsv_gains": 0}}


def record(recipe, part):
    with np.load(peers.RECORDS / f"{recipe}.npz") as arrays:
        return arrays[part]


def evaluated(recipe, image):
    transform = md.create_transforms("", peers.EVALUATION_SIZE, recipe=recipe, dtype="uint8")
    ((images,),) = rows(md.create_loader(md.from_samples([image]), 1, transform=transform))
    return images[0].transpose(1, 2, 0).astype(int)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("number", range(4), ids=["small", "small and tall", "large", "large and tall"])
def test_evaluation_gives_the_peers_pixels(recipe, number):
    image = peers.evaluation_images()[number]
    ours = evaluated(recipe, image)
    theirs = record(recipe, "evaluation")[number]
    if (recipe, number) == ("deeplab", 1):  # MindCV rounds a width of 37.6 down, and we to the nearest
        assert [(image != image[0, -1]).any(axis=(0, 2)).sum() for image in (ours, theirs)] == [38, 37]
    else:
        assert np.abs(ours - theirs).max() <= 1


def measurements(recipe):
    samples = peers.training_samples()
    items = [{"image": image, "boxes": boxes} for image, boxes in samples] * (peers.DRAWS // len(samples))
    options = WITHOUT_COLOUR.get(recipe, {})
    transform = md.create_transforms("", peers.TRAINING_SIZE, True, recipe=recipe, dtype="uint8", **options)
    loader = md.create_loader(md.from_samples(items, label_type="boxes"), 100, is_training=True, transform=transform)
    for images, _, labels in loader.create_tuple_iterator(num_epochs=1, output_numpy=True):
        kept = (labels >= 0).sum(axis=1) * (recipe in ("ssd", "yolo"))  # the other peers have no boxes
        yield from map(peers.measure, images.transpose(0, 2, 3, 1), kept)


@pytest.mark.parametrize("recipe", RECIPES)
def test_training_has_the_peers_distributions_of_area_zoom_padding_and_boxes(recipe):
    theirs = record(recipe, "training")
    gaps = np.abs(peers.summary(list(measurements(recipe))) - theirs).mean(axis=0)  # the earth mover's distance
    assert (gaps <= 0.01 + 0.02 * theirs.mean(axis=0)).all()


@pytest.mark.parametrize("name", yolo_recipes.RECIPES)
def test_each_of_mindyolos_steps_has_its_distributions(tmp_path, name):
    loader = md.create_loaders(md.load_config(yolo_recipes.write_recipe(tmp_path, name), data_dir=tmp_path)).train
    measured = []
    for images, boxes, labels, *masks in loader.create_tuple_iterator(num_epochs=1, output_numpy=True):
        measured += map(yolo_recipes.measure, images, map(np.compress, labels >= 0, boxes, repeat(0)), *masks)
    theirs = record("mindyolo", name)
    gaps = np.abs(peers.summary(measured) - theirs).mean(axis=0)
    allowed = 0.01 + 0.03 * theirs.mean(axis=0)
    allowed[-2] += 0.25  # of a grey level
    allowed[-1] += 0.015  # MindYOLO's masks have the pixels on their borders too, which pycocotools' have not
    assert (gaps <= allowed).all()

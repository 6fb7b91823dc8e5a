"""MindYOLO's files. `tests/transforms/test_peers.py` compares what their steps do."""

import json

import numpy as np
import pytest
import yaml

import mindcv_data as md
from mindcv_data.tools.cli import main
from support.roots import polygons
from support.scenes import NAMES, batches, coco_content, scenes, write, yolo_text
from support.yolo_recipes import FINISH, MAP, scene, step

FIRST = [*scene(step("copy_paste", prob=0.3), scale=0.9), step("albumentations"), step("fliplr", prob=0.5), *FINISH]
LAST = [step("letterbox", scaleup=True), step("fliplr", prob=0.5), *FINISH]
EVALUATION = [step("letterbox", only_image=True), *FINISH[2:]]


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Writes a model's file, which inherits its data and its steps. Paths start at the working folder."""
    monkeypatch.chdir(tmp_path)
    data = {"train_set": "./set/train.txt", "val_set": "./set/val.txt", "nc": 3, "names": NAMES, "train_transforms": []}
    write(tmp_path / "configs/data.yaml", yaml.dump({"data": data, "img_size": 320}))

    def write_recipe(first=FIRST, last=LAST, **own):
        stages = {"stage_epochs": [90, 10], "trans_list": [first, last]}
        steps = {"data": {"train_transforms": stages, "test_transforms": EVALUATION}, "img_size": 64, "epochs": 100}
        write(tmp_path / "configs/v8/hyp.yaml", yaml.dump(steps))
        values = {"__BASE__": ["../data.yaml", "./hyp.yaml"], "per_batch_size": 4, "network": {"depth": 2}} | own
        return write(tmp_path / "configs/v8/model.yaml", yaml.dump(values))

    return write_recipe


def write_split(root, split, has_polygons):
    for number, one in enumerate(scenes(8)):
        write(root / f"set/images/{split}/{number}.png", one.image)
        corners = np.reshape(polygons(one), (-1, 8)) / np.tile(one.mask.shape[::-1], 4)
        rows = "".join(f"{label} {' '.join(map(str, row))}\n" for label, row in zip(one.labels, corners, strict=True))
        if has_polygons is not None:
            write(root / f"set/labels/{split}/{number}.txt", rows if has_polygons else yolo_text(one))
    write(root / f"set/{split}.txt", "".join(f"./images/{split}/{number}.png\n" for number in range(8)))


def test_its_keys_become_ours_and_the_others_stay(recipe):
    config = md.load_config(recipe())
    assert (config.image_resize, config.batch_size, config.num_classes, config.network) == (64, 4, 3, {"depth": 2})
    assert (config.scale, config.copy_paste, config.aug_filter_prob, config.pad_boxes) == ([0.1, 1.9], 0.3, 0.01, 160)
    assert config.aug_stages == {
        90: {
            "mosaic_prob": 0,
            "warp_mosaic_only": True,
            "scale": [1, 1],
            "shift": 0,
            "copy_paste": 0,
            "filter_prob": 0,
        },
    }
    changed = md.load_config(recipe(), epochs="30", img_size=96, hflip=0)
    assert (list(changed.aug_stages), changed.image_resize, changed.hflip) == ([20], 96, 0)
    assert list(md.load_config(recipe(), epochs=3).aug_stages) == [1]


@pytest.mark.parametrize("val", [True, False, None], ids=["polygons", "boxes", "only COCO's file"])
@pytest.mark.parametrize("has_polygons", [True, False])
def test_detection_takes_polygons_or_boxes(tmp_path, recipe, has_polygons, val):
    write_split(tmp_path, "train", has_polygons)
    write_split(tmp_path, "val", val)
    write(tmp_path / "set/annotations/instances_val2017.json", json.dumps(coco_content(scenes(8))))
    config = md.load_config(recipe())
    assert (config.label_type, config.copy_paste) == (("instances", 0.3) if has_polygons else ("boxes", 0))
    loaders = md.create_loaders(config)
    assert loaders.train.output_shapes() == [[4, 3, 64, 64], [4, 160, 4], [4, 160]]
    batch = batches(loaders.val)[0]
    assert list(batch) == ["image", "boxes", "label", "to_source", "source_size"]
    assert [sorted(row[row >= 0]) for row in batch["label"]] == [sorted(one.labels) for one in scenes(4)]
    assert loaders.val.info.class_names == NAMES


def test_segmentation_has_a_map(tmp_path, recipe):
    for split in ("train", "val"):
        write_split(tmp_path, split, True)
    loaders = md.create_loaders(recipe(*([*steps[:-4], MAP, *FINISH] for steps in (FIRST, LAST))))
    assert loaders.train.output_shapes()[-1] == [4, 32, 32]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([*scene(), step("pastein", prob=0.1)], "the step pastein, which this loader does not have"),
        ([step("mosaic", mosaic9_prob=0.2), *scene()[1:]], "mosaic has mosaic9_prob: 0.2"),
        ([*scene(), step("fliplt")], "Did you mean 'fliplr'"),
        (scene(degree=10), "random_perspective has no argument 'degree'"),
        (scene(perspective=0.001), "perspective: 0.001"),
        ([*scene(), step("hsv_augment", prob=0.5)], "hsv_augment has prob: 0.5"),
        ([*scene(), step("mixup", alpha=8)], "mixup lacks its beta"),
        ([*scene(), step("mixup", alpha=8, beta=8, pre_transform=scene(scale=0.1))], "mixup blends with other steps"),
        ([step("fliplr"), *scene()], "fliplr before mosaic"),
        ([*scene(), step("random_perspective")], "random_perspective twice"),
        ([step("mosaic")], "must begin with a mosaic and then one random_perspective"),
        ([*scene(), MAP], "the stages differ in"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(recipe, steps, message):
    with pytest.raises(md.ConfigError, match=f"model.yaml: .*{message}"):
        md.load_config(recipe([*steps, *FINISH]))


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"rect": True}, "rect is on"),
        ({"__BASE__": ["model.yaml"]}, "inherits from itself"),
        ({"__BASE__": ["gone.yaml"]}, "gone.yaml: cannot read the file"),
    ],
)
def test_wrong_files_are_named(recipe, own, message):
    with pytest.raises(md.ConfigError, match=message):
        md.load_config(recipe(**own))


def test_a_count_of_classes_beside_inherited_names_stops(recipe):
    with pytest.raises(md.ConfigError, match="nc is 2, and names has 3"):
        md.load_config(recipe(data={"nc": 2}))


def test_a_recipe_for_segmentation_can_load_boxes(tmp_path, recipe):
    for split in ("train", "val"):
        write_split(tmp_path, split, has_polygons=False)
    steps = [*scene(), MAP, *FINISH]
    loader = md.create_loaders(md.load_config(recipe(steps, steps), label_type="boxes")).train
    assert loader.get_col_names() == ["image", "boxes", "label"]


def test_the_command_line_takes_its_flags_and_only_for_its_files(tmp_path, recipe, capsys):
    for split in ("train", "val"):
        write_split(tmp_path, split, has_polygons=False)
    assert main(["info", str(recipe()), "epochs=30", "per_batch_size=2"]) == 0
    assert "4 steps an epoch at 2 x 1" in capsys.readouterr().out
    assert main(["info", str(write(tmp_path / "ours.yaml", "data_dir: set")), "epochs=30"]) == 1
    assert "'epochs' is no data key" in capsys.readouterr().err


def test_with_the_recipe_an_options_python_name_is_not_passed_over():
    with pytest.raises(md.ConfigError, match="Did you mean 'aug_degrees'"):
        md.create_loaders({"recipe": "yolo", "degrees": 10})

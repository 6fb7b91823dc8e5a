"""All that classes have: ranks, resume, folds, joining, packing, streaming, YAML and the commands."""

import io
import itertools
import json
import pickle

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.tools.cli import main
from support.data import FIXTURES, PROJECT, assert_same, encode, rows
from support.scenes import NAMES, batches, items, scenes, write, write_coco, yolo_text

SCENES = scenes(12)
KINDS = ["mask", "boxes", "keypoints", "text"]


def dataset_of(kind, all_scenes=SCENES, **options):
    samples = items(all_scenes)
    for number, (item, one) in enumerate(zip(samples, all_scenes, strict=True)):
        item |= {"mask": one.mask, "keypoints": one.boxes.reshape(-1, 2, 2), "caption": [f"n{number}", "猫"]}
        item["image"] = encode(one.image).tobytes()
    if kind == "keypoints":
        options["keypoint_names"] = ["L_ear", "R_ear"]
    if kind in ("boxes", "keypoints"):
        options.setdefault("class_names", NAMES)
    return md.from_samples(samples, label_type=kind, columns=[], **options)


def training(dataset, batch_size, kind="boxes", **options):
    recipe = {"recipe": "clip"} if kind == "text" else {"recipe": "yolo", "mosaic_off_epoch": 2}
    transform = md.create_transforms("", 48, True, **recipe)
    return md.create_loader(dataset, batch_size, is_training=True, transform=transform, **options)


def samples_in(steps):
    """Whichever rank had them."""
    found = [
        tuple(np.asarray(column[row]).tobytes().rstrip(b"\0") for column in batch)
        for batch in steps
        for row in range(len(batch[0]))
    ]
    return sorted(found)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_resumes_on_other_ranks_with_the_same_samples(kind):
    whole = training(dataset_of(kind), 4, kind)
    expected = [batch for _ in range(3) for batch in rows(whole)]
    first = training(dataset_of(kind), 4, kind, num_parallel_workers=1, in_memory="decoded")
    assert_same([next(first.create_tuple_iterator(output_numpy=True))], expected[:1])
    steps = []
    for rank in range(2):
        loader = training(dataset_of(kind, num_shards=2, shard_id=rank), 2, kind)
        loader.load_state_dict(first.state_dict())
        steps.append([batch for _ in range(3) for batch in rows(loader)])
    assert list(map(samples_in, zip(*steps, strict=True))) == [samples_in([batch]) for batch in expected[1:]]


def test_the_mosaic_ends_at_its_epoch_and_shapes_stay_for_the_engine():
    loader = training(dataset_of("boxes"), 12)
    assert loader.output_shapes() == [[12, 3, 48, 48], [12, 12, 4], [12, 12]]
    through_engine = rows(pickle.loads(pickle.dumps(loader)).repeat(3))
    direct = [batch for _ in range(3) for batch in rows(loader)]
    assert_same(through_engine, direct)
    assert [(labels >= 0).sum(axis=1).max() > 3 for _, _, labels in direct] == [True, True, False]
    assert direct[2][1].shape == (12, 12, 4)


def test_a_state_is_refused_once_the_annotations_change():
    many = scenes(60)  # of which the second is not among the few that are read
    state = training(dataset_of("boxes", many), 4).state_dict()
    moved = [many[0], many[1]._replace(boxes=many[1].boxes + 1), *many[2:]]
    with pytest.raises(md.ConfigError, match="data"):
        training(dataset_of("boxes", moved), 4).load_state_dict(state)


def test_evaluation_counts_each_image_once():
    seen = []
    for rank in range(5):
        loader = md.create_loader(dataset_of("mask", num_shards=5, shard_id=rank), 2, pad_eval=True, with_index=True)
        seen += [index for batch in batches(loader) for index in batch["index"][batch["valid"]]]
    assert sorted(seen) == list(range(12))


def test_a_mosaic_replaces_the_one_file_that_is_broken():
    samples = items(scenes(40))
    samples[5]["image"] = encode(samples[5]["image"]).tobytes()[:-200]
    dataset = md.from_samples(samples, label_type="boxes")
    with pytest.raises(md.CorruptDataError, match="item 5"):
        rows(training(dataset, 8))
    with pytest.warns(md.DataWarning, match="item 5") as warned:
        first = rows(training(dataset, 8, on_error="replace"))
    assert len(warned) == 1
    with pytest.warns(md.DataWarning):
        assert_same(first, rows(training(dataset, 8, on_error="replace", num_parallel_workers=1)))


def test_folds_subsets_weights_and_sums_keep_each_images_targets():
    dataset = dataset_of("boxes", ids=list(range(12)))
    parts = md.split_dataset(dataset, folds=3, fold=1)
    for part in (*parts.values(), md.subset_dataset(dataset, [7, 2], weights="balanced")):
        for index, number in enumerate(part.info.ids):
            np.testing.assert_array_equal(part.info.target(index)["boxes"], SCENES[number].boxes)
    other = dataset_of("boxes", class_names=["cat", "dog", "ant"])
    joined = md.concat_datasets([dataset, other])
    assert joined.info.class_names == ["ant", "bee", "cat", "dog"]
    assert joined.info.target(14)["label"].tolist() == [[2, 3, 0][label] for label in SCENES[2].labels]
    assert len(rows(training(joined, 24))) == 1
    masks = [dataset_of("mask", class_names=list(names)) for names in ("abcd", "dcba")]
    np.testing.assert_array_equal(md.concat_datasets(masks).info.target(14)["label"], 3 - SCENES[2].mask)
    with pytest.raises(md.ConfigError, match="ignore_label"):
        md.concat_datasets([dataset_of("mask"), dataset_of("mask", ignore_label=9)])


def assert_same_targets(packed, dataset):
    for index, number in enumerate(packed.info.ids):
        np.testing.assert_equal(packed.info.target(index), dataset.info.target(number))


@pytest.mark.parametrize("kind", KINDS)
def test_packed_shards_stream_the_same_targets(kind, tmp_path, serve):
    dataset = dataset_of(kind, **({"ignore_label": -1} if kind == "mask" else {}))
    md.pack_dataset(dataset, tmp_path / "packed/train", shard_size=8000, compression="gz")
    local = md.create_dataset("", tmp_path / "packed")
    remote = md.create_dataset("", serve(tmp_path / "packed").url, label_type=kind)
    assert_same_targets(local, dataset)
    assert (local.info.class_names, local.num_classes()) == (dataset.info.class_names, dataset.num_classes())
    assert_same(rows(training(remote, 4, kind)), rows(training(local, 4, kind)))
    assert md.create_dataset("", tmp_path / "packed", labels=False).get_col_names() == ["image"]


def mapped_back(dataset):
    """Each sample's number, its loaded targets, and the matrix to its original file."""
    transform = md.create_transforms("", 64, recipe="deeplab")
    for batch in batches(md.create_loader(dataset, 1, transform=transform, with_geometry=True, with_index=True)):
        yield dataset.info.ids[batch["index"][0]], {name: values[0] for name, values in batch.items()}


def assert_leads_to_the_originals(packed, kind):
    for number, row in mapped_back(packed):
        one = SCENES[number]
        assert tuple(row["source_size"]) == one.mask.shape
        if kind == "mask":
            assert (md.mask_to_source(row["label"], row["to_source"], row["source_size"]) != one.mask).mean() < 0.12
        else:
            corners = (
                row["boxes"][row["label"] >= 0].reshape(-1, 2) @ row["to_source"][:, :2].T + row["to_source"][:, 2]
            )
            np.testing.assert_allclose(corners.reshape(-1, 4), one.boxes, atol=1e-3)
    for index, number in enumerate(packed.info.ids):
        assert tuple(packed.info.sizes[index]) == SCENES[number].mask.shape
        for name, values in dataset_of(kind).info.target(number).items():
            np.testing.assert_allclose(packed.info.target(index)[name], values, atol=1e-4)


@pytest.mark.parametrize("kind", ["mask", "keypoints"])
@pytest.mark.parametrize("sides", [[45], [110], [110, 45], [45, None]], ids=str)
def test_shards_that_were_shrunk_lead_back_to_the_original_files(kind, sides, tmp_path):
    packed = dataset_of(kind)
    for number, side in enumerate(sides):
        md.pack_dataset(packed, tmp_path / f"{number}/train", short_side=side, compression="gz")
        packed = md.create_dataset("", tmp_path / str(number))
    assert max(min(Image.open(io.BytesIO(row[0].tobytes())).size) for row in rows(packed)) == min(filter(None, sides))
    assert_leads_to_the_originals(packed, kind)
    assert_leads_to_the_originals(md.concat_datasets([dataset_of(kind), packed]), kind)


def test_an_original_mask_is_renumbered_as_the_shrunk_one_is(tmp_path):
    md.pack_dataset(dataset_of("mask", class_names=list("abcd")), tmp_path / "train", short_side=45)
    renumbered = md.create_dataset("", tmp_path, class_map=list("dcba"))
    joined = md.concat_datasets([dataset_of("mask", class_names=list("dcba")), md.create_dataset("", tmp_path)])
    for info in (renumbered.info, joined.info):
        np.testing.assert_array_equal(info.target(-1)["label"], 3 - SCENES[info.ids[-1]].mask)


@pytest.mark.parametrize("kind", ["mask", "keypoints"])
def test_shards_of_version_4_keep_opening(kind):
    assert_leads_to_the_originals(md.create_dataset("", FIXTURES / "shards_v4" / kind, ""), kind)


@pytest.mark.parametrize("kind", KINDS)
def test_shards_of_version_3_keep_opening(kind):
    packed = md.create_dataset("", FIXTURES / "shards_v3" / kind, "")
    assert packed.info.num_samples == 3
    assert_same_targets(packed, dataset_of(kind))
    assert len(rows(training(packed, 3, kind))) == 1


def test_shards_that_may_have_been_shrunk_give_no_geometry_even_if_packed_again(tmp_path):
    earlier = md.create_dataset("", FIXTURES / "shards_v3/boxes", "")
    md.pack_dataset(earlier, tmp_path / "train")
    for dataset in (earlier, md.create_dataset("", tmp_path), dataset_of("boxes") + earlier):
        with pytest.raises(md.ConfigError, match="does not say whether short_side has shrunk"):
            md.create_loader(dataset, 1, with_geometry=True)


def test_shards_of_version_3_keep_opening_with_their_marks():
    folder = FIXTURES / "shards_v3/marks"
    assert b"MRK1" in (folder / "shard.00000.mds").read_bytes()
    ((file, label),) = rows(md.create_dataset("", folder, ""))
    assert label == 4
    ((images, _),) = rows(md.create_loader(md.create_dataset("", folder, ""), 1, transform=[md.create_transforms()[0]]))
    np.testing.assert_array_equal(images[0], Image.open(io.BytesIO(file.tobytes())))


@pytest.mark.parametrize(
    ("name", "columns"),
    [("voc_deeplab", 2), ("coco_ssd", 3), ("coco_yolo", 3), ("cc3m_clip", 2)],
)
def test_each_recipes_config_runs(name, columns, tmp_path):
    config = md.load_config(PROJECT / f"configs/{name}.yaml", data_dir=tmp_path / "set", batch_size=2)
    for split, (number, one) in itertools.product(("train", "val"), enumerate(SCENES[:3])):
        if config.label_type == "boxes":
            write_coco(tmp_path / "set", split, SCENES[:3])
        elif config.label_type == "mask":
            write(tmp_path / f"set/images/{split}/{number}.png", one.image)
            write(tmp_path / f"set/masks/{split}/{number}.png", one.mask)
        else:
            write(tmp_path / f"set/{split}/{number}.png", one.image)
            write(tmp_path / f"set/{split}/{number}.txt", "a caption")
    loaders = md.create_loaders(config)
    options = {key: config[key] for key in ("recipe", "channel_order", "mosaic_off_epoch")}
    for split, loader in (("train", loaders.train), ("val", loaders.val)):
        is_training = split == "train"
        transform = md.create_transforms("", config.image_resize, is_training, **options)
        dataset = md.create_dataset("", tmp_path / "set", split, is_training, seed=42, label_type=config.label_type)
        by_hand = md.create_loader(
            dataset, 2, is_training, is_training, transform=transform, box_format=config.box_format
        )
        assert_same(rows(loader), rows(by_hand))
        assert len(loader.get_col_names()) == columns
    assert md.create_loaders(dict(config)).train.output_shapes() == loaders.train.output_shapes()


def test_the_commands_know_annotations(tmp_path, capsys):
    root = tmp_path / "set"
    for number, one in enumerate(SCENES[:4]):
        write(root / f"images/train/{number}.png", one.image)
        write(root / f"labels/train/{number}.txt", yolo_text(one) + "0 0.5 0.5 0 0\n" * (number == 1))
    write(root / "labels/train/orphan.txt", "")

    def run(command, *arguments, data=root):
        code = main([command, str(data), "recipe=yolo", "image_resize=128", "batch_size=2", "--json", *arguments])
        printed = capsys.readouterr()
        assert not printed.err
        return code, json.loads(printed.out)

    assert run("info")[1]["splits"]["train"]["label_type"] == "boxes"
    code, report = run("verify")
    assert code == 0
    assert sorted(skipped["count"] for skipped in report["splits"]["train"]["skipped"].values()) == [1, 1]
    assert run("bench", "--seconds", "0.1")[1]["images_per_second"] > 0
    assert (
        run("stats")[0]
        == run("pack", "--out", str(tmp_path / "packed"))[0]
        == run("verify", data=tmp_path / "packed")[0]
        == 0
    )
    run("preview", "--out", "boxes.png", "--count", "4", "hsv_gains=0")
    colours = {colour for _, colour in Image.open("boxes.png").getcolors(2**20)}
    assert (255, 25, 25) in colours  # the first class's frame
    write(root / "labels/train/0.txt", "0 1.008 0.5 0.004 0.2")
    code, report = run("verify")
    assert code == 1 and "0.txt has a box" in report["splits"]["train"]["unreadable"][0]["reason"]

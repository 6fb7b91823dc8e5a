"""Every layout gives the same targets, and each of its usual mistakes stops with the file's name."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

import mindcv_data as md
from mindcv_data.formats import coco_file
from support.data import encode, shared, write_folder
from support.scenes import (
    NAMES,
    assert_masks,
    assert_objects,
    coco_content,
    scenes,
    voc_xml,
    write,
    write_coco,
    xml_of,
    yolo_text,
)

# The first class is missing from val, which must not move the others.
SPLITS = {"train": scenes(6), "val": [one for one in scenes(30, 10) if 0 not in one.labels][:4]}
BLANK = np.zeros((10, 20, 3), np.uint8)


def write_roboflow_coco(root, split, all_scenes):
    content = coco_content(all_scenes)
    if split == "val":
        content["categories"].pop()
    write(root / split.replace("val", "valid") / "_annotations.coco.json", json.dumps(content))
    for number, one in enumerate(all_scenes):
        write(root / split.replace("val", "valid") / f"{number}.png", one.image)


def write_voc(root, split, all_scenes):
    root = root / "VOCdevkit/VOC2007"
    for task in ("Main", "Segmentation"):
        write(root / f"ImageSets/{task}/{split}.txt", "".join(f"{split}.{n}\r\n" for n in range(len(all_scenes))))
    for number, one in enumerate(all_scenes):
        write(root / f"JPEGImages/{split}.{number}.png", one.image)
        write(root / f"Annotations/{split}.{number}.xml", xml_of(one))
        mask = Image.fromarray(one.mask).convert("P")
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        write(root / f"SegmentationClass/{split}.{number}.png", mask)


def by_name(image, target, content, **files):
    def write_split(root, split, all_scenes):
        for name, text in files.items():
            write(root / name.replace("_", "."), text)
        for number, one in enumerate(all_scenes):
            write(root / image.format(split, number), one.image)
            if len(one.labels) or content is not yolo_text or number % 2:
                write(root / target.format(split, number), content(one))

    return write_split


def mask_of(one):
    return one.mask


BOX_LAYOUTS = {
    "coco": write_coco,
    "roboflow coco": write_roboflow_coco,
    "voc": write_voc,
    "xml beside": by_name("{}/{}.png", "{}/{}.xml", xml_of),
    "yolo": by_name("images/{}/{}.png", "labels/{}/{}.txt", yolo_text, data_yaml="names: {0: ant, 1: bee, 2: cat}"),
    "roboflow yolo": by_name(
        "{}/images/{}.png", "{}/labels/{}.txt", yolo_text, data_yaml="val: ../valid/images\nnames: [ant, bee, cat]"
    ),
    "yolo by key": by_name(
        "images/set_{0[0]}/{1}.png",
        "labels/set_{0[0]}/{1}.txt",
        yolo_text,
        sets_yaml="train: C:\\\\data\\\\images\\\\set_t\nval: [/home/me/images/set_v]\nnames: [ant, bee, cat]",
    ),
    "darknet": by_name("{}/{}.png", "{}/{}.txt", yolo_text, classes_txt="ant\nbee\ncat\n"),
}
MASK_LAYOUTS = {
    "voc": write_voc,
    "split below": by_name("images/{}/{}.png", "masks/{}/{}.png", mask_of),
    "split above": by_name("{}/images/{}.png", "{}/labels/{}_mask.png", mask_of),
    "16 bits": by_name("images/{}/{}.png", "annotations/{}/{}.png", lambda one: one.mask.astype(np.uint16)),
    "grey as RGB": by_name("images/{}/{}.png", "masks/{}/{}.png", lambda one: np.dstack([one.mask] * 3)),
    "tiff": by_name("images/{}/{}.png", "masks/{}/{}.tif", lambda one: encode(one.mask, "TIFF").tobytes()),
}


def written(root, writer):
    for split, all_scenes in SPLITS.items():
        writer(root / "set", split, all_scenes)
    return root / "set"


@pytest.mark.parametrize("layout", BOX_LAYOUTS)
def test_boxes_are_the_same_in_every_layout_and_in_a_zip(layout, tmp_path):
    root = written(tmp_path, BOX_LAYOUTS[layout])
    for place in (root, shutil.make_archive(tmp_path / "packed", "zip", root)):
        for split, all_scenes in SPLITS.items():
            dataset = md.create_dataset("", place, split, label_type="boxes" if layout == "voc" else None)
            assert_objects(dataset, all_scenes)
            assert dataset.info.class_names == NAMES
            assert dataset.info.sizes.tolist() == [list(one.mask.shape) for one in all_scenes]
            assert dataset.info.class_counts == [sum(label in one.labels for one in all_scenes) for label in range(3)]
    with pytest.raises(md.DatasetNotFoundError):
        md.create_dataset("", root, "test", label_type="boxes")


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
def test_masks_are_the_same_in_every_layout(layout, tmp_path):
    root = written(tmp_path, MASK_LAYOUTS[layout])
    for split, all_scenes in SPLITS.items():
        dataset = md.create_dataset("", root, split, label_type="mask" if layout == "voc" else None)
        assert_masks(dataset, all_scenes)
        assert dataset.num_classes() == 4  # which the masks of val alone would not show


def test_a_root_with_several_kinds_lists_them(tmp_path):
    with pytest.raises(md.ConfigError, match=r"'boxes', 'mask'\. Pass one as label_type"):
        md.create_dataset("", written(tmp_path, write_voc))


def test_class_folders_stay_classes_beside_annotations(tmp_path):
    write_folder(tmp_path)
    write(tmp_path / "annotations/instances_train.json", json.dumps(coco_content([])))
    assert md.create_dataset("", tmp_path).info.class_names == ["a", "b", "c"]


def test_cityscapes_has_its_19_classes(tmp_path):
    write(tmp_path / "leftImg8bit/val/bonn/bonn_0_1_leftImg8bit.png", np.zeros((1, 34, 3), np.uint8))
    write(tmp_path / "gtFine/val/bonn/bonn_0_1_gtFine_labelIds.png", np.arange(34, dtype=np.uint8)[None])
    write(tmp_path / "gtFine/val/bonn/bonn_0_1_gtFine_color.png", np.ones((1, 34, 3), np.uint8))
    dataset = md.create_dataset("", tmp_path, "val")
    expected = np.full(34, 255)
    expected[[7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]] = range(19)
    assert dataset.info.target(0)["label"][0].tolist() == expected.tolist()
    assert dataset.info.class_names[13] == "car"


def test_ade20k_starts_at_1_and_its_lookalikes_are_asked_about(tmp_path):
    for name, root in (("ADE_val_1", tmp_path / "a"), ("retina", tmp_path / "b")):
        write(root / f"images/validation/{name}.png", BLANK[:1, :3])
        write(root / f"annotations/validation/{name}.png", np.array([[0, 1, 150]], np.uint8))
    assert md.create_dataset("", tmp_path / "a", "val").info.target(0)["label"].tolist() == [[255, 0, 149]]
    with pytest.raises(md.ConfigError, match="format='ade20k'"):
        md.create_dataset("", tmp_path / "b", "val")
    for format, expected in (("ade20k", [255, 0, 149]), ("masks", [0, 1, 150])):
        assert md.create_dataset("", tmp_path / "b", "val", format=format).info.target(0)["label"].tolist() == [
            expected
        ]


def one_mask(root, mask, name="a.png", image=BLANK, **options):
    write(root / "images/a.png", image)
    write(root / "masks" / name, mask)
    return md.create_dataset("", root, **options).info.target(0)["label"]


def halves(left, right):
    return np.array([[left] * 8 + [right] * 12] * 10, np.uint8)


@pytest.mark.parametrize(
    ("mask", "options", "expected"),
    [
        (halves(7, 26), {"class_map": {7: 0, 26: 1}}, [0, 1]),
        (halves(7, 255), {"class_map": {"7": 2}, "ignore_label": -100}, [2, -100]),
        (halves(0, 255), {"class_map": {0: 0, 255: 1}}, [0, 1]),
        (halves(0, 255), {"class_map": {0: "skin", 255: "lesion"}}, [0, 1]),
        (halves(0, 255), {"ignore_label": 255}, [0, 255]),
        (Image.fromarray(halves(0, 255)).convert("1"), {}, [0, 1]),
        (halves((0, 0, 0), (128, 0, 64)), {"class_map": {(0, 0, 0): 0, "#800040": 5}}, [0, 5]),
        (encode(halves(0, 255), quality=50).tobytes(), {"class_map": {0: 0, 255: 1}}, [0, 1]),
        (halves(3, 1).astype(np.uint16) * 300, {}, [900, 300]),
    ],
)
def test_a_masks_values_become_labels(mask, options, expected, tmp_path):
    assert one_mask(tmp_path, mask, **options).tolist() == [[expected[0]] * 8 + [expected[1]] * 12] * 10


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (halves(0, 1), {"name": "b.png"}, "a.png has no mask"),
        (halves(0, 1)[:5], {}, "masks/a.png is for 20 x 5"),
        (encode(halves(0, 1)).tobytes(), {}, "masks/a.png is a JPEG"),
        (halves((0, 0, 0), (128, 0, 0)), {}, "masks/a.png is in colour"),
        (halves((0, 0, 0), (128, 0, 0)), {"class_map": {(0, 0, 0): 0}}, r"masks/a.png has the colour \(128, 0, 0\)"),
        (halves(0, 3), {"class_map": ["sky", "sea"]}, "masks/a.png has the value 3"),
        (halves(7, 8), {"class_map": {7: 0}}, "masks/a.png has the value 8"),
        (halves(0, 255), {}, r"class_map=\{0: 0, 255: 1\}"),
        (encode(halves(0, 1), "PNG").tobytes()[:-30], {}, "masks/a.png cannot be read"),
        (halves(0, 1), {"box_format": "xyxy"}, "box_format applies to"),
    ],
)
def test_a_wrong_mask_stops_with_its_name(mask, options, message, tmp_path):
    with pytest.raises(md.DataError, match=message):
        one_mask(tmp_path, mask, **options)


def one_xml(root, xml, image=BLANK, **options):
    write(root / "train/a.png", image)
    write(root / "train/a.xml", xml)
    return md.create_dataset("", root, **options)


def test_voc_counts_from_1_and_parts_are_no_objects(tmp_path):
    hand = "<part><name>hand</name><bndbox><xmin>3</xmin><ymin>3</ymin><xmax>4</xmax><ymax>4</ymax></bndbox></part>"
    objects = [("猫", [1, 1, 2, 2], hand), ("dog", [0, 2.5, 5, 5], "<difficult>1</difficult>")]
    info = one_xml(tmp_path, "\ufeff" + voc_xml(objects)).info
    assert info.class_names == ["dog", "猫"]
    assert info.target(0)["boxes"].tolist() == [[0, 0, 2, 2], [0, 1.5, 5, 5]]
    assert info.target(0)["difficult"].tolist() == [False, True]
    in_gbk = ('<?xml version="1.0" encoding="gbk"?>' + voc_xml(objects)).encode("gbk")
    assert one_xml(tmp_path, in_gbk).info.class_names == ["dog", "猫"]
    undeclared = voc_xml([("狗", [1, 1, 2, 2])]).encode("gbk")
    with pytest.raises(md.ConfigError, match="encoding='gbk'"):
        one_xml(tmp_path, undeclared)
    assert one_xml(tmp_path, undeclared, encoding="gbk").info.class_names == ["狗"]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (voc_xml([("a", [30, 1, 40, 5])]), "a.xml has a box .* wholly outside"),
        (voc_xml([("a", [9, 1, 4, 5])]), "a.xml has the box .* ends before it starts"),
        (voc_xml([("a", [1, 1, 4, 5])], (100, 200)), "a.xml is for 200 x 100"),
        (voc_xml([("", [1, 1, 4, 5])]), "a.xml has the label None"),
        ("<annotation><object>", "a.xml is no VOC annotation"),
    ],
)
def test_a_wrong_xml_file_stops_with_its_name(xml, message, tmp_path):
    with pytest.raises(md.DataError, match=message):
        one_xml(tmp_path, xml).info.target(0)


def one_txt(root, text, settings="names: [no, yes]", **options):
    write(root / "images/a.png", BLANK)
    write(root / "labels/a.txt", text)
    write(root / "data.yaml", settings)
    return md.create_dataset("", root, **options)


def test_yolo_takes_polygons_and_keypoints(tmp_path):
    info = one_txt(tmp_path, "\ufeff1.0 0.1 0.2 0.5 0.1 0.3 0.9\r\n\r\n0\t0.5 0.5 0 0.5\r\n").info
    assert info.class_names == ["no", "yes"]
    np.testing.assert_allclose(info.target(0)["boxes"], [[2, 1, 10, 9]])
    settings = "names: [a]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"
    dataset = one_txt(tmp_path, "0 0.5 0.5 1 1 0.25 0.5 2 0 0 0", settings, label_type="keypoints")
    assert dataset.info.target(0)["keypoints"].tolist() == [[[5, 5, 2], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0.5 0.5 0.2", "a.txt, line 1"),
        ("\n0 0,5 0,5 0,2 0,2", "a.txt, line 2"),
        ("2 0.5 0.5 0.2 0.2", "a.txt has the label 2"),
        ("0 1.5 0.5 0.4 0.4", "a.txt, line 1: .* centre and size from 0 to 1"),
        ("0 2 2 10 10", "a.txt, line 1: .* centre and size from 0 to 1"),
        ("0 1 1 10 10", "a.txt has a box that reaches far beyond"),
        ("0 1.008 0.5 0.004 0.4", "a.txt has a box .* wholly outside"),
        ("0 0.5 0.5 0.4 0.4" + " 0.4 0.6" * 4, "polygons, or boxes with keypoints"),
        ("0 nan 0.5 0.2 0.2", "a.txt has the box"),
    ],
)
def test_a_wrong_yolo_file_stops_with_its_name(text, message, tmp_path):
    with pytest.raises(md.DataError, match=message):
        one_txt(tmp_path, text, "" if len(text) > 40 else "names: [a, b]").info.target(0)


def test_label_files_that_fit_no_image_are_not_taken_for_empty_images(tmp_path):
    write(tmp_path / "images/a.png", BLANK)
    write(tmp_path / "labels/a.png.txt", "0 0.5 0.5 1 1")
    with pytest.raises(md.DatasetNotFoundError, match=r"a\.png\.txt"):
        md.create_dataset("", tmp_path)


def test_many_label_files_are_read_once_until_one_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("mindcv_data.formats.annotated_files._FEWEST_CACHED_FILES", 1)
    assert one_txt(tmp_path, "0 0.5 0.5 1 1").info.target(0)["label"].tolist() == [0]
    with monkeypatch.context() as patch:
        patch.setattr("mindcv_data.formats.yolo._read_rows", lambda *arguments: pytest.fail("it was read again"))
        assert md.create_dataset("", tmp_path).info.target(0)["boxes"].tolist() == [[0, 0, 20, 10]]
    assert one_txt(tmp_path, "1 0.5 0.5 1 1\n").info.target(0)["label"].tolist() == [1]


def test_coco_keeps_its_ids_and_comes_from_the_cache(tmp_path, monkeypatch):
    root = written(tmp_path, write_coco)
    first = md.create_dataset("", root, "val2017")
    assert (first.info.category_ids, first.info.ids[:2]) == ([1, 13, 90], [100, 101])
    monkeypatch.setattr(coco_file, "_decode", None)
    assert_objects(md.create_dataset("", root, "val", labels="annotations/instances_val2017.json"), SPLITS["val"])
    other = md.create_dataset("", root, "val2017", class_map=["cat", "bee", "ant"])
    assert other.info.category_ids == [90, 13, 1]
    with pytest.raises(md.DatasetNotFoundError, match="no split 'val'"):
        md.create_dataset("", root, "val", labels="annotations/instances_train2017.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["images"].pop(0), "annotation of the image 100"),
        (lambda content: content["categories"].pop(), "annotation of the category 1"),
        (lambda content: content["images"].append(content["images"][0]), "image id 100 twice"),
        (lambda content: content["images"][0].update(file_name="gone.png"), "lists 'gone.png'"),
        (lambda content: content["annotations"][0].pop("bbox"), "missing required field `bbox`"),
    ],
)
def test_a_wrong_coco_file_stops(change, message, tmp_path):
    write_coco(tmp_path, "train", SPLITS["train"])
    content = coco_content(SPLITS["train"])
    change(content)
    write(tmp_path / "annotations/instances_train2017.json", json.dumps(content))
    with pytest.raises(md.DataError, match=message):
        md.create_dataset("", tmp_path)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
def test_exif_is_settled_by_the_size_or_else_asked_about(orientation, drawn_on, tmp_path):
    def turned(pixels):
        image = Image.fromarray(pixels)
        image.getexif()[0x0112] = orientation
        return image, np.asarray(ImageOps.exif_transpose(image))

    stored = np.zeros((10, 20), np.uint8)
    stored[1:4, 2:7] = 1
    _, upright = turned(stored)
    drawn = stored if drawn_on == "stored" else upright
    image, _ = turned(BLANK)
    file = encode(image, exif=image.getexif()).tobytes()

    def corners(mask):
        rows, columns = np.nonzero(mask)
        return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]

    xml = voc_xml([("a", np.add(corners(drawn), [1, 1, 0, 0]))], drawn.shape)
    options = {}
    if orientation < 5:
        with pytest.raises(md.CorruptDataError, match="drawn_on='upright'"):
            one_mask(tmp_path / "m", drawn, image=file)
        with pytest.raises(md.CorruptDataError, match="drawn_on='upright'"):
            one_xml(tmp_path / "b", xml, file).info.target(0)
        options = {"drawn_on": drawn_on}
    np.testing.assert_array_equal(one_mask(tmp_path / "m", drawn, image=file, **options), upright)
    assert one_xml(tmp_path / "b", xml, file, **options).info.target(0)["boxes"].tolist() == [corners(upright)]


def test_real_coco_agrees_with_pycocotools():
    root = shared("annotated/coco")
    with pytest.raises(md.ConfigError, match="label_type"):
        md.create_dataset("", root, "val2017")
    for kind, name in (("boxes", "instances"), ("keypoints", "person_keypoints"), ("text", "captions")):
        info = md.create_dataset("", root, "val2017", label_type=kind).info
        coco = COCO()
        coco.dataset = json.loads((root / f"annotations/{name}_val2017.json").read_text())
        coco.dataset.pop("categories", None)  # the captions' file has some, which pycocotools does not expect
        coco.createIndex()
        assert list(info.ids) == coco.getImgIds()
        for index, image in enumerate(info.ids):
            target = info.target(index)
            expected = coco.imgToAnns[image]
            if kind == "text":
                assert target["label"] == [one["caption"].strip() for one in expected]
                continue
            boxes = np.hstack([target["boxes"][:, :2], target["boxes"][:, 2:] - target["boxes"][:, :2]])
            np.testing.assert_allclose(boxes, np.reshape([one["bbox"] for one in expected], (-1, 4)))
            assert [info.category_ids[label] for label in target["label"]] == [one["category_id"] for one in expected]
            assert target["crowd"].tolist() == [one["iscrowd"] for one in expected]
            if kind == "keypoints":
                points = target["keypoints"] - (0.5, 0.5, 0) * (target["keypoints"][..., 2:] > 0)
                assert points.reshape(-1, 51).tolist() == [one["keypoints"] for one in expected]


@pytest.mark.parametrize(
    ("root", "split", "kind", "count", "classes"),
    [
        ("yolo", "val", "boxes", 16, 80),
        ("yolo", "val2017", "mask", 16, None),
        ("voc_boxes", "train", None, None, 3),
        ("voc_masks", "train", None, 3, 21),
        *((f"roboflow/{name}", "val", None, 1, 2) for name in ("coco", "voc", "yolo")),
    ],
)
def test_real_sets_open_and_load(root, split, kind, count, classes):
    dataset = md.create_dataset("", shared(f"annotated/{root}"), split, label_type=kind)
    loader = md.create_loader(dataset, 4, transform=md.create_transforms("", 32, recipe="ssd"))
    assert sum(len(batch[0]) for batch in loader) == (count or dataset.info.num_samples) > 0
    assert dataset.num_classes() == (classes or dataset.num_classes()) > 1


def test_coco_as_python_and_windows_write_it(tmp_path):
    write_coco(tmp_path, "train", SPLITS["train"])
    content = coco_content(SPLITS["train"], names=[" ant ", "NaN", 'a "cat", NaN'])
    content["annotations"][0]["area"] = float("nan")
    write(tmp_path / "annotations/instances_train2017.json", "\ufeff" + json.dumps(content, indent=1))
    dataset = md.create_dataset("", tmp_path)
    assert_objects(dataset, SPLITS["train"])
    assert dataset.info.class_names == ["ant", "NaN", 'a "cat", NaN']


ROW = "0 0.5 0.5 1 1"
MASK = halves(0, 1)


def write_all(root, **patterns):
    """Each keyword's value is a pattern of paths and what each holds, for the images a, b and c."""
    for pattern, content in patterns.values():
        for name in "abc":
            write(root / pattern.format(name), content)


@pytest.mark.parametrize(
    ("image", "target", "content", "lists"),
    [
        ("{}.png", "{}.txt", ROW, "{}.txt"),
        ("images/{}.png", "labels/{}.txt", ROW, "autosplit_{}.txt"),
        ("images/{}.png", "masks/{}.png", MASK, "{}_list.txt"),
        ("JPEGImages/{}.png", "SegmentationClass/{}.png", MASK, "ImageSets/Main/{}.txt"),
        ("{}.png", "{}_mask.png", MASK, "splits/{}.txt"),
    ],
)
def test_lists_divide_the_images_wherever_they_lie(image, target, content, lists, tmp_path):
    write_all(tmp_path, images=(image, BLANK), targets=(target, content))
    assert len(md.create_dataset("", tmp_path)) == 3
    write(tmp_path / lists.format("val"), f"./{image.format('c')} {target.format('c')}\n")
    with pytest.raises(md.DatasetNotFoundError):
        md.create_dataset("", tmp_path)
    write(tmp_path / lists.format("train"), "a\nb\n")
    assert [list(md.create_dataset("", tmp_path, split).info.ids) for split in SPLITS] == [
        ["a.png", "b.png"],
        ["c.png"],
    ]


def test_a_table_of_validation_images_keeps_the_folder_from_being_the_training_split(tmp_path):
    write_all(tmp_path, images=("images/{}.png", BLANK), masks=("masks/{}.png", MASK))
    write(tmp_path / "val.csv", "image,mask\nimages/c.png,masks/c.png\n")
    with pytest.raises(md.DatasetNotFoundError, match=r"val\.csv"):
        md.create_dataset("", tmp_path, label_type="mask")


def test_one_coco_file_is_divided_by_its_images_folders(tmp_path):
    content = coco_content(SPLITS["train"])
    for number, (image, one) in enumerate(zip(content["images"], SPLITS["train"], strict=True)):
        image["file_name"] = f"{'val' if number < 2 else 'train'}/{number}.png"
        write(tmp_path / image["file_name"], one.image)
    write(tmp_path / "annotations/all.json", json.dumps(content))
    for options in ({}, {"labels": "annotations/all.json"}):
        assert_objects(md.create_dataset("", tmp_path, "val", **options), SPLITS["train"][:2])
        assert_objects(md.create_dataset("", tmp_path, "train", **options), SPLITS["train"][2:])
        with pytest.raises(md.DatasetNotFoundError, match="no split 'test'"):
            md.create_dataset("", tmp_path, "test", **options)


def test_yolo_settings_may_lie_elsewhere_and_name_several_folders(tmp_path):
    root = tmp_path / "set"
    write_all(root, a=("images/train2007/{}.png", BLANK), b=("labels/train2007/{}.txt", ROW))
    write(root / "images/train2012/empty.png", BLANK)
    settings = write(tmp_path / "voc.yaml", "train: [images/train2007, images/train2012]\nnames: [a]")
    info = md.create_dataset("", root, labels=settings).info
    assert (info.num_samples, info.class_counts) == (4, [3])
    write(settings, "train: [images/train2007, images/extar]\nnames: [a]")
    with pytest.raises(md.ConfigError, match="images/extar"):
        md.create_dataset("", root, labels=settings)


def test_each_folders_own_list_of_classes_follows_the_training_splits(tmp_path):
    for split, names in (("train", "a\nb"), ("val", "b\na")):
        write_all(tmp_path / "boxes" / split, images=("{}.png", BLANK), labels=("{}.txt", ROW))
        write(tmp_path / "boxes" / split / "classes.txt", names)
        write_all(tmp_path / split, images=("images/{}.png", BLANK), masks=("masks/{}.png", MASK))
        write(tmp_path / split / "class_names.txt", names)
    assert md.create_dataset("", tmp_path / "boxes", "val").info.target(0)["label"].tolist() == [1]
    loaders = md.create_loaders(
        {"dataset": "", "data_dir": tmp_path / "train", "val_data_dir": tmp_path / "val", "batch_size": 1}
    )
    np.testing.assert_array_equal(loaders.val.info.target(0)["label"], 1 - MASK)


@pytest.mark.parametrize("rare", [halves(0, 255), halves(128, 255), np.arange(56, 256, dtype=np.uint8).reshape(10, 20)])
def test_white_foreground_is_noticed_among_blank_masks(rare, tmp_path):
    for number in range(60):
        write(tmp_path / f"images/{number:02}.png", BLANK)
        write(tmp_path / f"masks/{number:02}.png", rare if number == 2 else halves(0, 0))
    with pytest.raises(md.ConfigError, match="255 would be ignored"):
        md.create_dataset("", tmp_path)


def test_two_masks_for_an_image_are_asked_about(tmp_path):
    write_all(tmp_path, images=("images/{}.png", BLANK), a=("masks/{}.png", MASK), b=("labels/{}.png", 1 - MASK))
    with pytest.raises(md.ConfigError, match="label_column"):
        md.create_dataset("", tmp_path)
    assert md.create_dataset("", tmp_path, label_column="labels").info.target(0)["label"][0, 0] == 1
    write(tmp_path / "labels/a_seg.png", MASK)
    with pytest.raises(md.ConfigError, match=r"a\.png and a_seg\.png"):
        md.create_dataset("", tmp_path, label_column="labels")


def test_an_ignored_box_is_a_crowd_and_a_rotated_one_has_its_extent(tmp_path):
    content = coco_content(scenes(1))
    box = {"image_id": 100, "category_id": 1, "bbox": [30, 40, 40, 20]}
    changes = [
        {"ignore": 1},
        {"ignore": 0, "attributes": [7]},
        *({"attributes": {"rotation": turn}} for turn in (90, "30")),
    ]
    content["annotations"] = [box | change for change in changes]
    write(tmp_path / "coco/train/0.png", scenes(1)[0].image)
    write(tmp_path / "coco/annotations/instances_train.json", json.dumps(content))
    target = md.create_dataset("", tmp_path / "coco").info.target(0)
    corners = cv2.boxPoints(((50, 50), (40, 20), 30))
    expected = [[30, 40, 70, 60], [30, 40, 70, 60], [40, 30, 60, 70], [*corners.min(axis=0), *corners.max(axis=0)]]
    np.testing.assert_allclose(target["boxes"], expected, atol=1e-4)
    assert target["crowd"].tolist() == [True, False, False, False]
    rotation = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"
    write(tmp_path / "voc/JPEGImages/0.png", scenes(1)[0].image)
    write(tmp_path / "voc/Annotations/0.xml", voc_xml([("a", (31, 41, 70, 60), rotation)]))
    np.testing.assert_allclose(md.create_dataset("", tmp_path / "voc").info.target(0)["boxes"], expected[3:], atol=1e-4)


def test_a_coco_image_outside_the_split_folders_is_for_training_alone(tmp_path):
    content = coco_content(scenes(3))
    for image, folder, one in zip(content["images"], ("train", "val", "more"), scenes(3), strict=True):
        image["file_name"] = f"{folder}/{image['file_name']}"
        write(tmp_path / "set" / image["file_name"], one.image)
    write(tmp_path / "set/all.json", json.dumps(content))
    ids = [
        list(md.create_dataset("", tmp_path / "set", split, labels="all.json").info.ids) for split in ("train", "val")
    ]
    assert ids == [[100, 102], [101]]


def test_a_listed_image_of_another_folder_is_not_taken_for_its_namesake(tmp_path):
    for name in ("images/a.jpg", "extra/a.jpg"):
        write(tmp_path / name, encode(BLANK))
    write(tmp_path / "masks/a.png", encode(BLANK[:, :, 0], "PNG"))
    write(tmp_path / "train.txt", "extra/a.jpg")
    with pytest.raises(md.DatasetNotFoundError, match=r"extra/a\.jpg has no mask"):
        md.create_dataset(root=tmp_path, label_type="mask")

"""Annotations in tables, containers and Python's own objects."""

import io
import json
import tarfile

import datasets
import numpy as np
import pandas as pd
import pytest
from mindspore.mindrecord import FileWriter
from PIL import Image

import mindcv_data as md
from support.data import encode, rows
from support.scenes import NAMES, assert_masks, assert_objects, batches, items, scenes, write

SCENES = scenes(8, 3)  # the first has no objects
CAPTIONS = [f"{number} is 猫" if number % 2 else f"00{number}" for number in range(len(SCENES))]


def png(pixels):
    return encode(pixels, "PNG").tobytes()


def xywh(one):
    return np.hstack([one.boxes[:, :2], one.boxes[:, 2:] - one.boxes[:, :2]]).tolist()


def captions_of(dataset):
    return [dataset.info.target(index)["label"] for index in range(dataset.info.num_samples)]


@pytest.fixture
def files(tmp_path):
    for number, one in enumerate(SCENES):
        write(tmp_path / f"pics/{number}.png", one.image)
        write(tmp_path / f"truth/{number}.png", one.mask)
    return tmp_path


def write_tar(path, members_of):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, data in [("README.txt", b"no sample")] + [
            (f"{number}.{extension}", data)
            for number, one in enumerate(SCENES)
            for extension, data in members_of(number, one).items()
        ]:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def hugging_face():
    objects = {
        "bbox": datasets.Sequence(datasets.Sequence(datasets.Value("float32"))),
        "category": datasets.Sequence(datasets.ClassLabel(names=NAMES)),
    }
    features = {"image": datasets.Image(), "annotation": datasets.Image(), "objects": objects}
    columns = {
        "image": [{"bytes": png(one.image), "path": None} for one in SCENES],
        "annotation": [{"bytes": png(one.mask), "path": None} for one in SCENES],
        "objects": [{"bbox": xywh(one), "category": one.labels.tolist()} for one in SCENES],
        "caption": CAPTIONS,
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features | {"caption": datasets.Value("string")}))


@pytest.mark.parametrize("form", ["path", "bytes", "array", "pillow", "pair", "dict", "class"])
def test_masks_in_python(form, files):
    images = [one.image for one in SCENES]
    paths = [files / f"truth/{number}.png" for number in range(len(SCENES))]

    class Pairs:
        def __len__(self):
            return len(SCENES)

        def __getitem__(self, index):
            return images[index], SCENES[index].mask.astype(np.int64)

    arguments = {
        "path": lambda: (images, paths),
        "bytes": lambda: (images, [path.read_bytes() for path in paths]),
        "array": lambda: (images, [one.mask for one in SCENES]),
        "pillow": lambda: (images, [Image.fromarray(one.mask).convert("P") for one in SCENES]),
        "pair": lambda: (list(zip(images, paths, strict=True)),),
        "dict": lambda: ([{"image": one.image, "mask": one.mask, "site": 3} for one in SCENES],),
        "class": lambda: (Pairs(),),
    }
    assert_masks(md.from_samples(*arguments[form](), label_type="mask"), SCENES)


def test_masks_in_arrays():
    masks = np.arange(24).reshape(2, 3, 4)
    dataset = md.from_arrays(np.zeros((2, 3, 4, 3), np.uint8), masks, label_type="mask", shuffle=False)
    (batch,) = batches(md.create_loader(dataset, 2, transform=[]))
    np.testing.assert_array_equal(batch["label"], masks.astype(np.int32), strict=True)


def test_boxes_in_python():
    assert_objects(md.from_samples(items(SCENES), label_type="boxes"), SCENES)
    targets = [{"boxes": one.boxes, "labels": [NAMES[label] for label in one.labels]} for one in SCENES]
    dataset = md.from_samples([one.image for one in SCENES], targets, label_type="boxes")
    assert_objects(dataset, SCENES)
    assert dataset.info.class_names == NAMES
    raw = rows(md.from_samples(items(SCENES), label_type="boxes", shuffle=False))
    assert [(boxes.tolist(), labels.tolist()) for _, boxes, labels in raw] == [
        (one.boxes.tolist(), one.labels.tolist()) for one in SCENES
    ]


def test_a_class_that_changes_its_items_keeps_each_image_with_its_own_boxes():
    class Changing:
        calls = 0

        def __len__(self):
            return 4

        def __getitem__(self, index):
            self.calls += 1
            width = 2 + self.calls % 7
            return np.zeros((9, width, 3), np.uint8), {"boxes": [[0, 0, width, 9]], "labels": [0]}

    with pytest.warns(md.DataWarning, match="other pixels"):
        loader = md.create_loader(md.from_samples(Changing(), label_type="boxes"), 1, transform=[])
        loader.state_dict()
    assert all(batch["boxes"][0, 0, 2] == batch["image"].shape[2] for batch in batches(loader))


def test_hugging_face_in_python_and_as_parquet(tmp_path, serve):
    (tmp_path / "set").mkdir()
    hugging_face().to_parquet(tmp_path / "set/train-00000-of-00001.parquet", batch_size=3)
    url = f"{serve(tmp_path / 'set').url}/train-00000-of-00001.parquet"
    for open_set in (
        lambda **options: md.from_samples(hugging_face(), **options),
        lambda **options: md.create_dataset("", tmp_path / "set", **options),
        lambda **options: md.create_dataset("", url, **options),
    ):
        with pytest.raises(md.ConfigError, match="label_type='boxes'"):
            open_set()
        with pytest.raises(md.ConfigError, match=r"does not state how the boxes in 'objects\.bbox'"):
            open_set(label_type="boxes")
        dataset = open_set(label_type="boxes", box_format="xywh")
        assert_objects(dataset, SCENES)
        assert dataset.info.class_names == NAMES
        assert_masks(open_set(label_type="mask"), SCENES)
        assert captions_of(open_set(label_type="text")) == [[text] for text in CAPTIONS]


def test_webdataset_on_a_disk_and_streamed(tmp_path, serve):
    def members(number, one):
        objects = json.dumps({"boxes": one.boxes.tolist(), "labels": one.labels.tolist()})
        return {
            "png": png(one.image),
            "mask.png": png(one.mask),
            "txt": CAPTIONS[number].encode(),
            "json": objects.encode(),
        }

    write_tar(tmp_path / "set/train-0000.tar", members)
    for root in (tmp_path / "set", f"{serve(tmp_path / 'set').url}/train-0000.tar"):
        assert_masks(md.create_dataset("", root, label_type="mask"), SCENES)
        assert_objects(md.create_dataset("", root, label_type="boxes"), SCENES)
        dataset = md.create_dataset("", root, label_type="text")
        loader = md.create_loader(dataset, 8, transform=md.create_transforms("", 8), with_index=True)
        (batch,) = batches(loader)
        assert batch["label"].tolist() == [CAPTIONS[index] for index in batch["index"]]


def test_a_sample_without_its_mask_never_gets_the_next_ones(tmp_path):
    def members(number, one):
        return {"jpg": png(one.image)} | ({} if number == 2 else {"png": png(one.mask)})

    write_tar(tmp_path / "set/train-0000.tar", members)
    info = md.create_dataset("", tmp_path / "set", label_type="mask").info
    np.testing.assert_array_equal(info.target(3)["label"], SCENES[3].mask)
    with pytest.raises(md.CorruptDataError, match=r"2\.jpg.*its mask"):
        info.target(2)


def test_mindcvs_deeplab_records(tmp_path):
    (tmp_path / "set").mkdir()
    writer = FileWriter(str(tmp_path / "set/train.mindrecord"), 1)
    writer.add_schema({"file_name": {"type": "string"}, "label": {"type": "bytes"}, "data": {"type": "bytes"}})
    writer.write_raw_data([{"file_name": "a", "data": png(one.image), "label": png(one.mask)} for one in SCENES])
    writer.commit()
    with pytest.raises(md.ConfigError, match="label_type='mask'"):
        md.create_dataset("", tmp_path / "set")
    assert_masks(md.create_dataset("", tmp_path / "set", label_type="mask"), SCENES)


@pytest.mark.parametrize("table", ["path,mask\n{}", "{}"])
def test_a_table_or_list_of_masks(table, files):
    mark = "," if "," in table else " "
    write(files / "t.txt", table.format("".join(f"pics/{n}.png{mark}truth/{n}.png\n" for n in range(len(SCENES)))))
    assert_masks(md.create_dataset("", files, labels="t.txt", label_type="mask"), SCENES)
    with pytest.raises(md.ConfigError, match="label_type"):
        md.create_dataset("", files, labels="t.txt")


def test_a_table_with_a_row_for_each_box(files):
    records = [
        (f"{number}.png", *box, NAMES[label])
        for number, one in enumerate(SCENES)
        for box, label in zip(one.boxes, one.labels, strict=True)
    ]
    records += [(f"{number}.png", *[None] * 5) for number, one in enumerate(SCENES) if not len(one.boxes)]
    frame = pd.DataFrame(records, columns=["filename", "xmin", "ymin", "xmax", "ymax", "class"])
    frame = frame.sample(frac=1, random_state=0)
    frame.to_csv(files / "train.csv", index=False, sep=";", decimal=",")
    frame[frame["class"] == "cat"].to_csv(files / "val.csv", index=False)
    for dataset in (
        md.create_dataset("", files / "pics", labels=files / "train.csv", label_type="boxes"),
        md.from_samples(frame, root=files / "pics", label_type="boxes"),
    ):
        assert_objects(dataset, [SCENES[int(name[0])] for name in dataset.info.ids])
        assert dataset.info.num_samples == len(SCENES)
    val = md.create_dataset("", files / "pics", "val", labels=files / "val.csv", label_type="boxes", allow_overlap=True)
    assert val.info.target(0)["label"].tolist() == [2]


def test_captions_in_a_table_and_beside_the_images(files):
    write(files / "t.csv", 'image,caption\n0.png,"A dog, running"\n1.png,007\n0.png,Another\n')
    dataset = md.create_dataset("", files / "pics", labels=files / "t.csv", label_type="text")
    assert captions_of(dataset) == [["A dog, running", "Another"], ["007"]]
    for number, text in enumerate(CAPTIONS):
        write(files / f"pics/{number}.txt", f"\ufeff{text}\r\n")
    assert captions_of(md.create_dataset("", files / "pics", label_type="text")) == [[text] for text in CAPTIONS]


def test_boxes_beside_a_class_stay_out_and_alone_never_pass_a_crop(files):
    write(files / "cars.csv", "path,bbox_x1,bbox_y1,bbox_x2,bbox_y2,class\npics/0.png,1,2,30,40,van\n")
    crop = md.create_transforms("", 16, True)
    loader = md.create_loader(md.create_dataset("", files, labels="cars.csv"), 1, transform=crop)
    assert loader.get_col_names() == ["image", "label"]
    write(files / "one.csv", 'path,bbox\npics/0.png,"[1, 2, 30, 40]"\n')
    with pytest.raises(md.ConfigError, match="label_type='boxes'"):
        md.create_dataset("", files, labels="one.csv")
    as_floats = md.create_dataset("", files, labels="one.csv", label_type="float")
    with pytest.raises(md.ConfigError, match="'bbox' is named or shaped"):
        md.create_loader(as_floats, 1, transform=crop)
    with pytest.raises(md.ConfigError, match="label_type='boxes'"):
        md.from_samples(items(SCENES))
    beside = md.from_samples([{"image": SCENES[0].image, "label": 0, "bbox": [1, 2, 3, 4]}])
    assert list(batches(md.create_loader(beside, 1, transform=crop))[0]) == ["image", "label"]
    assert md.create_loader(beside, 1, transform=[]).get_col_names() == ["image", "label", "bbox"]
    for header in ("x1,y1,x2,y2", "cx,cy,w,h", "eye_x,eye_y,nose_x,nose_y"):
        write(files / "four.csv", f"path,{header}\npics/0.png,1,2,3,4\n")
        floats = md.create_dataset("", files, labels="four.csv", label_type="float", label_column=header)
        with pytest.raises(md.ConfigError, match="is named or shaped"):
            md.create_loader(floats, 1, transform=crop)
    one_each = md.from_samples([{"image": SCENES[0].image, "bbox": [1, 2, 3, 4]}])
    with pytest.raises(md.ConfigError, match="'bbox' is named or shaped"):
        batches(md.create_loader(one_each, 1, transform=crop))


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"boxes": [[1, 1, 5, 5]], "label": [0, 1]}, "item 0 .* one entry in label"),
        ({"boxes": [[1, 1, 5]], "label": [0]}, "item 0 .* four numbers"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.5]], "label": [0]}, "box_format='xyxyn'"),
        ({"boxes": [[0.1, 0.1, 0.5, 1.002]], "label": [0]}, "box_format='xyxyn'"),
        ({"boxes": [], "label": [0]}, "one entry in label"),
        ({"boxes": [[8, 8, 2, 2]], "label": [0]}, "ends before it starts"),
        ({"boxes": [[1, 1, 5, 5]], "breed": ["pug"]}, "unless it is 'breed'"),
    ],
)
def test_wrong_objects_stop(item, message):
    with pytest.raises(md.ConfigError, match=message):
        md.from_samples([item | {"image": SCENES[0].image}], label_type="boxes")


def test_a_class_or_a_vector_may_be_called_mask(files):
    write(files / "faces.csv", "path,mask\npics/0.png,worn\npics/1.png,absent\n")
    assert md.create_dataset("", files, labels="faces.csv").info.class_names == ["absent", "worn"]
    dataset = md.from_samples([{"image": SCENES[0].image, "attention_mask": [1, 1, 0, 0]}])
    assert md.create_loader(dataset, 1).output_shapes() == [[1, 3, 224, 224], [1, 4]]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("image,width,height,x,y,bbox_width,bbox_height,label", "{size},5,6,20,30,0"),
        ("id,x,y,width,height,Target", "5,6,20,30,0"),
        ("image,bbox", "5 6 20 30"),
        ("image,width,height,bbox", '{size},"[5, 6, 20, 30]"'),
        ("image,annotations", "\"[{{'x': 5, 'y': 6, 'width': 20, 'height': 30}}]\""),
    ],
)
def test_boxes_as_competitions_write_them(header, row, files):
    def target(size):
        write(files / "t.csv", f"{header}\n0,{row.format(size=size)}\n")
        options = {"labels": files / "t.csv", "label_type": "boxes", "box_format": "xywh"}
        return md.create_dataset("", files / "pics", **options).info.target(0)

    assert target("{1},{0}".format(*SCENES[0].mask.shape))["boxes"].tolist() == [[5, 6, 25, 36]]
    if "size" in row:
        with pytest.raises(md.CorruptDataError, match="is for 640 x 480"):
            target("640,480")


def test_a_gap_or_a_printed_list_is_no_caption(files):
    with pytest.raises(md.CorruptDataError, match="no caption"):
        md.from_samples([SCENES[0].image], [float("nan")], label_type="text").info.target(0)
    pd.DataFrame({"image": ["0.png", "1.png"], "caption": [["a dog's", "b"], "[sic] c"]}).to_csv(files / "t.csv")
    dataset = md.create_dataset("", files / "pics", labels=files / "t.csv", label_type="text")
    assert captions_of(dataset) == [["a dog's", "b"], ["[sic] c"]]
    with pytest.raises(md.ConfigError, match="a dict of input_ids"):
        batches(md.create_loader(dataset, 2, target_transform=lambda text: {"input_ids": [1]}))


def test_the_mask_is_known_whatever_the_image_is_called(tmp_path):
    columns = hugging_face().rename_columns({"image": "pixel_values", "annotation": "label"})
    columns.to_parquet(tmp_path / "train-00000-of-00001.parquet")
    assert_masks(md.create_dataset("", tmp_path, label_type="mask"), SCENES)


@pytest.mark.parametrize("name", ["angle", "rotation"])
def test_a_box_with_an_angle_stops(files, name):
    def opened(value):
        write(files / "t.csv", f"file,xmin,ymin,xmax,ymax,label,ignore,{name}\n0.png,1,2,30,9,a,1,{value}")
        return md.create_dataset("", files / "pics", labels=files / "t.csv", label_type="boxes").info.target(0)

    with pytest.raises(md.ConfigError, match=r"t\.csv, line 2 has a box with the angle 90"):
        opened(90)
    for harmless in (0, "front"):
        assert (opened(harmless)["boxes"].tolist(), opened(harmless)["crowd"].tolist()) == ([[1, 2, 30, 9]], [True])

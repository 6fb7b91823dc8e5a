"""A caption that cannot be used is refused with its place, however it arrives."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindcv_data as md
from support.containers import write_tar
from support.data import encode, rows
from support.scenes import write

IMAGE = encode(np.zeros((8, 8, 3), np.uint8), "PNG").tobytes()
NAMES = ["first", "second", "third"]
LIMIT = 65_536
HALF_AN_EMOJI = "a cat \ud83d"


def opened(root, **options):
    return md.create_dataset(root=root, label_type="text", shuffle=False, **options)


def write_images(folder):
    for name in NAMES:
        write(folder / f"{name}.png", IMAGE)


def text_files(root, captions):
    write_images(root / "train")
    for name, caption in zip(NAMES, captions, strict=True):
        write(root / f"train/{name}.txt", caption.encode(errors="surrogatepass"))
    return opened(root)


def csv_table(root, captions):
    write_images(root)
    lines = [f"{name}.png,{caption}" for name, caption in zip(NAMES, captions, strict=True)]
    write(root / "train.csv", "\n".join(["image,caption", *lines]).encode(errors="surrogatepass"))
    return opened(root, labels="train.csv")


def json_lines(root, captions):
    write_images(root)
    items = [{"image": f"{name}.png", "caption": caption} for name, caption in zip(NAMES, captions, strict=True)]
    write(root / "train.jsonl", "\n".join(map(json.dumps, items)))
    return opened(root, labels="train.jsonl")


def tar_of_texts(root, captions):
    members = []
    for name, caption in zip(NAMES, captions, strict=True):
        members += [(f"{name}.png", IMAGE), (f"{name}.txt", caption.encode(errors="surrogatepass"))]
    write_tar(root / "train-0000.tar", members)
    return opened(root)


def tar_of_json(root, captions):
    members = []
    for name, caption in zip(NAMES, captions, strict=True):
        members += [(f"{name}.png", IMAGE), (f"{name}.json", json.dumps({"caption": caption}).encode())]
    write_tar(root / "train-0000.tar", members)
    return opened(root)


def parquet(root, captions):
    images = [{"bytes": IMAGE, "path": f"{name}.png"} for name in NAMES]
    pq.write_table(pa.table({"image": images, "caption": captions}), root / "train.parquet")
    return opened(root)


def listed(root, captions):
    return md.from_samples([IMAGE] * 3, captions, label_type="text", shuffle=False)


def own_class(root, captions):
    class Items:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return IMAGE, captions[index]

    return md.from_samples(Items(), label_type="text", shuffle=False)


def coco(root, captions):
    write_images(root / "train2017")
    images = [{"id": 70 + number, "file_name": f"{name}.png"} for number, name in enumerate(NAMES)]
    annotations = [{"image_id": 70 + number, "caption": caption} for number, caption in enumerate(captions)]
    write(root / "annotations/captions_train2017.json", json.dumps({"images": images, "annotations": annotations}))
    return opened(root)


PLACES = {
    text_files: r"second\.png",
    csv_table: r"train\.csv, line 3",
    json_lines: r"train\.jsonl, line 2",
    tar_of_texts: r"\(second\.png\) of .*tar",
    tar_of_json: r"\(second\.png\) of .*tar",
    parquet: r"row 1 .*parquet",
    listed: r"item 1",
    own_class: r"item 1",
    coco: r"captions_train2017\.json \(image 71\)",
}


def read_captions(dataset):
    return [str(batch[1][0]) for batch in rows(md.create_loader(dataset, 1, transform=md.create_transforms("", 8)))]


@pytest.mark.parametrize("make", PLACES)
def test_a_caption_of_the_greatest_length_and_a_whole_emoji_arrive(make, tmp_path):
    captions = ["a cat 😀", "x" * LIMIT, "猫"]
    assert read_captions(make(tmp_path, captions)) == captions


@pytest.mark.parametrize("length", [LIMIT + 1, 10**6])
@pytest.mark.parametrize("make", PLACES)
def test_a_longer_caption_is_refused_with_its_place(make, length, tmp_path):
    with pytest.raises(md.DataError, match="limit") as raised:
        read_captions(make(tmp_path, ["a", "x" * length, "c"]))
    raised.match(PLACES[make])
    assert len(str(raised.value)) < 500


@pytest.mark.parametrize("make", [json_lines, tar_of_json, listed, own_class])
def test_half_a_character_is_refused_with_its_place(make, tmp_path):
    with pytest.raises(md.DataError, match=r"ud83d") as raised:
        read_captions(make(tmp_path, ["a", HALF_AN_EMOJI, "c"]))
    raised.match(PLACES[make])


@pytest.mark.parametrize(
    ("make", "place"), [(text_files, r"second\.png"), (tar_of_texts, r"second\.txt"), (csv_table, r"train\.csv")]
)
def test_half_a_character_in_a_text_file_is_a_fault_of_its_encoding(make, place, tmp_path):
    with pytest.raises(md.DataError, match=r"(?i)utf-8") as raised:
        read_captions(make(tmp_path, ["a", HALF_AN_EMOJI, "c"]))
    raised.match(place)


@pytest.mark.parametrize("captions", [["a 😀", HALF_AN_EMOJI, "c"], ["a", r"b \ud83d", HALF_AN_EMOJI]])
def test_half_a_character_in_a_coco_file_is_shown_where_it_lies(captions, tmp_path):
    with pytest.raises(md.ConfigError, match=r'train2017\.json has \\ud83d at byte \d+ .*"a cat \\ud83d\)'):
        coco(tmp_path, captions)


def test_a_long_caption_in_shards_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mindcv_data.columns.kinds.text._MOST_CHARACTERS", 10**6)
        md.pack_dataset(listed(tmp_path, ["a", "x" * 10**6, "c"]), tmp_path / "packed/train")
    with pytest.raises(md.DataError, match=r"shard\.00000.*limit"):
        read_captions(md.create_dataset(root=tmp_path / "packed"))

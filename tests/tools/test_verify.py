import json
import struct

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.columns.kinds.classes import OneClass
from mindcv_data.columns.kinds.floats import Floats
from mindcv_data.formats.shards.encodings import encode_pixels
from mindcv_data.formats.shards.sidecar import Roster
from mindcv_data.formats.shards.writer import ShardWriter
from mindcv_data.images import limits
from mindcv_data.tools.cli import main
from mindcv_data.transforms.decode import Decode
from support.data import encode, numbered, picture, rows, write_folder

DEEP = np.array([[0, 1365, 4095]], np.uint16)


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main([*map(str, words), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def write_shards(root, encoding, images, labels, kind=OneClass):
    (root / "train").mkdir()
    writer = ShardWriter(str(root / "train"), encoding, {"label": kind()}, 2**20, None, ["sha256"])
    for image, label in zip(images, labels, strict=True):
        writer.add(image, {"label": label})
    writer.finish(Roster(range(len(images)), None), class_names=["a", "b"], class_counts=[], image_shape=None)


@pytest.mark.parametrize("form", ["file", "pil"])
def test_twelve_bits_stop_every_command_until_the_advice_is_followed(run, tmp_path, form, capsys):
    if form == "pil":
        write_shards(tmp_path, "pil", [struct.pack("<3I4s", 3, 1, 4, b"I;16") + DEEP.tobytes()], [0])
    else:
        (tmp_path / "train/a").mkdir(parents=True)
        Image.fromarray(DEEP).save(tmp_path / "train/a/1.png")
    stated = "value_range=[0,4095]"
    (fault,) = run("verify", tmp_path, status=1)["splits"]["train"]["damaged"]
    assert fault["error"].endswith(f"{stated}.")
    for command in (["stats"], ["preview", "--out=grid.png"], ["pack", "--out=dark"]):
        assert main([command[0], str(tmp_path), *command[1:]]) == 1
        assert stated in capsys.readouterr().err
    assert run("verify", tmp_path, stated)["ok"]
    assert run("stats", tmp_path, stated)["mean"] == pytest.approx([340 / 3] * 3)
    run("pack", tmp_path, stated, "--encoding=raw", "--out=raw")
    for root in (tmp_path, "raw"):
        loader = md.create_loader(md.create_dataset(root=root), 1, transform=[Decode(value_range=(0, 4095))])
        assert rows(loader)[0][0][0, 0, :, 0].tolist() == [0, 85, 255]


def test_damage_that_still_decodes_is_a_fault(run, tmp_path):
    jpeg = encode(picture()).tobytes()
    png = bytearray(encode(Image.fromarray(picture()).convert("P"), "PNG"))
    png[png.index(b"PLTE") + 40] ^= 255
    (tmp_path / "train/a").mkdir(parents=True)
    (tmp_path / "train/a/1.jpg").write_bytes(jpeg[:-2] + bytes(range(128, 160)) + jpeg[-2:])
    (tmp_path / "train/a/2.png").write_bytes(png)
    (tmp_path / "train/a/3.jpg").write_bytes(jpeg)
    unreadable = run("verify", tmp_path, status=1)["splits"]["train"]["unreadable"]
    assert [bad["file"][-5:] for bad in unreadable] == ["1.jpg", "2.png"]


def test_every_damaged_shard_is_named_once(run, tmp_path):
    md.pack_dataset(numbered(20), tmp_path / "train", shard_size=1200)
    (tmp_path / "train/shard.00000.mds").write_bytes(b"cut")
    (tmp_path / "train/shard.00003.mds").unlink()
    first, second = run("verify", tmp_path, status=1)["splits"]["train"]["damaged"]
    assert "shard.00000.mds is damaged" in first["error"]
    assert "shard.00003.mds: No such file" in second["error"]
    assert first["num_samples"] == second["num_samples"] == 4


def test_every_bad_label_and_array_is_named(run, tmp_path):
    images = [encode_pixels(np.full((2, 2, channels), n, np.uint8)) for n, channels in enumerate([3, 3, 2, 4])]
    write_shards(tmp_path, "ndarray", images, [-1, 7, 0, 1])
    facts = run("verify", tmp_path, status=1)["splits"]["train"]
    assert [bad["error"][:8] for bad in facts["damaged"]] == ["sample 0", "sample 1"]
    assert [bad["file"][:8] for bad in facts["unreadable"]] == ["sample 2"]


def test_a_label_that_is_not_a_number(run, tmp_path):
    image = encode_pixels(np.zeros((2, 2, 3), np.uint8))
    write_shards(tmp_path, "ndarray", [image], [np.nan], Floats)
    assert "not a finite number" in run("verify", tmp_path, status=1)["splits"]["train"]["damaged"][0]["error"]


def test_a_lack_of_memory_names_the_file(run, tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    root = write_folder(tmp_path, ["train"], "a", 2)
    monkeypatch.setattr("mindcv_data.images.jpeg.decode", exhausted)
    monkeypatch.setattr("mindcv_data.kernel.absence", "it would decode them")
    with pytest.raises(limits.ImageMemoryError, match=r"a/00\.jpg: there is not enough memory"):
        md.compute_mean_std(md.create_dataset(root=root))
    assert len(run("verify", root, status=1)["splits"]["train"]["unreadable"]) == 2

import os
import re
import warnings

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.transforms.decode import Decode
from support.data import assert_same, column, encode, picture, rows, write_folder

both_backends = pytest.mark.parametrize("backend", ["fused", "native"])


@pytest.fixture
def root(tmp_path):
    root = write_folder(tmp_path / "data", ["train"], count=8)
    (root / "train/a/03.jpg").write_bytes((root / "train/a/03.jpg").read_bytes()[:700])
    (root / "train/c/07.jpg").write_bytes(b"")
    return root


def make(root, batch, backend="fused", training=False, sampling=None, **options):
    ops = md.create_transforms(image_resize=16, backend=backend)
    dataset = md.create_dataset(root=root, **sampling or {"shuffle": False})
    return md.create_loader(dataset, batch, is_training=training, transform=ops, **{"on_error": "replace"} | options)


@both_backends
def test_raise_names_the_file_and_writes_nothing(root, backend):
    with pytest.raises(md.CorruptDataError, match=r"a/03\.jpg.*on_error='replace'"):
        rows(make(root, 4, backend, on_error="raise"))
    assert not os.listdir()


@both_backends
def test_training_takes_the_next_sample_and_its_label_and_warns_once(root, backend):
    loader = make(root, 24, backend, training=True)
    with pytest.warns(md.DataWarning) as caught:
        ((images, labels),), _ = rows(loader), rows(loader)
    assert len(caught) == 2
    assert "a/03.jpg" in str(caught[0].message)
    assert np.array_equal(images[[3, 23]], images[[4, 0]])
    assert labels.tolist() == [0] * 8 + [1] * 8 + [2] * 7 + [0]


@pytest.mark.filterwarnings("ignore::mindcv_data.DataWarning")
def test_substitutes_do_not_depend_on_the_world_size(root):
    ranks = [rows(make(root, 2, training=True, sampling={"num_shards": 2, "shard_id": rank})) for rank in range(2)]
    for (images, _), (even, _), (odd, _) in zip(
        rows(make(root, 4, training=True, sampling={"seed": 0})), *ranks, strict=True
    ):
        assert_same([(images[::2], images[1::2])], [(even, odd)])


@both_backends
@pytest.mark.filterwarnings("ignore::mindcv_data.DataWarning")
def test_evaluation_leaves_it_out(root, backend):
    loader = make(root, 1, backend)
    assert column(loader) == [0] * 7 + [1] * 8 + [2] * 7
    assert loader.state_dict()["epoch"] == 1
    assert np.flatnonzero(~np.array(column(make(root, 5, backend, pad_eval=True), 2))).tolist() == [3, 23, 24]


def test_too_many_bad_files_stop_the_run(root):
    for path in sorted(root.rglob("*.jpg"))[::2]:
        path.write_bytes(b"")
    with warnings.catch_warnings(), pytest.raises(md.CorruptDataError, match="more than 10 samples"):
        warnings.simplefilter("ignore")
        rows(make(root, 4, training=True))


@pytest.mark.filterwarnings("ignore::mindcv_data.DataWarning")
@pytest.mark.parametrize("bad_files", [15, 16])
def test_the_limit_on_bad_files_is_one_ranks_share(bad_files):
    files = [encode(picture(0, 8, 8)).tobytes()] * 3000
    files[2 : 2 + 4 * bad_files : 4] = [b""] * bad_files  # all among the 1,500 samples of rank 0
    dataset = md.from_samples(files, [0] * 3000, shuffle=False, num_shards=2, shard_id=0)
    loader = md.create_loader(dataset, 500, is_training=True, transform=[Decode()], on_error="replace")
    if bad_files == 15:
        assert len(column(loader)) == 1500
        return
    with pytest.raises(md.CorruptDataError, match="more than 15 samples"):
        rows(loader)


def test_decoding_into_memory_changes_no_pixel_and_no_error(root):
    jpeg = encode(picture()).tobytes()
    palette = bytearray(encode(Image.fromarray(picture()).convert("P"), "PNG"))
    palette[palette.index(b"PLTE") + 40] ^= 255
    (root / "train/b/00.jpg").write_bytes(jpeg[:-2] + bytes(range(128, 160)) + jpeg[-2:])
    (root / "train/b/01.jpg").write_bytes(palette)
    (root / "train/b/02.jpg").write_bytes(jpeg[:-2] + bytes(99))
    (root / "train/b/03.jpg").write_bytes(encode(picture()[:, :, 0] * np.uint16(257), "PNG"))

    def outcome(in_memory):
        dataset = md.create_dataset(root=root, shuffle=False)
        ops = md.create_transforms(image_resize=16, crop_pct=1)
        with pytest.raises(md.CorruptDataError) as raised:
            rows(md.create_loader(dataset, 4, transform=ops, in_memory=in_memory))
        with pytest.warns(md.DataWarning) as caught:
            batches = rows(md.create_loader(dataset, 4, transform=ops, in_memory=in_memory, on_error="replace"))
        return batches, [str(raised.value), *(str(warning.message) for warning in caught)]

    plain_batches, plain_messages = outcome(None)
    held_batches, held_messages = outcome("decoded")
    assert_same(plain_batches, held_batches)
    assert held_messages == plain_messages
    named = [re.search(r"\w/\d\d", message[message.index("train") :])[0] for message in plain_messages]
    assert named == ["a/03", "a/03", "b/00", "b/01", "c/07"]

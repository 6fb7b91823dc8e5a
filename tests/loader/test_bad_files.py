import os
import warnings

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from support.data import assert_same, column, rows, write_folder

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


@both_backends
def test_a_doubtful_image_warns_once_until_its_range_is_stated(tmp_path, backend):
    (tmp_path / "train/a").mkdir(parents=True)
    for name in ("1.png", "2.png"):
        Image.fromarray(np.arange(0, 4096, 16, np.uint16).reshape(16, 16)).save(tmp_path / "train/a" / name)
    with pytest.warns(md.DataWarning, match=r"a/\d\.png may be misread.*value_range") as caught:
        rows(make(tmp_path, 1, backend))
    assert len(caught) == 1
    ops = md.create_transforms(value_range=(0, 4080), backend=backend)[:1]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        images = rows(md.create_loader(md.create_dataset(root=tmp_path), 1, transform=ops))[0][0]
    assert images[0, :, :, 0].ravel().tolist() == list(range(256))
    with pytest.warns(md.DataWarning, match="an image may be misread"):
        md.create_transforms()[0]((tmp_path / "train/a/1.png").read_bytes())

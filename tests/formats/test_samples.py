import io
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mindcv_data as md
from support.data import assert_same, column, encode, picture, rows, write_folder

TRAIN = md.create_transforms("", 40, True)
PLAIN = md.create_transforms("cifar10", 4)
BLANK = np.zeros((4, 4, 3), np.uint8)


class Lazy:
    def __init__(self, items):
        self.items, self.asked = items, []

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        self.asked.append(index)
        return self.items[index]() if callable(self.items[index]) else self.items[index]


def batch(dataset, **options):
    loader = md.create_loader(dataset, len(dataset), **{"transform": PLAIN} | options)
    return next(loader.create_dict_iterator(output_numpy=True))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = write_folder(tmp_path_factory.mktemp("pets"), ["train"])
    return root, sorted(root.rglob("*.jpg"))


@pytest.mark.parametrize(
    "form", [str, lambda p: p, lambda p: p.read_bytes(), Image.open, lambda p: Image.open(p).convert("RGB")]
)
@pytest.mark.parametrize("shape", ["images", "pairs", "dicts", "class"])
def test_any_item_gives_the_folders_batches(files, form, shape):
    root, paths = files
    names = [path.parent.name for path in paths]
    pairs = list(zip(map(form, paths), names, strict=True))
    sampling = {"num_shards": 2, "shard_id": 1, "num_aug_repeats": 2}
    dataset = {
        "images": lambda: md.from_samples([image for image, _ in pairs], names, **sampling),
        "pairs": lambda: md.from_samples(pairs, **sampling),
        "dicts": lambda: md.from_samples([{"Img": x, "label": y, "note": "text"} for x, y in pairs], **sampling),
        "class": lambda: md.from_samples(Lazy(pairs), class_names=["a", "b", "c"], **sampling),
    }[shape]()
    folder = md.create_dataset(root=root, **sampling)
    assert_same(*(rows(md.create_loader(one, 4, False, True, 0.5, transform=TRAIN)) for one in (dataset, folder)))
    assert (dataset.info.class_names, dataset.info.class_counts) == (["a", "b", "c"], [4, 4, 4])


def test_a_pillow_image_is_upright_whether_or_not_it_was_loaded():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(picture(0, 8, 12), "PNG", exif=exif).tobytes()
    dataset = md.from_samples([data, Image.open(io.BytesIO(data)), Image.open(io.BytesIO(data)).convert("RGB")])
    assert (batch(dataset, transform=PLAIN[:1])["image"] == np.rot90(picture(0, 8, 12), -1)).all()


def test_a_hugging_face_dataset(files):
    datasets = pytest.importorskip("datasets")
    root, paths = files
    features = datasets.Features({"pic": datasets.Image(), "labels": datasets.ClassLabel(names=["a", "b", "c"])})
    columns = {"pic": [{"bytes": p.read_bytes(), "path": p.name} for p in paths], "labels": np.arange(12) // 4}
    ours = md.from_samples(datasets.Dataset.from_dict(columns, features))
    assert ours.info.class_names == ["a", "b", "c"]
    assert rows(ours)[0][0].ndim == 1  # undecoded, for our own decoder
    assert_same(*(rows(md.create_loader(one, 5, transform=TRAIN)) for one in (ours, md.create_dataset(root=root))))


def test_items_are_read_when_they_are_needed():
    samples = Lazy([(BLANK, number % 7) for number in range(5000)])
    loader = md.create_loader(md.from_samples(samples), 50, False, True, 1.0, num_classes=7, transform=PLAIN)
    state = loader.state_dict()
    assert len(set(samples.asked)) <= 5 + 16 + 32  # for the columns, the fingerprint and the depth
    samples.asked.clear()
    loader.load_state_dict(state | {"offset": 4900})
    assert len(rows(loader)) == 2
    assert len(samples.asked) == 100


@pytest.mark.parametrize("thread_safe", [False, True])
def test_a_class_is_asked_for_one_item_at_a_time_unless_it_says_otherwise(thread_safe, monkeypatch):
    monkeypatch.setattr("mindcv_data.batching.options.worker_count", int)
    buffer, turn, clashes = BLANK.copy(), threading.Lock(), []

    def item(number):
        if not turn.acquire(blocking=False):
            clashes.append(number)
            return BLANK, number
        buffer[:] = number  # one buffer for all
        time.sleep(0.001)
        turn.release()
        return buffer, number

    dataset = md.from_samples(Lazy([lambda n=n: item(n) for n in range(96)]), thread_safe=thread_safe)
    found = batch(dataset, transform=PLAIN[:1], num_parallel_workers=4)
    assert bool(clashes) == thread_safe
    assert thread_safe or (found["image"][:, 0, 0, 0] == found["label"]).all()


def test_a_class_that_augments_says_what_it_loses():
    dataset = md.from_samples(Lazy([lambda: np.random.default_rng().integers(0, 255, (4, 4), np.uint8)] * 3))
    with pytest.warns(md.DataWarning, match="other pixels each time"):
        md.create_loader(dataset, 1, transform=PLAIN).state_dict()


def test_the_fingerprint_follows_the_data_and_not_its_place(tmp_path):
    def state(root, change=lambda paths: paths, labels=tuple(range(24))):
        paths = change(sorted(write_folder(tmp_path / root).rglob("*.jpg")))
        return md.create_loader(md.from_samples(paths, labels), 1, transform=PLAIN).state_dict()

    assert state("here") == state("there")
    assert state("here") != state("here", lambda paths: [paths[0], paths[1], paths[3], paths[2], *paths[4:]])
    assert state("here") != state("here", labels=[0, 1, 1, *range(3, 24)])


HOT = np.float32([[1, 0, 1], [0, 1, 0], [0, 0, 0]])
TARGETS = [
    ([2, 0, 1], {}, np.int32([2, 0, 1]), None),
    (np.array([[True], [False], [True]]), {}, np.int32([1, 0, 1]), None),
    (["dog", "cat", "dog"], {}, np.int32([1, 0, 1]), ["cat", "dog"]),
    (["dog", "cat", "dog"], {"class_names": ["emu", "dog", "cat"]}, np.int32([1, 2, 1]), ["emu", "dog", "cat"]),
    ([["c", "a"], {"b"}, []], {}, HOT, ["a", "b", "c"]),
    ([[0, 2], [1], []], {}, HOT, None),
    (HOT.astype(np.int64), {}, HOT, None),
    ([[0, 2], [1, 2], [0, 1]], {"label_type": "multilabel"}, np.float32([[1, 0, 1], [0, 1, 1], [1, 1, 0]]), None),
    ([0.75, 2, -1.5], {}, np.float32([0.75, 2, -1.5]), None),
    ([3, 2, 1], {"label_type": "float"}, np.float32([3, 2, 1]), None),
    (np.array([1.0, 0.0, 2.0]), {"label_type": "class"}, np.int32([1, 0, 2]), None),
    (np.eye(3, 2) / 3, {}, np.float32(np.eye(3, 2) / 3), None),
]


@pytest.mark.parametrize(("labels", "options", "expected", "names"), TARGETS)
@pytest.mark.parametrize("make", [md.from_arrays, md.from_samples])
def test_targets_come_out_as_they_went_in_also_from_shards(make, labels, options, expected, names, tmp_path):
    dataset = make([BLANK] * 3, labels, shuffle=False, **options)
    assert_same([[batch(dataset, is_training=True)["label"], dataset.info.labels]], [[expected] * 2])
    md.pack_dataset(dataset, tmp_path / "train")
    packed = md.create_dataset(root=tmp_path)
    found = batch(packed, with_index=True)
    assert_same(
        [[found["label"], packed.info.labels[found["index"]]]], [[expected[packed.info.ids[found["index"]]]] * 2]
    )
    assert dataset.info.class_names == packed.info.class_names == names
    assert dataset.info.class_counts == packed.info.class_counts


def test_no_labels_and_further_columns(tmp_path):
    items = [
        {"image": BLANK, "id": f"n{n}", "box": [n, 0.5], "x": n, "seen": n > 1, "words": [1] * n} for n in range(3)
    ]
    dataset = md.from_samples(items)
    md.pack_dataset(dataset, tmp_path / "train")
    for one in (dataset, md.create_dataset(root=tmp_path)):
        found = batch(one, with_index=True)
        assert list(found) == ["image", "box", "x", "seen", "index"]
        assert one.info.ids[found["index"]] == [f"n{n}" for n in found["x"]]
        assert (found["box"].tolist(), found["seen"].dtype) == ([[n, 0.5] for n in found["x"]], bool)
        assert (one.info.labels, one.info.num_classes, one.info.class_counts) == (None, None, None)
    assert list(batch(md.from_samples(items, columns=["x"]))) == ["image", "x"]
    assert list(batch(md.from_samples([(BLANK, -1)], False))) == list(batch(md.from_arrays([BLANK]))) == ["image"]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ("folder", {}, "samples='folder'"),
        ([], {}, "at least one"),
        ([np.zeros((3, 8, 8), np.float32)], {}, r"item 0: its image is float32 of shape \(3, 8, 8\)"),
        ([(BLANK, 1, 2)], {}, "3 parts"),
        ([{"photo": BLANK}], {}, "'photo'.*image_column"),
        ([(BLANK, 0), (BLANK, -1)], {}, "sample 1 has the label -1"),
        ([(BLANK, float("nan"))], {}, "label nan"),
        ([(BLANK, [3, 4]), (BLANK, [5, 9])], {}, "several classes or a value"),
        ([(BLANK, "emu")], {"class_names": ["cat"]}, "'emu'.*class_names"),
        (Lazy([(BLANK, "cat")]), {}, "Pass class_names"),
        (Lazy([(BLANK, 0.75 if n == 1 else 1) for n in range(30)]), {}, "item 1 has the label 0.75.*label_type"),
        (Lazy([{"image": BLANK, "n": 0.5 if n == 1 else 1} for n in range(30)]), {}, "item 1 has n=0.5"),
        ([BLANK], {"ids": ["a", "b"]}, "ids="),
        ([BLANK], {"shufle": True}, "Did you mean 'shuffle'"),
    ],
)
def test_bad_samples(samples, options, message):
    with pytest.raises(md.ConfigError, match=message):
        batch(md.from_samples(samples, **options))


leaves = st.none() | st.booleans() | st.integers(-1, 4) | st.floats() | st.sampled_from("ab")


@given(st.lists(leaves | st.lists(leaves | st.lists(leaves, max_size=2), max_size=3), min_size=1, max_size=3))
def test_any_labels_give_a_column_or_our_error(labels):
    try:
        dataset = md.from_arrays([BLANK] * len(labels), labels)
    except md.ConfigError as error:
        assert "label" in str(error)
    else:
        assert np.isfinite(dataset.info.labels).all()
        assert len(dataset.info.labels) == len(labels)


@pytest.mark.parametrize("rows_of", [HOT[:2], np.float32([[0.2, 0.8, 0], [0.5, 0, 0.5]])])
def test_mixing_works_on_rows(rows_of):
    dataset = md.from_arrays([BLANK, BLANK + 200], rows_of, shuffle=False)
    found = batch(dataset, is_training=True, mixup=4.0, transform=md.create_transforms("cifar10", 4, mean=0, std=200))
    other = found["image"][0].mean()
    assert 0 < other < 1
    assert np.allclose(found["label"][0], (1 - other) * rows_of[0] + other * rows_of[1], atol=1e-5)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ((BLANK, 0.5), "a value to regress"),
        ((BLANK, [0.5, 0.9]), "do not add up to 1"),
        (BLANK, "need labels"),
        ({"image": BLANK, "label": 1, "age": 3}, "'age'"),
    ],
)
def test_mixing_refuses_what_it_cannot_mix(item, message):
    with pytest.raises(md.ConfigError, match=message):
        batch(md.from_samples([item] * 2), is_training=True, mixup=1.0)


@pytest.mark.filterwarnings("ignore:cannot read")
@pytest.mark.parametrize("options", [{}, {"pad_eval": True}, {"is_training": True}])
@pytest.mark.parametrize("kind", ["folder", "paths", "part", "native"])
def test_the_index_ties_each_row_to_its_file(tmp_path, kind, options):
    (tmp_path / "train/a").mkdir(parents=True)
    for number in range(13):
        Image.new("L", (6, 6), number).save(tmp_path / f"train/a/{number}.png")
    (tmp_path / "train/a/4.png").write_bytes(b"")
    seen, ops = [], md.create_transforms("cifar10", 4, mean=0, std=1, backend="native" if kind == "native" else None)
    for rank in range(3):
        sharding = {"num_shards": 3, "shard_id": rank}
        dataset = md.create_dataset(root=tmp_path, **sharding)
        if kind == "paths":
            dataset = md.from_samples(sorted(tmp_path.rglob("*.png")), **sharding)
        if kind == "part":
            dataset = md.split_dataset(dataset, {"train": 0.8, "val": 0.2})["train"]
        loader = md.create_loader(dataset, 2, transform=ops, on_error="replace", with_index=True, **options)
        for found in loader.create_dict_iterator(1, output_numpy=True):
            numbers = [int(name.rpartition("/")[2][:-4]) for name in dataset.info.ids[found["index"]]]
            assert numbers == found["image"][:, 0, 0, 0].tolist()
            seen += np.compress(found.get("valid", [True] * len(numbers)), numbers).tolist()
    readable = sorted(int(name.rpartition("/")[2][:-4]) for name in dataset.info.ids if not name.endswith("/4.png"))
    assert (sorted(set(seen)) if options.get("is_training") else sorted(seen)) == readable


def test_splits_statistics_and_memory(files):
    root, paths = files
    dataset = md.from_samples(Lazy([(path, number // 4) for number, path in enumerate(paths)]))
    folder = md.create_dataset(root=root)
    ours, theirs = (md.split_dataset(one, {"train": 0.75, "val": 0.25})["val"] for one in (dataset, folder))
    assert ours.info.ids == [str(root / "train" / name) for name in theirs.info.ids]
    assert md.compute_mean_std(ours) == md.compute_mean_std(theirs)
    assert column(md.create_loader(ours, 2, transform=PLAIN, in_memory=True)) == [0, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes in a name")
def test_packed_shards_keep_names_that_are_not_utf8(tmp_path):
    name = "猫".encode("gbk").decode(errors="surrogateescape")
    dataset = md.create_dataset(root=write_folder(tmp_path / "data", ["train"], [name, "b"], 2))
    md.pack_dataset(dataset, tmp_path / "train")
    packed = md.create_dataset(root=tmp_path).info
    assert (packed.class_names, sorted(packed.ids)) == (["b", name], sorted(dataset.info.ids))

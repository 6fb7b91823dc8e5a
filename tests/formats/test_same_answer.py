"""The same random table gives the same ids, labels, classes, splits and errors in every format."""

import random

import numpy as np
import pandas as pd
import pytest

import mindcv_data as md
from mindcv_data.formats import FORMATS
from support.data import encode, picture, rows, write_images
from support.formats import WRITERS

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
IMAGES = [encode(picture(number, 4, 4), "PNG").tobytes() for number in range(18)]
NAMES = ["ant", "bee", "cow", "sea lion", "é", "猫"]  # in sorted order


def hot(classes, width=6):
    return [float(number in classes) for number in range(width)]


def pair(number):
    return sorted({number, (number + 2) % 6} if number % 2 else {number})


# From a row's class, a number below 6: its columns' values, and its label. Then the class names, and any options.
CASES = {
    "names": (lambda n: {"label": NAMES[n]}, lambda n: n, NAMES, {}),
    "the only other column": (lambda n: {"breed": NAMES[n], "fold": 3}, lambda n: n, NAMES, {}),
    "label before y": (lambda n: {"y": 5 - n, "label": NAMES[n]}, lambda n: n, NAMES, {}),
    "numbers": (lambda n: {"Class": 2 * n}, lambda n: 2 * n, None, {}),
    "numbers named by a map": (lambda n: {"label": n}, lambda n: n, NAMES, {"class_map": NAMES}),
    "names in a map's order": (lambda n: {"label": NAMES[n]}, lambda n: 5 - n, NAMES[::-1], {"class_map": NAMES[::-1]}),
    "digits at their value": (lambda n: {"label": str(3 * n)}, lambda n: 3 * n, ..., {"class_map": "numeric"}),
    "digits sorted": (lambda n: {"label": str(3 * n)}, [0, 3, 4, 5, 1, 2].__getitem__, ..., {"class_map": "sorted"}),
    "floats": (lambda n: {"label": n + 0.25}, lambda n: n + 0.25, None, {}),
    "numbers to regress": (lambda n: {"age": n}, float, None, {"label_type": "float"}),
    "lists of names": (lambda n: {"labels": [NAMES[k] for k in pair(n)]}, lambda n: hot(pair(n)), NAMES, {}),
    "lists of numbers": (lambda n: {"labels": pair(n)}, lambda n: hot(pair(n)), None, {}),
    "Chinese commas": (
        lambda n: {"label": "\u3001".join(NAMES[k] for k in pair(n))},
        lambda n: hot(pair(n)),
        NAMES,
        {},
    ),
    "rows of bits": (lambda n: {"label": list(map(int, hot(pair(n))))}, lambda n: hot(pair(n)), None, {}),
    "a column for each class": (
        lambda n: {name: int(n % 3 == k) for k, name in enumerate(["X", "Y", "path"])},
        lambda n: hot([n % 3], 3),
        ["X", "Y", "path"],
        {},
    ),
    "1 and -1": (lambda n: {"bald": n % 2 * 2 - 1, "young": (n > 2) * 2 - 1}, lambda n: [n % 2, n > 2], ..., {}),
    "several floats": (
        lambda n: {"a": n / 4 + 0.1, "b": 1.5},
        lambda n: [1.5, n / 4 + 0.1],
        None,
        {"label_column": "b,a"},
    ),
}
# The columns' values, and what the error says.
FAULTS = {
    "two equal candidates": (lambda n: {"class": n, "target": n}, "label_column"),
    "no label": (lambda n: {"fold": n + 2}, "label_column=False"),
    "twins": (lambda n: {"label": ["Cat", "cat", "dog"][n % 3]}, "differ only in case"),
    "a huge number": (lambda n: {"label": 2_000_000_000 * (n == 4)}, "has the label '?2000000000'?.*from 0 to"),
    "a negative number": (lambda n: {"label": n - 1}, "has the label '?-1'?.*from 0 to"),
    "files as labels": (lambda n: {"label": f"Annotations/{n}.xml"}, "name files"),
    "classes or values": (lambda n: {"label": [n, n + 7]}, "label_type='multilabel' or label_type='float'"),
}
# Shards keep no examples of their values, so their labels must go by a usual name or be asked for. Their ids are
# their numbers, as reading a column costs a pass over all of them.
BY_VALUES = ("a column for each class", "1 and -1")


@pytest.fixture(params=WRITERS)
def store(request, tmp_path):
    def write(values_of, seed=0, splits=("train", "val")):
        chance = random.Random(seed)
        classes = [*chance.sample(range(6), 6), *chance.choices(range(6), k=6), *chance.choices([1, 3, 4], k=6)]
        table = [(f"{row:03}.png", IMAGES[row], *values_of(number).values()) for row, number in enumerate(classes)]
        parts = dict(zip(splits, [table[:12], table[12:]], strict=True))
        return WRITERS[request.param](tmp_path / f"set{seed}", parts, list(values_of(0))), classes

    write.format = request.param
    return write


@pytest.mark.parametrize("case", CASES)
def test_ids_labels_and_classes(store, case):
    values_of, label_of, names, options = CASES[case]
    if store.format == "mds" and case in BY_VALUES:
        options = {"label_column": list(values_of(0))}
    open_split, classes = store(values_of, seed=len(case))
    for split, numbers in (("train", range(12)), ("val", range(12, 18))):
        dataset = open_split(split, **options)
        expected = [label_of(classes[number]) for number in numbers]
        assert [image.tobytes() for image, _ in rows(dataset)] == [IMAGES[number] for number in numbers]
        np.testing.assert_allclose([label for _, label in rows(dataset)], expected, rtol=1e-6)
        np.testing.assert_allclose(dataset.info.labels, expected, rtol=1e-6)
        assert dataset.info.labels.dtype == (np.int32 if isinstance(expected[0], int) else np.float32)
        assert store.format == "mds" or dataset.info.ids == [f"{number:03}.png" for number in numbers]
        assert names is ... or dataset.info.class_names == names


@pytest.mark.parametrize("fault", FAULTS)
def test_errors(store, fault):
    values_of, message = FAULTS[fault]
    with pytest.raises(md.ConfigError, match=message):
        store(values_of)[0]("train")


def test_digits_stored_as_text_stop_where_their_orders_differ(store):
    open_split, classes = store(lambda n: {"label": str(3 * n)})
    if store.format == "csv":  # which has no types, so they are numbers
        assert open_split("train").info.labels.tolist() == [3 * number for number in classes[:12]]
        return
    with pytest.raises(md.ConfigError, match=r"class_map='numeric'.*class_map='sorted'"):
        open_split("train")


def test_whole_floats_are_floats(store):
    if store.format == "xlsx":
        pytest.skip("a workbook has one type of number")
    assert store(lambda n: {"label": float(n)})[0]("train").info.labels.dtype == np.float32


def test_splits_that_are_called_otherwise_share_their_classes(store):
    open_split, classes = store(lambda n: {"label": NAMES[n]}, splits=("train", "dev"))
    assert open_split("dev").info.labels.tolist() == classes[12:]


def test_no_labels_and_further_columns(store):
    open_split, classes = store(lambda n: {"label": n, "patient": f"p{n % 2}"})
    assert open_split("train", label_column=False).get_col_names() == ["image"]
    assert open_split("train").info.column("patient").tolist() == [f"p{number % 2}" for number in classes[:12]]


@pytest.mark.parametrize(
    "column",
    [
        lambda held: {"is_valid": held},
        lambda held: {"is_train": not held},
        lambda held: {"Usage": "PublicTest" if held else "Training"},
        lambda held: {"划分": "val" if held else "train"},
    ],
)
def test_a_column_of_splits_is_known_by_its_values(store, column):
    if store.format in ("frame", "mds") or (store.format == "mindrecord" and "划分" in column(True)):
        pytest.skip("this writer has a split column of its own, or the format cannot show this one")
    open_split, classes = store(lambda n: {"label": NAMES[n], **column(n == 2)})
    assert open_split("train").info.labels.tolist() == [number for number in classes[:12] if number != 2]
    assert len(open_split("train", split_column=False)) == 12


@pytest.mark.parametrize("case", CASES)
def test_samples_in_memory(case, tmp_path):
    values_of, label_of, names, options = CASES[case]
    table = pd.DataFrame([{"file_name": f"{number}.png", **values_of(number)} for number in range(6)])
    for number in range(6):
        (tmp_path / f"{number}.png").write_bytes(IMAGES[number])
    datasets = [md.from_samples(table, root=tmp_path, **options)]
    if len(values_of(0)) == 1 or case in BY_VALUES:
        datasets.append(md.from_samples(list(table.file_name), table.iloc[:, 1:], root=tmp_path, **options))
    if len(values_of(0)) == 1:
        datasets.append(md.from_arrays(np.zeros((6, 2, 2), np.uint8), list(table.iloc[:, 1]), **options))
    for dataset in datasets:
        np.testing.assert_allclose(dataset.info.labels, list(map(label_of, range(6))), rtol=1e-6)
        assert names is ... or dataset.info.class_names == names
    assert [
        image.tobytes() for image, _ in sorted(rows(datasets[0]), key=lambda row: IMAGES.index(row[0].tobytes()))
    ] == IMAGES[:6]


def test_every_format_has_a_writer():
    others = {"mds": "shards"}
    assert FORMATS.keys() - {others.get(name, name) for name in WRITERS} == {"imagenet_devkit"}  # one public set's


@pytest.mark.parametrize("writer", ["csv", "jsonl", "xlsx", "parquet table"])
def test_a_val_folder_takes_the_classes_of_a_training_table(writer, tmp_path):
    WRITERS[writer](tmp_path, {"train": [("0.png", IMAGES[0], "cat"), ("1.png", IMAGES[1], "dog")]}, ["label"])
    write_images(tmp_path, "val/dog/9.jpg")
    assert md.create_dataset(root=tmp_path, split="val").info.labels.tolist() == [1]

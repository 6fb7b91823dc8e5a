"""Which files and rows are a split."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindcv_data as md
from support.data import write_folder, write_images
from support.opening import PNG, in_order, labels_in, load_state, state_of, with_table

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")


def save_parquet(path, *numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": [PNG[number] for number in numbers], "label": numbers}), path)


def test_a_file_in_two_splits_of_a_table_stops_unless_each_has_its_own(images, tmp_path):
    text = "id,label,split\n0,a,train\n1,b,train\n0.jpg,a,val"
    assert len(with_table(images, text, "train")) == 2
    with pytest.raises(md.ConfigError, match=r"1 of the 1 images .*/0\.jpg"):
        with_table(images, text, "val")
    apart = write_images(tmp_path / "apart", "train/0.jpg", "train/1.jpg", "val/0.jpg")
    assert [len(with_table(apart, text, split)) for split in ("train", "val")] == [2, 1]


def test_fastais_table_gives_both_splits_and_a_frame_must_choose(images):
    text = "path,label,is_valid\n0.jpg,a,False\n1.jpg,b,True\n2.jpg,b,False"
    assert [with_table(images, text, split, "train.csv").info.ids for split in ("train", "val")] == [
        ["0.jpg", "2.jpg"],
        ["1.jpg"],
    ]
    frame = pd.read_csv(images / "train.csv")
    with pytest.raises(md.ConfigError, match="Pass one as split"):
        md.from_samples(frame, root=images)
    assert md.from_samples(frame, root=images, split="val").info.labels.tolist() == [1]


def test_a_workbook_with_a_sheet_for_each_split(images):
    with pd.ExcelWriter(images / "labels.xlsx") as book:
        pd.DataFrame({"id": [0, 2], "label": ["a", "b"]}).to_excel(book, sheet_name="Train", startrow=2)
        pd.DataFrame({"id": [1], "label": ["b"]}).to_excel(book, sheet_name="Val")
        pd.DataFrame({"notes": ["hello"]}).to_excel(book, sheet_name="About")
    assert [labels_in(images, split, labels="labels.xlsx") for split in ("train", "val")] == [[0, 1], [1]]


def test_further_parts_of_a_split_are_read_or_stop(tmp_path):
    save_parquet(tmp_path / "train.parquet", 0)
    earlier = state_of(in_order(tmp_path, "train"))
    save_parquet(tmp_path / "train_part2.parquet", 1)
    assert labels_in(tmp_path, "train") == [0, 1]
    with pytest.raises(md.ConfigError, match="data_fingerprint"):
        load_state(earlier, in_order(tmp_path, "train"))
    load_state(earlier, in_order(tmp_path, "train.parquet"))
    save_parquet(tmp_path / "train_clean.parquet", 2)
    with pytest.raises(md.DatasetNotFoundError, match="could mean"):
        in_order(tmp_path, "train")


def test_a_card_names_the_splits(tmp_path):
    for number, name in enumerate(["a/deep/one.parquet", "a/deep/two.parquet", "b.parquet"]):
        save_parquet(tmp_path / "set" / name, number)
    card = "configs:\n- data_files:\n  - {split: train, path: 'a/**'}\n  - {split: test, path: b.parquet}"
    (tmp_path / "set/README.md").write_text(f"---\n{card}\n---\n# Pets")
    assert [labels_in(tmp_path / "set", split) for split in ("train", "test")] == [[0, 1], [2]]


@pytest.mark.filterwarnings("default::mindcv_data.DataWarning")
@pytest.mark.parametrize("status", [403, 404])
def test_a_forbidden_split_is_not_passed_over_in_silence(tmp_path, serve, recwarn, status):
    md.pack_dataset(md.create_dataset(root=write_folder(tmp_path / "pets", count=1)), tmp_path / "packed/train")
    server = serve(tmp_path / "packed")
    server.missing = status
    config = {"data_dir": server.url, "batch_size": 1}
    if status == 403:
        with pytest.raises(md.DatasetNotFoundError, match=r"val split is missing or withheld.*set val_split to none"):
            md.create_loaders(config)
        config["val_split"] = None
    assert md.create_loaders(config).val is None
    md.create_loaders(config | {"val_split": None, "test_split": None})
    said = [str(warning.message) for warning in recwarn if warning.category is md.DataWarning]
    assert ["without test" in text and "HTTP 403" in text for text in said] == [True] * (status == 403)


def test_a_split_as_people_type_it(tmp_path):
    write_images(tmp_path, *(f"{number}.jpg" for number in range(4)))

    def training_ids(*splits):
        lines = [f"{number}.jpg,{number % 2},{split}\n" for number, split in enumerate(splits)]
        (tmp_path / "labels.csv").write_text("file,label,split\n" + "".join(lines))
        return list(md.create_dataset(root=tmp_path, labels="labels.csv").info.ids)

    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "train")
    assert training_ids("Train.", full_width, "val", "unused") == ["0.jpg", "1.jpg"]
    with pytest.raises(md.ConfigError, match="'trian', which looks like 'train'"):
        training_ids("train", "trian", "val", "val")

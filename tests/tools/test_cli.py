import json
import shutil

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.columns.kinds.classes import OneClass
from mindcv_data.tools.cli import main
from support.data import output_of, shared, start_python, write_cifar, write_folder, write_images


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main([str(word) for word in words]) == status
        out, err = capsys.readouterr()
        assert not (out and err)
        return json.loads(out) if "--json" in words else out + err

    return run


@pytest.fixture
def root(tmp_path):
    return write_folder(tmp_path / "pets")


def test_download(run, serve, tmp_path):
    assert run("download", "mnist", tmp_path, f"mirrors={serve(shared('mnist')).url}") == f"{tmp_path}/mnist\n"
    assert run("stats", "mnist", tmp_path) == "mean: [33.318]\nstd: [78.567]\n"


def test_info(run, root, tmp_path):
    (tmp_path / "pets.yaml").write_text(f"data_dir: {root}\nbatch_size: 9\nmixup: 0.2")
    report = run("info", tmp_path / "pets.yaml", "--json", "batch_size=5", "auto_augment=v0")
    assert [(facts["steps_per_epoch"], facts["class_counts"]) for facts in report["splits"].values()] == [
        (2, [4] * 3),
        (3, [4] * 3),
    ]
    names = [text.partition("(")[0] for text in report["transforms"]["train"]]
    assert names == [
        "Decode",
        "RandomResizedCrop",
        "RandomHorizontalFlip",
        "AutoAugment",
        "Normalize",
        "HWC2CHW",
        "Mixup",
    ]
    assert "train: 12 samples, 3 classes, 4 in each" in run("info", root)


def test_preview_shows_the_pixels(run, tmp_path):
    (tmp_path / "train/a").mkdir(parents=True)
    Image.new("RGB", (50, 50), (200, 30, 90)).save(tmp_path / "train/a/1.png")
    run("preview", tmp_path, "--same", 0, "--count", 3, "color_jitter=0", "image_resize=120")
    pixels = np.asarray(Image.open("preview.png"))
    assert (pixels == (200, 30, 90)).all(axis=2).sum() == 3 * 120 * 120
    assert OneClass().describe(np.array([0.25, 0, 0.75]), "abc".__getitem__) == ["0.75 c", "0.25 a"]


def test_bench_names_each_stage(run, root):
    report = run("bench", root, "batch_size=4", "cutmix=1", "--seconds", 0.1, "--json")
    stages = [
        "read",
        "Decode + RandomResizedCrop",
        "RandomHorizontalFlip",
        "ColorJitter",
        "Normalize + HWC2CHW",
        "mixing",
    ]
    assert list(report["stage_ms_per_image"]) == stages


def test_stats_can_be_pasted_into_a_config(run, root, tmp_path):
    (tmp_path / "pasted.yaml").write_text(run("stats", root))
    config = md.load_config(tmp_path / "pasted.yaml")
    assert np.allclose([config.mean, config.std], md.compute_mean_std(md.create_dataset(root=root)), atol=1e-2)


def test_verify(run, root):
    shutil.rmtree(root / "val/c")
    (root / "train/a/notes.txt").touch()
    text = run("verify", root)
    assert all(part in text for part in ("none of c", "notes.txt", "No faults."))
    (root / "train/a/00.jpg").write_bytes(b"\xff\xd8")
    shutil.copy(root / "train/a/01.jpg", root / "val/a/leak.jpg")
    shutil.copy(root / "train/b/01.jpg", root / "train/c/twin.jpg")
    report = run("verify", root, "--json", status=1)
    assert [bad["file"] for bad in report["splits"]["train"]["unreadable"]] == [str(root / "train/a/00.jpg")]
    assert report["shared_between_splits"] == [[str(root / "train/a/01.jpg"), str(root / "val/a/leak.jpg")]]
    assert report["conflicting_labels"] == [[str(root / "train/b/01.jpg"), str(root / "train/c/twin.jpg")]]


@pytest.mark.parametrize("stray", ["val/zebra/1.jpg", "test/zebra/1.jpg"])
def test_verify_reports_a_class_that_train_lacks(run, root, stray):
    assert "'zebra'" in run("verify", write_images(root, stray, seed=99), status=1)


def test_pack_writes_every_split_once(run, tmp_path):
    write_cifar(tmp_path / "cifar")
    assert list(run("pack", "cifar10", tmp_path / "cifar", "--out", "packed", "--json")["paths"]) == ["train", "test"]
    assert run("verify", "cifar10", "packed", "--json")["splits"]["test"]["num_samples"] == 6
    assert "already holds" in run("pack", "cifar10", tmp_path / "cifar", "--out", "packed", status=1)


@pytest.mark.parametrize(
    "words", [["absent.yaml"], ["absent"], ["mnist", ".", "batchsize=3"], ["mnist", ".", "hflip=2"], []]
)
def test_an_error_is_one_line(run, words):
    text = run("info", *words, status=1)
    assert text.startswith("mindcv-data: error: ")
    assert text.count("\n") == 1


def test_no_command_loads_mindspore(root):
    code = """
    import sys, mindcv_data
    from mindcv_data.tools.cli import main
    for command in (["info"], ["stats"], ["verify"], ["preview"], ["pack", "--out=packed"]):
        assert main([*command, sys.argv[1]]) == 0
    print("mindspore" in sys.modules)
    """
    assert output_of(start_python(code, root)).endswith("False\n")


def test_stats_of_very_dark_images_can_be_pasted_too(run, tmp_path):
    (tmp_path / "train/a").mkdir(parents=True)
    Image.fromarray(np.eye(100, dtype=np.uint8) * 50).save(tmp_path / "train/a/1.png")
    (tmp_path / "pasted.yaml").write_text(f"data_dir: {tmp_path}\n" + run("stats", tmp_path))
    assert "Normalize(mean=(0.5" in run("info", tmp_path / "pasted.yaml")


def test_preview_names_each_tile(run, root):
    tiles = run("preview", root, "--count", 12, "--json")["tiles"]
    assert sorted((tile["index"], tile["id"]) for tile in tiles) == list(
        enumerate(md.create_dataset(root=root).info.ids)
    )
    assert "wall time" in run("bench", root, "batch_size=4", "--seconds", 0.1)


@pytest.mark.parametrize("labels", [None, [0.5, 2.0], [["a", "b"], []]])
def test_every_command_takes_any_target(run, tmp_path, labels):
    md.pack_dataset(md.from_arrays(np.arange(32, dtype=np.uint8).reshape(2, 4, 4), labels), tmp_path / "train")
    for command in (["info"], ["preview"], ["stats"], ["verify"], ["bench", "--seconds=0.1"]):
        assert run(*command, tmp_path, "batch_size=2")


def test_split_chooses_what_is_shown(run, root):
    write_images(root, "val/a/only.jpg")
    assert "a/only.jpg" in [tile["id"] for tile in run("preview", root, "--split=val", "--json")["tiles"]]


def test_info_shows_the_balance_after_weights_and_preview_shows_views(run, root):
    write_images(root, *(f"train/a/more{n}.jpg" for n in range(6)), seed=50)
    assert "from 4 (b) to 10 (a); after weights, 6 in each" in run("info", root, "sample_weights=balanced")
    run("preview", root, "--count=1", "augment_views={a: {image_resize: 120}, b: {image_resize: 60, count: 2}}")
    assert Image.open("preview.png").width == 120 + 2 * (60 + 2) + 12


def test_info_and_bench_say_which_path_runs(run, root, monkeypatch):
    monkeypatch.setattr("mindcv_data.kernel.absence", "it is not built. Install a compiler")
    for words in (["info"], ["bench", "batch_size=4", "--seconds=0.1"]):
        assert "runs on Python, since it is not built. Install a compiler." in run(*words, root)

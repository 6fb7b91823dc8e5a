import re

import numpy as np
import pytest

import mindcv_data as md
from support.data import (
    PROJECT,
    assert_same,
    column,
    rows,
    shared,
    write_cifar,
    write_folder,
    write_images,
    write_mnist,
)

SMALL = {"dataset": "", "image_resize": 16, "batch_size": 4}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write_folder(tmp_path_factory.mktemp("sets"))
    write_mnist(root / "mnist")
    write_mnist(root / "fashion_mnist")
    write_cifar(root / "cifar10")
    write_cifar(root / "cifar100", "cifar100")
    return root


def first_batch(loader):
    return next(loader.create_tuple_iterator(output_numpy=True))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:cutmix_prob=0")
def test_mindcvs_recipes_run_with_only_data_dir_overridden(tmp_path):
    write_folder(tmp_path, count=100)
    recipes = sorted(shared("recipes").rglob("*.yaml"))
    assert len(recipes) == 15
    for recipe in recipes:
        config = md.load_config(recipe, data_dir=tmp_path)
        loaders = md.create_loaders(config)
        images, labels = first_batch(loaders.train)
        count = config.batch_size * max(1, config.aug_splits)
        assert images.shape == (count, 3, config.image_resize, config.image_resize)
        assert labels.shape == ((count, config.num_classes or 3) if config.mixup or config.cutmix else (count,))
        assert np.isfinite(images).all()
        assert first_batch(loaders.val)[0].shape[1:] == images.shape[1:]


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(PROJECT.glob("configs/*.yaml")) if not re.search("label_type|s3:", path.read_text())],
    ids=lambda path: path.stem,
)
def test_shipped_configs(path, root):
    where = (
        {"data_dir": root / "train", "val_data_dir": root / "val"}
        if path.stem == "custom_folder"
        else {"data_dir": root}
    )
    config = md.load_config(path, batch_size=2, **where)
    loaders = md.create_loaders(config)
    assert (loaders.train is None) == (path.stem == "imagenet_eval_384")
    for loader in (loader for loader in loaders[:2] if loader is not None):
        assert first_batch(loader)[0].shape == (2, config.in_channels, config.image_resize, config.image_resize)


def test_a_config_as_a_dict_means_the_same(root):
    config = md.load_config(PROJECT / "configs/cifar10.yaml", data_dir=root, batch_size=4)
    assert_same(rows(md.create_loaders(config).train), rows(md.create_loaders(dict(config)).train))


def test_evaluation_drops_nothing_and_absent_splits_are_none(root):
    loaders = md.create_loaders(SMALL | {"data_dir": root, "batch_size": 5})
    assert (len(column(loaders.train)), len(column(loaders.val)), loaders.test) == (10, 12, None)
    with pytest.raises(md.DatasetNotFoundError, match="no split 'dev'"):
        md.create_loaders(SMALL | {"data_dir": root, "val_split": "dev"})


def test_an_evaluation_folder_takes_trains_classes(root, tmp_path):
    write_images(tmp_path, "b/1.jpg", "c/1.jpg")
    assert column(md.create_loaders(SMALL | {"data_dir": root, "val_data_dir": tmp_path}).val) == [1, 2]


def test_fractions(root):
    options = {
        "data_dir": root / "train",
        "train_split": "",
        "val_fraction": 0.25,
        "test_fraction": 0.25,
        "batch_size": 1,
    }
    loaders = md.create_loaders(SMALL | options)
    assert [sorted(column(loader)) for loader in loaders[:3]] == [[0, 0, 1, 1, 2, 2], [0, 1, 2], [0, 1, 2]]
    assert_same(rows(loaders.val), rows(md.create_loaders(SMALL | options | {"seed": 7}).val))


def test_too_few_classes(root):
    with pytest.raises(md.ConfigError, match="num_classes=2 is smaller than the 3"):
        md.create_loaders(SMALL | {"data_dir": root, "num_classes": 2})


def test_distribute_asks_the_launcher(root, monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "3")
    monkeypatch.setenv("RANK_ID", "2")
    assert [
        len(column(md.create_loaders(SMALL | {"data_dir": root, "distribute": on}).val)) for on in (True, False)
    ] == [4, 12]


def test_shards_that_were_packed_apart_share_trains_classes(root, tmp_path):
    md.pack_dataset(md.create_dataset(root=root), tmp_path / "packed/train")
    assert md.create_loaders(SMALL | {"dataset": "cifar10", "data_dir": tmp_path / "packed"}).val is None
    apart = md.create_dataset("", write_images(tmp_path / "apart", "b/1.jpg", "c/1.jpg"), "")
    md.pack_dataset(apart, tmp_path / "packed/val")
    assert sorted(column(md.create_loaders(SMALL | {"data_dir": tmp_path / "packed"}).val)) == [1, 2]


@pytest.mark.parametrize(
    ("keys", "sampling", "options"),
    [
        ({"aug_repeats": 3}, {"num_aug_repeats": 3}, {}),
        ({"shuffle": False}, {"shuffle": False}, {}),
        ({"num_samples": 8, "seed": 5}, {"num_samples": 8, "seed": 5}, {}),
        ({"num_shards": 2, "shard_id": 1}, {"num_shards": 2, "shard_id": 1}, {}),
        *(
            ({"mixup": 0.8, "cutmix": 1.0} | mixing, {}, {"mixup": 0.8, "cutmix": 1.0} | mixing)
            for mixing in (
                {"mixup_smoothing": 0.2},
                {"mixup_mode": "elem"},
                {"switch_prob": 1.0},
                {"cutmix_prob": 0.1},
                {"cutmix_minmax": (0.2, 0.4)},
                {"num_classes": 5},
            )
        ),
    ],
)
def test_a_key_means_what_its_argument_does(root, keys, sampling, options):
    dataset = md.create_dataset(root=root, **{"seed": 42} | sampling)
    ops = md.create_transforms("", 16, True, color_jitter=0.4)
    expected = rows(md.create_loader(dataset, 4, True, True, transform=ops, **options))
    assert_same(rows(md.create_loaders(SMALL | {"data_dir": root} | keys).train), expected)


@pytest.mark.parametrize("word", ["none", None])
def test_a_split_that_is_none_is_left_out(tmp_path, word):
    keys = SMALL | {"data_dir": write_folder(tmp_path, ["train", "val", "test"])}
    assert [loader is None for loader in md.create_loaders(keys | {"test_split": word})[:3]] == [False, False, True]


@pytest.mark.parametrize("splits", [["train"], ["train", "val"], ["train", "test"]])
def test_a_config_as_a_dict_finds_the_same_splits(tmp_path, splits):
    config = md.load_config(PROJECT / "configs/imagenet_resnet.yaml", data_dir=write_folder(tmp_path, splits), **SMALL)
    found = md.create_loaders(dict(config))._asdict()
    assert [name for name in ("train", "val", "test") if found[name] is not None] == splits


def test_eval_shuffle_and_stratify(root):
    keys = SMALL | {"data_dir": root}
    assert column(md.create_loaders(keys | {"eval_shuffle": True}).val) != column(md.create_loaders(keys).val)
    carved = [md.create_loaders(keys | {"val_fraction": 0.4, "stratify": on}).val.info.ids for on in (False, True)]
    expected = md.split_dataset(md.create_dataset(root=root), {"train": 0.6, "val": 0.4}, stratify=False)["val"]
    assert expected.info.ids == carved[0] != carved[1]


def test_dinos_views(root):
    loaders = md.create_loaders(md.load_config(PROJECT / "configs/dino.yaml", data_dir=root, batch_size=2))
    sides = dict(
        zip(loaders.train.get_col_names(), (shape[-1] for shape in loaders.train.output_shapes()), strict=True)
    )
    assert sides == {"global0": 224, "global1": 224, **{f"local{n}": 96 for n in range(8)}, "label": 2}
    assert ["Solarize" in repr(ops) for ops in loaders.train._batches.options.transform.values()][:3] == [
        False,
        True,
        False,
    ]
    assert len(md.create_loaders(SMALL | {"data_dir": root, "tta_views": "five"}).val.get_col_names()) == 6


def test_folds_groups_subsets_and_weights_as_keys(tmp_path):
    write_images(tmp_path, *(f"images/{n}.jpg" for n in range(24)))
    (tmp_path / "train.csv").write_text(
        "id,label,patient\n" + "".join(f"{n},{'aab'[n % 3]},p{n // 3}\n" for n in range(24))
    )
    (tmp_path / "keep.txt").write_text("\ufeff" + "\r\n".join(map(str, range(3, 21))) + "\n\n")
    keys = {"subset_indices": str(tmp_path / "keep.txt"), "cv_folds": 3, "cv_fold": 2, "split_groups": "patient"}
    keys |= SMALL | {"data_dir": tmp_path, "label_file": "train.csv", "sample_weights": "balanced"}
    loaders = md.create_loaders(keys)
    dataset = md.subset_dataset(md.create_dataset(root=tmp_path, labels="train.csv"), range(3, 21))
    parts = md.split_dataset(dataset, folds=3, fold=2, groups="patient")
    assert (loaders.train.info.ids, loaders.val.info.ids) == (parts["train"].info.ids, parts["val"].info.ids)
    assert [np.bincount(column(loader)).tolist() for loader in loaders[:2]] == [[6, 6], [4, 2]]


@pytest.mark.parametrize("held_out", [{}, {"val_fraction": 0.25}])
def test_extra_datasets_join_train_and_every_split_has_the_merged_classes(root, tmp_path, held_out):
    extra = {"data_dir": str(write_images(tmp_path / "extra", "0/1.jpg", "0/2.jpg", "c/1.jpg")), "train_split": ""}
    keys = SMALL | {"data_dir": root, "batch_size": 1, "extra_datasets": [extra], "dataset_shares": [2, 1]} | held_out
    loaders = md.create_loaders(keys | {"with_index": True})
    assert (loaders.info.class_names, set(column(loaders.val))) == (["0", "a", "b", "c"], {1, 2, 3})
    size = loaders.info.num_samples
    assert (size, sum(index >= size - 3 for index in column(loaders.train, 2))) == ((12, 4) if held_out else (15, 5))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cv_fold": 1}, "without cv_folds"),
        ({"cv_folds": 2, "cv_fold": 2}, "cv_fold=2"),
        ({"cv_folds": 2, "val_fraction": 0.1}, "both give"),
        ({"augment_views": {"a": {"scales": 1}}}, "Did you mean 'scale'"),
        ({"augment_views": {"a": {"aug_blur_prob": 2}}}, "aug_blur_prob=2"),
        ({"extra_datasets": [{"data_dir": "x", "batch_size": 1}]}, r"extra_datasets\[0\]='batch_size'"),
        ({"sample_weights": "balancd"}, "Did you mean 'balanced'"),
    ],
)
def test_bad_experiments(root, keys, message):
    with pytest.raises(md.ConfigError, match=message):
        md.create_loaders(SMALL | {"data_dir": root} | keys)

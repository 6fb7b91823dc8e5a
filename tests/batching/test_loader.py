import gc
import signal
import threading
import time
import tracemalloc

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import transforms, vision

import mindcv_data as md
from mindcv_data.images import jpeg
from support.data import (
    assert_same,
    column,
    numbered,
    our_threads,
    output_of,
    rows,
    start_python,
    write_cifar,
    write_folder,
)

TRAIN = md.create_transforms("cifar10", 8, True)
HEAVY = {"image_resize": 40, "is_training": True, "auto_augment": "rand-m9-mstd0.5", "re_prob": 0.5, "re_mode": "pixel"}


def make(path="fused", count=10, batch=4, **options):
    """A loader on each of the paths that batches can take."""
    dataset, ops = numbered(count), TRAIN
    if path == "native":
        ops = [*TRAIN[:-1], vision.HWC2CHW()]
    if path == "foreign":
        dataset = dataset.map(lambda image: image, "image", num_parallel_workers=1)
    loader = md.create_loader(dataset, batch, is_training=True, transform=ops, **options)
    return loader.map(lambda image: image, "image", num_parallel_workers=1) if path == "mapped" else loader


every_path = pytest.mark.parametrize("path", ["fused", "native", "foreign", "mapped"])


@every_path
def test_it_answers_as_a_mindspore_dataset(path):
    loader = make(path)
    assert isinstance(loader, ds.Dataset)
    assert (len(loader), loader.get_dataset_size(), loader.get_batch_size()) == (3, 3, 4)
    assert (loader.output_shapes(), loader.output_types()) == ([[4, 3, 8, 8], [4]], [np.float32, np.int32])
    assert column(loader) == column(make())
    assert [(type(x), y.dtype, y.shape[0]) for x, y in loader] == [(ms.Tensor, ms.int32, count) for count in (4, 4, 2)]
    assert list(next(loader.create_dict_iterator())) == ["image", "label"]
    assert len(next(loader.create_tuple_iterator(["label"]))) == 1


@every_path
def test_a_finished_pass_moves_on_and_an_abandoned_one_starts_again(path):
    plain = make()
    epochs = [column(plain) for _ in range(5)]
    assert len({tuple(epoch) for epoch in epochs}) == 5
    loader = make(path)
    iterator = loader.create_tuple_iterator(num_epochs=2, output_numpy=True)
    assert [[label for _, labels in iterator for label in labels] for _ in range(2)] == epochs[:2]
    next(iter(loader))
    assert column(loader) == epochs[2]
    for _ in zip(range(len(loader)), loader, strict=False):  # takes the last batch, and never meets the end
        pass
    assert column(loader) == epochs[4]
    loader.set_epoch(1)
    assert column(loader) == epochs[1]


@pytest.mark.slow
@every_path
def test_model_train_and_eval(path):
    seen = []

    class Watch(ms.train.Callback):
        def on_train_step_end(self, context):
            seen.extend(context.original_args().train_dataset_element[1].asnumpy().tolist())

    network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(192, 10))
    model = ms.train.Model(network, ms.nn.CrossEntropyLoss(), ms.nn.SGD(network.trainable_params(), 0.1), {"accuracy"})
    loader, plain = make(path), make()
    model.train(2, loader, [Watch()])
    model.train(1, loader, [Watch()], dataset_sink_mode=True)
    assert seen == column(plain) + column(plain) + column(plain)
    right = [(network(x).asnumpy().argmax(1) == y.asnumpy()).sum() for x, y in make(path)]
    assert model.eval(make(path))["accuracy"] == pytest.approx(sum(right) / 10)


def test_other_operations_go_through_the_engine():
    plain = make()
    first, second = rows(plain), rows(plain)
    assert_same(rows(make().repeat(2)), first + second)
    assert_same(rows(make().take(2)), first[:2])
    assert make().repeat(2).get_dataset_size() == 6
    assert_same(rows(make().map(lambda x: 2 * x, "image").project(["image"])), [(2 * images,) for images, _ in first])


def test_the_datasets_epoch_reaches_its_loaders():
    dataset, plain = numbered(10), make()
    loader = md.create_loader(dataset, 4, is_training=True, transform=TRAIN)
    dataset.set_epoch(3)
    plain.set_epoch(3)
    assert_same(rows(loader), rows(plain))


def test_batches_are_identical_for_any_worker_count(tmp_path, monkeypatch):
    monkeypatch.setattr("mindcv_data.batching.options.worker_count", int)  # more threads than cores
    root = write_folder(tmp_path, count=15)

    def batches(workers, **options):
        dataset = md.create_dataset(root=root, num_aug_repeats=3)
        ops = md.create_transforms(**HEAVY)
        return rows(
            md.create_loader(dataset, 16, False, True, 0.8, 1.0, transform=ops, num_parallel_workers=workers, **options)
        )

    for workers in (2, 7):
        assert_same(batches(1), batches(workers))
    assert_same(batches(1), batches(2, in_memory=True))


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ({"is_training": True}, {"is_training": True, "mixup": 0.8, "cutmix": 1.0}),
        ({"is_training": True}, {"is_training": True, "drop_remainder": True}),
        ({"is_training": True, "auto_augment": "rand-m9", "separate": True}, {"is_training": True, "separate": True}),
        ({}, {"pad_eval": True}),
    ],
)
def test_small_batches_made_together_equal_those_made_a_sample_at_a_time(recipe, options):
    images = np.random.default_rng(0).integers(0, 256, (1100, 32, 32, 3), np.uint8)  # three tasks, the last one short
    dataset, ops = md.from_arrays(images, np.arange(1100) % 10), md.create_transforms("cifar10", 32, **recipe)

    def loader(**more):
        return md.create_loader(dataset, 7, transform=ops, **options, **more)

    expected, stopped, resumed = rows(loader(in_memory=False)), loader(), loader()
    assert_same(rows(loader()), expected)
    for _ in zip(range(40), stopped, strict=False):
        state = stopped.state_dict()
    resumed.load_state_dict(state)
    assert_same(rows(resumed), expected[40:])


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x.asnumpy(), lambda x: x.asnumpy()[1:]])
def test_a_kept_batch_is_never_overwritten(keep):
    loader = make(count=400, in_memory=False)  # a buffer a batch, so that the dropped ones are used again
    kept = [(keep(x), np.array(keep(x))) for step, (x, _) in enumerate(loader) if step % 3 == 0]
    assert all(np.array_equal(np.array(batch), copy) for batch, copy in kept)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda y: y + 1, np.int32([1, 2, 3])),
        (transforms.TypeCast(ms.int64), np.int64([0, 1, 2])),
        ([transforms.OneHot(3)], np.eye(3, dtype=np.int32)),
    ],
)
def test_target_transform(transform, expected):
    loader = md.create_loader(numbered(3, shuffle=False), 3, transform=TRAIN, target_transform=transform)
    assert_same([rows(loader)[0][1:]], [[expected]])


@pytest.mark.parametrize("processes", [False, True])
def test_a_users_function_may_write_to_its_input(processes):
    def blacken(image):
        image[:] = 0
        return image

    images = np.full((4, 8, 8, 3), 7, np.uint8)
    ops = [TRAIN[0], blacken, TRAIN[-1]]
    loader = md.create_loader(md.from_arrays(images, range(4)), 4, transform=ops, python_multiprocessing=processes)
    assert not rows(loader)[0][0].any()
    assert images.all()


def test_a_native_dataset_with_a_growing_batch(tmp_path):
    root = write_folder(tmp_path)
    dataset = ds.ImageFolderDataset(str(root / "train"), shuffle=False)
    loader = md.create_loader(
        dataset, lambda info: info.get_batch_num() + 3, transform=md.create_transforms(image_resize=16)
    )
    assert [len(labels) for _, labels in rows(loader)] == [3, 4, 5]
    with pytest.raises(md.ConfigError, match="straight from create_dataset"):
        loader.state_dict()
    assert len(rows(dataset)) == 12


def test_a_foreign_cifar100_gets_a_label_column(tmp_path):
    labels = write_cifar(tmp_path, "cifar100")["test"][1]
    loader = md.create_loader(md.create_dataset("cifar100", tmp_path, "test", False).take(6), 4, transform=TRAIN)
    assert (loader.get_col_names(), column(loader)) == (["image", "label"], labels.tolist())


@pytest.mark.parametrize("backend", ["fused", "native"])
def test_augmentation_splits(tmp_path, backend):
    ops = md.create_transforms(
        "", 40, True, separate=True, color_jitter=0.5, backend=backend, scale=(1, 1), hflip=0, ratio=(0.1, 10)
    )
    dataset = md.from_arrays(
        np.random.default_rng(0).integers(60, 200, (5, 1, 1, 3), np.uint8), range(5), shuffle=False
    )
    ((images, labels),) = rows(md.create_loader(dataset, 5, is_training=True, transform=ops, separate=True))
    clean, first, second = np.split(images, 3)
    assert labels.tolist() == list(range(5)) * 3
    assert np.allclose(
        clean, rows(md.create_loader(dataset, 5, transform=md.create_transforms("", 40)))[0][0], atol=1e-5
    )
    for one, other in ((clean, first), (clean, second), (first, second)):
        assert (one != other).any(axis=(1, 2, 3)).sum() >= 4


def test_images_of_several_sizes_are_explained(tmp_path):
    loader = md.create_loader(md.create_dataset(root=write_folder(tmp_path), decode=True), 12, transform=[])
    with pytest.raises(md.ConfigError, match=r"\.jpg came out as uint8 of shape"):
        rows(loader)


def test_in_memory_reads_once_and_refuses_what_will_not_fit(tmp_path, monkeypatch):
    dataset, ops = md.create_dataset(root=write_folder(tmp_path / "data")), md.create_transforms(image_resize=8)
    loader = md.create_loader(dataset, 5, transform=ops, in_memory=True)
    monkeypatch.setattr("mindcv_data.sources.memory.available_memory", lambda: 4000)
    with pytest.raises(md.ConfigError, match=r"needs \d+\.\dkB .* may take 3\.0kB"):
        md.create_loader(dataset, 5, transform=ops, in_memory=True)
    (tmp_path / "data").rename(tmp_path / "gone")
    assert len(column(loader)) == 12


def test_repeated_copies_share_one_decode(tmp_path, monkeypatch):
    monkeypatch.setattr("mindcv_data.kernel.absence", "off")
    dataset, ops = md.create_dataset(root=write_folder(tmp_path), num_aug_repeats=3), md.create_transforms("", 40, True)
    loader = md.create_loader(dataset, 12, is_training=True, transform=ops, num_parallel_workers=1)
    decode, calls = jpeg.decode, []
    monkeypatch.setattr(jpeg, "decode", lambda *given: calls.append(1) or decode(*given))
    assert [len(labels) for _, labels in loader] == [12]
    assert len(calls) == 4


def test_prefetch_is_bounded_and_break_leaves_no_thread():
    gc.collect()
    before, calls, idle = set(our_threads()), [], threading.Event()

    def count(image):
        calls.append(1)
        return image

    for _ in md.create_loader(numbered(2000), 10, transform=[count], num_parallel_workers=2):
        idle.wait(0.3)
        assert set(our_threads()) - before
        break
    assert 10 < len(calls) <= 40
    assert not set(our_threads()) - before


@pytest.mark.parametrize(
    "widening",
    [
        {"mixup": 0.8, "num_classes": 21_841},
        {"target_transform": lambda label: np.eye(1, 21_841, int(label), np.float32)[0]},
    ],
)
def test_wide_labels_are_made_only_a_few_batches_ahead(widening):
    dataset = md.from_arrays(np.zeros((2000, 8, 8, 3), np.uint8), np.arange(2000) % 10)
    loader = md.create_loader(dataset, 32, is_training=True, transform=TRAIN, num_parallel_workers=2, **widening)
    tracemalloc.start()
    try:
        shapes = {labels.shape[1:] for _, labels in loader}
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert shapes == {(21_841,)}
    assert peak < 16 * 32 * 21_841 * 4


@pytest.mark.slow
@every_path
def test_no_thread_outlives_its_loader(path):
    before = set(our_threads())
    loader = make(path, 5000, 100)
    rows(loader)
    next(iter(loader))
    del loader
    gc.collect()
    assert not set(our_threads()) - before


@pytest.mark.slow
@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_ctrl_c_and_exit_end_the_process(native, ending):
    code = """
    import signal, sys, time, numpy as np, mindcv_data as md
    signal.signal(signal.SIGINT, signal.default_int_handler)  # under nohup it is inherited as ignored
    ops = md.create_transforms("", 64, True, backend="native" if sys.argv[1] == "True" else "fused")
    loader = md.create_loader(md.from_arrays(np.zeros((10**5, 8, 8), np.uint8), [0] * 10**5), 64, transform=ops)
    iterator = iter(loader)
    next(iterator)
    print(flush=True)
    try:
        while sys.argv[2] == "interrupt":
            for _ in loader:
                pass
    except KeyboardInterrupt:
        pass
    print("ended")
    """
    process = start_python(code, native, ending)
    process.stdout.readline()
    if ending == "interrupt":
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
    process.wait(30)
    output_of(process)
    assert process.returncode == 0

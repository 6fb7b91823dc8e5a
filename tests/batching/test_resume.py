import json
import shutil
from types import SimpleNamespace

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindcv_data as md
from support.data import FIXTURES, assert_same, column, numbered, rows, write_folder
from support.interrupts import STOPS, each_stop, file_operations
from support.opening import load_state

TRAIN = md.create_transforms("cifar10", 8, True, re_prob=0.5)


def make(size=23, batch=4, ranks=None, rank=None, *, ops=TRAIN, **sampling):
    return md.create_loader(
        numbered(size, num_shards=ranks, shard_id=rank, **sampling), batch, is_training=True, transform=ops
    )


def take(loader, steps):
    iterator = loader.create_tuple_iterator(output_numpy=True)
    return [next(iterator) for _ in range(steps)]


def samples(*batches):
    return sorted((int(label), image.tobytes()) for batch in batches for image, label in zip(*batch, strict=True))


@settings(max_examples=25)
@given(st.integers(2, 40), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3), st.integers(0, 3), st.data())
def test_resume_on_any_world_size_gives_the_same_pixels(size, before, after, share, repeats, data):
    whole = before * after * share
    single = make(size, whole, num_aug_repeats=repeats)
    expected = rows(single) + rows(single)
    stop = data.draw(st.integers(0, len(single)))
    old = [make(size, whole // before, before, rank, num_aug_repeats=repeats) for rank in range(before)]
    steps = list(zip(*(take(loader, stop) for loader in old), strict=True))
    (state,) = {json.dumps(loader.state_dict()) for loader in old}
    new = [make(size, whole // after, after, rank, num_aug_repeats=repeats) for rank in range(after)]
    for loader in new:
        loader.load_state_dict(json.loads(state))
    while len(steps) < len(expected):
        steps += zip(*map(rows, new), strict=True)
    for step, batch in zip(steps, expected, strict=True):
        if len(batch[1]) >= len(step):
            assert samples(*step) == samples(batch)
        else:  # a rank with no sample of its own gets a spare one
            assert set(samples(*step)) >= set(samples(batch))


def test_repeated_copies_are_augmented_differently(tmp_path):
    root, ops = write_folder(tmp_path), md.create_transforms("", 40, True)

    def first_images(batch, **sharding):
        return rows(
            md.create_loader(
                md.create_dataset(root=root, num_aug_repeats=3, **sharding), batch, False, True, transform=ops
            )
        )[0]

    images, labels = first_images(12, seed=0)
    assert len(set(labels[:3])) == 1
    assert len({image.tobytes() for image in images}) == 12
    for rank in range(3):
        assert np.array_equal(first_images(4, num_shards=3, shard_id=rank)[0], images[rank::3])


def test_another_batch_size_goes_on_from_the_same_sample_and_reads_no_other():
    first, seen = make(), []
    take(first, 2)
    resumed = make(batch=5, ops=[lambda image: seen.append(1) or image])
    resumed.load_state_dict(first.state_dict())
    resumed.set_epoch(0)
    assert column(resumed) == column(make())[8:]
    assert len(seen) == 15


def test_set_init_step():
    plain, resumed = make(), make()
    resumed.set_init_step(14)
    assert_same(rows(resumed) + rows(resumed), [batch for _ in range(4) for batch in rows(plain)][14:])


def test_the_engine_gets_whole_epochs_after_a_resume():
    plain, resumed = make(24), make(24)
    resumed.set_init_step(2)
    assert_same(rows(resumed.repeat(2)), [batch for _ in range(3) for batch in rows(plain)][2:14])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"size": 24}, "num_samples"),
        ({"shuffle": False}, "shuffle"),
        ({"num_aug_repeats": 2}, "repeats"),
    ],
)
def test_another_runs_state_is_refused(other, message):
    with pytest.raises(md.ConfigError, match=message):
        make(**other).load_state_dict(make().state_dict())


@pytest.mark.parametrize("change", [{"version": 2}, {"offset": 23}, {"epoch": "1"}])
def test_a_damaged_state_is_refused(change):
    with pytest.raises(md.ConfigError, match=next(iter(change))):
        make().load_state_dict(make().state_dict() | change)


def test_the_data_counts_and_its_path_does_not(tmp_path):
    def loader(root):
        return md.create_loader(md.create_dataset(root=root), 4, transform=[])

    state = loader(write_folder(tmp_path / "here")).state_dict()
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    loader(tmp_path / "there").load_state_dict(state)
    shutil.copy(tmp_path / "there/val/a/00.jpg", tmp_path / "there/train/a/00.jpg")
    with pytest.raises(md.ConfigError, match="data_fingerprint"):
        loader(tmp_path / "there").load_state_dict(state)


@pytest.mark.parametrize("kind", ["arrays", "folder", "shards"])
def test_a_version_1_state_opens(kind):
    name, root, split = {
        "arrays": ("mnist", "download_v1", ""),
        "folder": ("", "folder", ""),
        "shards": ("", "shards_v1", "train"),
    }[kind]
    stored = json.loads((FIXTURES / "state_v1.json").read_text())[kind]
    loader = md.create_loader(md.create_dataset(name, FIXTURES / root, split, seed=42), 1, transform=[])
    loader.load_state_dict(stored["state"])
    assert loader.state_dict() == stored["state"]
    assert column(loader) == stored["next_labels"]


@pytest.mark.parametrize("size", [11, 5])
def test_evaluation_is_exact_on_8_ranks(size):
    def ranks(**options):
        return [
            md.create_loader(numbered(size, num_shards=8, shard_id=rank), 3, transform=TRAIN, **options)
            for rank in range(8)
        ]

    assert sorted(label for loader in ranks() for label in column(loader)) == list(range(size))
    padded = [rows(loader) for loader in ranks(pad_eval=True)]
    assert {(len(batches), batches[0][0].shape, batches[0][2].dtype.name) for batches in padded} == {
        (1, (3, 3, 8, 8), "bool")
    }
    assert sorted(label for ((_, labels, valid),) in padded for label in labels[valid]) == list(range(size))


def test_drop_remainder_drops_by_global_batch():
    for rank in range(3):
        assert (
            len(column(md.create_loader(numbered(23, num_shards=3, shard_id=rank), 4, True, True, transform=TRAIN)))
            == 4
        )
    with pytest.raises(md.ConfigError, match="leaves no step"):
        md.create_loader(numbered(3), 4, True, True, transform=TRAIN)


def test_the_checkpoint_follows_the_trainers_count_as_sink_mode_needs(tmp_path):
    loader, network = make(), ms.nn.Dense(2, 2)
    callback = md.LoaderCheckpoint(loader, tmp_path / "run.ckpt", every_steps=5)
    trainer = SimpleNamespace(cur_step_num=0, train_network=network)
    context = SimpleNamespace(original_args=lambda: trainer)
    callback.on_train_begin(context)
    for trainer.cur_step_num in (4, 8):  # a sink of four steps, none of which the loader sees
        callback.on_train_step_end(context)
    resumed, restored = make(), ms.nn.Dense(2, 2)
    assert md.LoaderCheckpoint(resumed, tmp_path / "run.ckpt").restore(restored) == 1
    assert resumed.state_dict()["offset"] == 8
    assert np.array_equal(restored.weight.asnumpy(), network.weight.asnumpy())
    assert [path.name for path in tmp_path.glob("*.ckpt")] == ["run.ckpt"]


@pytest.mark.parametrize("how", STOPS)
def test_a_checkpoint_is_the_old_or_the_new_one_wherever_saving_stops(tmp_path, how, monkeypatch):
    def save_in_python(network, path, append_dict):  # so that a stop can land inside it, and in a forked child
        with open(path, "w") as file:
            for text in append_dict.values():
                file.write(text[:9]), file.write(text[9:])

    def save(steps):
        trainer = SimpleNamespace(cur_step_num=steps, train_network=None)
        callback.on_train_epoch_end(SimpleNamespace(original_args=lambda: trainer))
        callback.on_train_begin(SimpleNamespace(original_args=lambda: SimpleNamespace(cur_step_num=0)))

    def offset():
        return json.loads((tmp_path / "run.ckpt").read_text())["offset"]

    monkeypatch.setattr(ms, "save_checkpoint", save_in_python)
    callback = md.LoaderCheckpoint(make(), tmp_path / "run.ckpt")
    for _ in each_stop(lambda: save(2), how, lambda: save(1)):
        assert offset() in (4, 8)
        save(2)
        assert (offset(), len(list(tmp_path.glob("*.ckpt")))) == (8, 1)
    assert [kind for kind, *_ in file_operations(lambda: save(3))][-3:] == ["sync", "rename", "sync"]


def test_a_rank_with_no_sample_in_the_last_step_repeats_one_from_the_step_before():
    labels = column(make(9, 2, 2, 1, shuffle=False))
    assert labels == [1, 3, 5, 7, 5]


def test_restore_keeps_the_scripts_own_learning_rates(tmp_path):
    def build(rates):
        network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(192, 23))
        return network, ms.nn.SGD(network.trainable_params(), rates), md.LoaderCheckpoint(make(), tmp_path / "a.ckpt")

    network, optimizer, checkpoint = build([0.5] * 6)
    ms.train.Model(network, ms.nn.CrossEntropyLoss(), optimizer).train(1, checkpoint._loader, [checkpoint])
    network, optimizer, checkpoint = build([0.25] * 12)
    checkpoint.restore(network, optimizer)
    assert (optimizer.global_step.asnumpy()[0], optimizer.learning_rate.learning_rate.asnumpy().tolist()) == (
        6,
        [0.25] * 12,
    )


RELEASED = json.loads((FIXTURES / "states_v1/states.json").read_text())


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
@pytest.mark.parametrize("name", RELEASED)
def test_a_released_state_goes_on_with_the_same_labels(name):
    """Where the data is now read otherwise, it stops, and an argument reads it as the release did."""
    case = RELEASED[name]
    arguments = {"root": FIXTURES / "states_v1" / name, **case["arguments"]}
    for argument, value in case["now"].items():
        with pytest.raises(md.ConfigError, match=f"data_fingerprint.*the changelog|Pass {argument}"):
            load_state(case["state"], md.create_dataset(**arguments))
        arguments[argument] = value
    loader = md.create_loader(md.create_dataset(**arguments), 1, transform=[])
    loader.load_state_dict(case["state"])
    assert [label.tolist() for _, label in rows(loader)] == case["rest"]

"""MindSpore's own callbacks beside our data. An epoch has 6 steps."""

import contextlib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import mindspore as ms
import numpy as np
import pytest

import mindcv_data as md
from support.data import numbered, rows, write_folder
from support.fake_device import fake_device


def make():
    return md.create_loader(numbered(12), 2, is_training=True, transform=[])


def plain(make_data, epochs):
    """The labels of each step of a plain loop."""
    data = make_data()
    return [labels.tolist() for _ in range(epochs) for _, labels in rows(data)]


class Recorder(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(ms.Tensor([1.0]), "weight")
        self.seen = []

    def construct(self, images, labels):
        self.seen.append(labels.asnumpy().tolist())
        return ms.Tensor(1.0)


def folder_dataset():
    dataset = md.create_dataset(root=write_folder(Path("data")), split="train", decode=True)
    return dataset.map(ms.dataset.vision.Resize((8, 8)), "image").batch(2)


@pytest.mark.parametrize("make_data", [make, lambda: numbered(12).batch(2), folder_dataset])
def test_a_summary_is_collected_though_the_data_cannot_be_serialised(make_data):
    network = Recorder()
    data = make_data()
    ms.train.Model(network).train(2, data, [ms.SummaryCollector("summary")])
    assert network.seen == plain(make_data, 2)
    assert any(b"loss" in path.read_bytes() for path in Path("summary").glob("*_MS"))
    with pytest.raises(md.ConfigError, match="cannot be serialised"):
        ms.dataset.serialize(data)


class Faults(ms.train.TrainFaultTolerance):
    """`TrainFaultTolerance` without the controller on Ascend. `Model.train` handles its faults with its own code.

    It reports steps as the real one does, and fails after each of these numbers of steps.
    """

    def __init__(self, after, initial_step):
        self.initial_step = initial_step
        self._after = after
        self._steps = 0
        self.tft = mock.Mock()

    def on_train_step_end(self, context):
        self.tft.tft_get_repair_step.return_value = context.original_args().cur_step_num + self.initial_step
        self._steps += 1
        if self._steps in self._after:
            raise RuntimeError("ForceStopError")

    def _do_nothing(self, *arguments):
        pass

    on_train_begin = on_train_step_begin = end = _reset_acc_grads = _do_nothing


def resumed_at_step_8(sink_size=-1):
    """A new process, after one that died."""
    loader = make()
    loader.set_init_step(7)
    network = Recorder()
    first = md.LoaderCheckpoint(loader, "run.ckpt", every_steps=1)

    class Die(ms.train.Callback):
        def on_train_step_end(self, context):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ms.train.Model(network).train(2, loader, [first, Die()], initial_epoch=1)
    job = SimpleNamespace(loader=make(), network=Recorder())
    job.model = ms.train.Model(job.network)
    job.checkpoint = md.LoaderCheckpoint(job.loader, "run.ckpt")
    job.initial_epoch = job.checkpoint.restore(job.network, sink_size=sink_size)
    return job


@pytest.mark.parametrize("sink", [False, True])
@pytest.mark.parametrize(("initial_step", "after"), [(8, [2]), (6, [2]), (0, [2]), (8, [2, 5, 12])])
def test_a_fault_after_a_resume_neither_skips_nor_repeats_a_step(monkeypatch, sink, initial_step, after):
    monkeypatch.setenv("MS_ENABLE_TFT", "{UCE:1}")
    monkeypatch.setattr(ms.train.model, "_check_tft", lambda: None)  # it asks which Ascend this is
    epochs, sink_size = (24, 1) if sink else (4, -1)
    job = resumed_at_step_8(sink_size)
    callbacks = [job.checkpoint, Faults(after, initial_step)]
    with fake_device(False) if sink else contextlib.nullcontext():
        job.model.train(epochs, job.loader, callbacks, sink, sink_size, job.initial_epoch)
    assert job.network.seen == plain(make, 4)[8:]


@pytest.mark.parametrize("steps_before", [8, 6])
def test_model_checkpoint_saves_the_step_of_the_run_after_a_resume(steps_before):
    job = resumed_at_step_8()
    config = ms.train.CheckpointConfig(1, append_info=[{"step_num": steps_before}])
    saver = ms.train.ModelCheckpoint("net", "saved", config)
    job.model.train(2, job.loader, [saver, job.checkpoint], initial_epoch=job.initial_epoch)
    saved = {path.name: ms.load_checkpoint(str(path))["step_num"] for path in Path("saved").glob("*.ckpt")}
    assert {name: np.asarray(step.asnumpy()).item() for name, step in saved.items()} == {
        "net-2_3.ckpt": 9,
        "net-2_4.ckpt": 10,
        "net-2_5.ckpt": 11,
        "net-2_6.ckpt": 12,
    }

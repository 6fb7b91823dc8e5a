"""Sink mode on a faked device. An epoch has 6 steps."""

import copy
import functools
import itertools
import re

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mindspore.dataset.engine import datasets, iterators
from mindspore.train import model

import mindcv_data as md
from mindcv_data.ms import stack
from support.data import numbered, rows
from support.fake_device import fake_device
from support.scenes import items, scenes
from support.workers import family, loader_of, on_threads, photos

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
both_modes = pytest.mark.parametrize("graph", [False, True])
OPS = md.create_transforms("cifar10", 8, True)


def make(size=12, **options):
    return md.create_loader(numbered(size), 2, transform=OPS, **{"is_training": True} | options)


@functools.cache
def plain(training=True):
    """The batches of a plain loop."""
    loader = make(is_training=training)
    return [batch for _ in range(60) for batch in taken(loader)]


def taken(loader):
    return [b"".join(column.tobytes() for column in batch) for batch in rows(loader)]


class Recorder(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = ms.Parameter(ms.Tensor([1.0]), "weight"), []

    def __call__(self, *batch):
        self.seen.append(b"".join(column.asnumpy().tobytes() for column in batch))
        return ms.Tensor(1.0), batch[1], batch[1]

    def construct(self, images, labels):
        return labels

    def compile(self, *args):
        pass


class Stop(ms.train.Callback):
    """Asks for a stop after some of the trainer's epochs, or dies after some steps."""

    def __init__(self, epochs=None, steps=None):
        self.epochs, self.steps = epochs, steps

    def on_train_epoch_end(self, context):
        if context.original_args().cur_epoch_num == self.epochs:
            context.request_stop()

    def on_train_step_end(self, context):
        if self.steps and context.original_args().cur_step_num >= self.steps:
            raise KeyboardInterrupt


class Job:
    """What one process holds."""

    def __init__(self, derive=lambda loader: loader, **saving):
        self.network, self.judge = Recorder(), Recorder()
        self.model = ms.train.Model(self.network, eval_network=self.judge, metrics={"loss"}, eval_indexes=[0, 1, 2])
        self.loader, self.valid = derive(make()), make(is_training=False)
        if hasattr(self.loader, "state_dict"):
            self.checkpoint = md.LoaderCheckpoint(self.loader, "run.ckpt", **saving)

    def train(self, epochs, *callbacks, **options):
        self.model.train(epochs, self.loader, list(callbacks), dataset_sink_mode=True, **options)


def test_the_real_queue_runs_with_nothing_faked():
    loader = make()
    queue = loader.device_que()
    queue.send(1)
    queue._reset(8, 6)
    queue.stop_send()
    queue.release()
    assert taken(loader) == plain()[8:12]


@pytest.mark.parametrize("derive", [lambda loader: loader, lambda loader: loader.take(6)])
def test_a_direct_send_uses_up_its_epochs(derive):
    loader = derive(make())
    queue = loader.device_que()
    queue.send(2)
    queue.release()
    assert taken(loader) == plain()[12:18]


def test_a_direct_send_moves_a_dataset_on_too():
    dataset = numbered(12).batch(2)
    queue = dataset.device_que()
    queue.send(2)
    queue.release()
    unsent = numbered(12).batch(2)
    assert taken(dataset) == [taken(unsent) for _ in range(3)][2]


def test_send_between_ranks_is_not_taken_for_the_queues():
    def outcome(dataset):
        try:
            return dataset.send(dst=1)
        except Exception as error:
            return type(error), str(error)

    if not hasattr(ms.dataset.Dataset, "send"):
        pytest.skip("this MindSpore has no Dataset.send")
    assert outcome(numbered(4)) == outcome(ms.dataset.GeneratorDataset([(1, 2)] * 4, ["image", "label"]))


actions = st.tuples(st.sampled_from(["train", "fit", "eval", "stop", "restore", "loop"]), st.booleans())


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.booleans(), st.sampled_from([-1, 1, 2, 4, 6, 9]), st.integers(1, 3), st.booleans(), st.lists(actions, max_size=5)
)
def test_the_device_gets_the_batches_of_a_plain_loop(graph, sink_size, epochs, built, script):
    size, step, judged, saved = 6 if sink_size < 0 else sink_size, 0, 0, None

    def start():
        job = Job()
        if built:
            job.model.build(job.loader, job.valid, sink_size, epochs)
        return job

    with fake_device(graph):
        job = start()
        for action, with_callback in script:
            callbacks, before, passes = [job.checkpoint] * with_callback, step, 0
            if action == "restore" and saved is not None:
                job, before, step, judged = start(), saved, saved, 0
                job.checkpoint.restore(job.network)
                job.loader.load_state_dict(job.loader.state_dict())  # a new `train` follows, not the rest of one
            elif action in ("train", "stop", "fit"):
                sinks = 1 if action == "stop" else epochs
                if action == "fit":
                    job.model.fit(epochs, job.loader, job.valid, 1, callbacks, True, True, sink_size)
                    passes = epochs
                else:
                    job.train(epochs, Stop(sinks), *callbacks, sink_size=sink_size)
                step += sinks * size - (step % 6 if size == 6 and not graph else 0)
                saved = step if with_callback else saved
            elif action == "eval":
                job.model.eval(job.valid, dataset_sink_mode=with_callback)
                passes = 1
            elif action == "loop":
                for batch in job.loader:
                    job.network(*batch)
                step += 6 - step % 6
            assert job.network.seen == plain()[before:step]
            assert job.judge.seen == plain(False)[6 * judged : 6 * (judged + passes)]
            assert (job.loader.state_dict()["epoch"], job.loader.state_dict()["offset"] // 2) == divmod(step, 6)
            judged += passes
            job.network.seen, job.judge.seen = [], []


@pytest.mark.slow
@both_modes
@pytest.mark.parametrize(
    ("sink_size", "sinks", "dies_at"), [(2, 9, 14), (12, 3, 24), (4, 4, 12), (-1, 3, 12), (9, 2, 18)]
)
@pytest.mark.parametrize("built", [False, True])
def test_a_restored_run_takes_the_unbroken_runs_steps(graph, sink_size, sinks, dies_at, built):
    with fake_device(graph):
        first = Job(every_steps=5)  # in PyNative mode that is inside a sink
        with pytest.raises(KeyboardInterrupt):
            first.train(sinks, Stop(steps=dies_at), first.checkpoint, sink_size=sink_size)
        second = Job()
        if built:
            second.model.build(second.loader, sink_size=sink_size, epoch=sinks)
        done = second.checkpoint.restore(second.network)
        state = second.loader.state_dict()
        second.train(sinks, second.checkpoint, sink_size=sink_size, initial_epoch=done)
    kept = 6 * state["epoch"] + state["offset"] // 2
    assert 0 < kept < dies_at
    assert second.network.seen == plain()[kept : sinks * (6 if sink_size < 0 else sink_size)]


def test_another_sink_size_must_be_named():
    with fake_device(True):
        first = Job()
        first.train(4, first.checkpoint, sink_size=2)
        second = Job()
        done = second.checkpoint.restore(second.network)
        with pytest.raises(md.ConfigError, match=r"restore\(\.\.\., sink_size=4\)"):
            second.train(5, second.checkpoint, sink_size=4, initial_epoch=done)
        second.train(5, second.checkpoint, sink_size=4, initial_epoch=second.checkpoint.restore(sink_size=4))
    assert second.network.seen == plain()[8:20]


def test_graph_mode_stops_where_it_cannot_shorten_a_sink_and_its_advice_works():
    with fake_device(False):
        first = Job(every_steps=8)
        with pytest.raises(KeyboardInterrupt):
            first.train(3, Stop(steps=10), first.checkpoint)
    with fake_device(True):
        job = Job()
        with pytest.raises(md.ConfigError, match=r"sink_size=2 .* 3 times as many epochs"):
            job.train(3, initial_epoch=job.checkpoint.restore())
        job = Job()
        job.train(9, sink_size=2, initial_epoch=job.checkpoint.restore(sink_size=2))
    assert job.network.seen == plain()[8:18]


@pytest.mark.slow
@pytest.mark.parametrize(("sink", "sink_size"), [(False, -1), (True, -1), (True, 4)])
@pytest.mark.parametrize("step", [18, 20, 3])
def test_fault_recovery_without_build(sink, sink_size, step):
    """The calls that `TrainFaultTolerance` makes, which itself needs Ascend."""
    with fake_device(False):
        job, size = Job(), max(sink_size, 0) or 6
        with pytest.raises(KeyboardInterrupt):
            job.model.train(36 // size, job.loader, Stop(steps=26), sink, sink_size)
        done, within = divmod(step, size)
        model._calc_cb_initial_step(done, within, 0, job.loader, dataset_sink_mode=sink, sink_size=sink_size)
        job.model.train(36 // size, job.loader, None, sink, sink_size, done)
    assert job.network.seen == plain()[:26] + plain()[step:36]


@both_modes
def test_fault_recovery_goes_back_to_the_step(graph):
    with fake_device(graph):
        job = Job()
        job.model.build(job.loader, sink_size=2, epoch=20)
        with pytest.raises(KeyboardInterrupt):
            job.train(20, Stop(steps=26), sink_size=2)
        job.loader._dataset_helper._reset(8, 6)
        assert (job.loader.state_dict()["epoch"], job.loader.state_dict()["offset"]) == (1, 4)
        job.train(20, sink_size=2, initial_epoch=4)
    assert job.network.seen == plain()[:26] + plain()[8:40]


def test_set_epoch_in_a_run_is_harmless_or_refused():
    class SetEpoch(ms.train.Callback):
        def __init__(self, loader, epochs):
            self.loader, self.epochs = loader, iter(epochs)

        def on_train_epoch_begin(self, context):
            self.loader.set_epoch(next(self.epochs))

    with fake_device(True):
        job = Job()
        job.train(2, SetEpoch(job.loader, [3, 4]))
        assert job.network.seen == plain()[18:30]
        assert job.loader.stats()["images"] >= 24  # the queue reads ahead
        with pytest.raises(md.ConfigError, match="moved while the device"):
            job.train(2, SetEpoch(job.loader, [0, 7]))


@pytest.mark.parametrize(("sink", "built"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(("told", "first"), [(None, 12), (0, 0), (5, 30)])
def test_initial_epoch_moves_the_data_unless_the_user_has(sink, built, told, first):
    with fake_device(True):
        job = Job()
        if built:
            job.model.build(job.loader, epoch=4)
        if told is not None:
            job.loader.set_epoch(told)
        job.model.train(4, job.loader, dataset_sink_mode=sink, initial_epoch=2)
    assert job.network.seen == plain()[first : first + 12]


@pytest.mark.parametrize("sink", [False, True])
def test_initial_epoch_counts_sinks_and_moves_what_is_made_from_a_loader(sink):
    with fake_device(True):
        job = Job()
        job.train(5, sink_size=4, initial_epoch=2)
        assert job.network.seen == plain()[8:20]
        job = Job(lambda loader: loader.take(6))
        job.model.train(4, job.loader, dataset_sink_mode=sink, initial_epoch=2)
    assert job.network.seen == plain()[12:24]


def test_a_short_last_batch_stops_graph_mode_before_the_first_step():
    job = Job(lambda _: make(13))
    with fake_device(True), pytest.raises(md.ConfigError, match="drop_remainder=True"):
        job.train(1)
    assert job.network.seen == []
    with fake_device(False):
        Job(lambda _: make(13)).train(1)


def thirteen(epochs, **options):
    """The batches of a plain loop over 13 samples. Without `drop_remainder`, every seventh is short."""
    loader = make(13, **options)
    return [batch for _ in range(epochs) for batch in taken(loader)]


def signature(rows, height=8):
    """Inputs for `set_inputs`, in which None is any length."""
    images = ms.Tensor(shape=[rows, 3, height, 8], dtype=ms.float32)
    if rows is None:
        return images, ms.Tensor(shape=[None], dtype=ms.int32)
    return images, ms.Tensor(np.zeros(rows, np.int32))


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("first", [0, 1, 6])
def test_sinks_of_one_step_get_the_shape_of_each_batch(built, first):
    with fake_device(True):
        job = Job(lambda _: make(13))
        if built:
            job.model.build(job.loader, sink_size=1, epoch=15)
        job.train(15, sink_size=1, initial_epoch=first)
    assert job.network.seen == thirteen(3)[first:15]


def test_a_sink_that_died_before_its_step_leaves_the_queue_in_step_with_the_loader():
    class Die(ms.train.Callback):
        def on_train_step_begin(self, context):
            raise KeyboardInterrupt

    with fake_device(True):
        job = Job(lambda _: make(13))
        job.model.build(job.loader, sink_size=1, epoch=8)
        with pytest.raises(KeyboardInterrupt):
            job.train(8, Die(), sink_size=1)
        first = job.loader.state_dict()["offset"] // 2
        job.train(8, sink_size=1)
    assert job.network.seen == thirteen(2)[first : first + 8]


@both_modes
@pytest.mark.parametrize("sink_size", [1, 7])
def test_a_short_last_batch_needs_inputs_with_any_number_of_rows(graph, sink_size):
    def train(inputs, **options):
        network = Recorder()
        network.set_inputs(*inputs)
        ms.train.Model(network).train(7 // sink_size, make(13, **options), None, True, sink_size)
        return network.seen

    with fake_device(graph):
        assert train(signature(rows=None)) == thirteen(1)
        with pytest.raises(md.ConfigError, match="drop_remainder=True"):
            train(signature(rows=2, height=None))
        assert train(signature(rows=2, height=None), drop_remainder=True) == thirteen(2, drop_remainder=True)[:7]


@both_modes
def test_data_sink_takes_a_short_last_batch_or_stops_before_the_first(graph):
    def fourteen_steps(loader, sink_size, **options):
        network = Recorder()
        run = ms.data_sink(network, loader, sink_size, **options)
        for _ in range(14 // sink_size):
            run()
        return network.seen

    with fake_device(graph):
        assert fourteen_steps(make(13), 1) == thirteen(2)
        assert fourteen_steps(make(13), 2, input_signature=signature(rows=None)) == thirteen(2)
        for options in ({}, {"input_signature": signature(rows=2, height=None)}):
            with pytest.raises(md.ConfigError, match="drop_remainder=True"):
                ms.data_sink(Recorder(), make(13), 2, **options)
        assert fourteen_steps(make(13, drop_remainder=True), 2) == thirteen(3, drop_remainder=True)[:14]


def captioned():
    samples = [{"image": np.full((8, 8, 3), n, np.uint8), "label": f"picture {n}"} for n in range(4)]
    return md.from_samples(samples, label_type="text", shuffle=False)


@pytest.mark.parametrize(
    "start",
    [
        lambda data: ms.train.Model(Recorder()).train(1, data, dataset_sink_mode=True),
        lambda data: ms.train.Model(Recorder()).build(data),
        lambda data: ms.data_sink(Recorder(), data)(),
        lambda data: data.device_que().send(1),
    ],
    ids=["train", "build", "data_sink", "send"],
)
@pytest.mark.parametrize("batch", [lambda data: md.create_loader(data, 2, transform=[]), lambda data: data.batch(2)])
def test_text_stops_before_it_is_sent_to_the_device(start, batch):
    with fake_device(True), pytest.raises(md.ConfigError, match="'label' holds text"):
        start(batch(captioned()))


def test_text_that_is_turned_into_numbers_or_left_out_reaches_the_device():
    class TakesImages(Recorder):
        def __call__(self, images):
            return super().__call__(images, images)

    def loader(**options):
        return md.create_loader(captioned(), 2, transform=[], **options)

    def number(caption):
        return np.array([int(caption[-1])], np.int32)

    def numbers(captions):
        return np.stack([number(caption) for caption in captions])

    images = [batch[0].tobytes() for batch in rows(loader())]
    with_numbers = [images[0] + np.int32([0, 1]).tobytes(), images[1] + np.int32([2, 3]).tobytes()]
    for network, data, expected in [
        (Recorder(), loader(target_transform=number), with_numbers),
        (Recorder(), loader().map(numbers, "label"), with_numbers),
        (TakesImages(), loader().project(["image"]), [image * 2 for image in images]),
    ]:
        with fake_device(True):
            ms.train.Model(network).train(1, data, dataset_sink_mode=True)
        assert network.seen == expected


def test_an_evaluation_that_failed_starts_again():
    class Fail(ms.train.Callback):
        def on_eval_step_end(self, context):
            raise KeyboardInterrupt

    with fake_device(True):
        job = Job()
        with pytest.raises(KeyboardInterrupt):
            job.model.eval(job.valid, Fail(), dataset_sink_mode=True)
        job.model.eval(job.valid, dataset_sink_mode=True)
    assert job.judge.seen == plain(False)[:1] + plain(False)[:6]


def test_a_sink_after_loops_that_broke_takes_the_next_epoch():
    with fake_device(True):
        job = Job()
        list(itertools.islice(job.loader, 3))
        job.train(1)
    assert job.network.seen == plain()[6:12]


def renamed(function, **names):
    """A copy of a function in which it, or its arguments, are called something else."""
    code = function.__code__
    code = code.replace(co_name="other", co_varnames=tuple(names.get(name, name) for name in code.co_varnames))
    return type(function)(code, function.__globals__, "other", function.__defaults__, function.__closure__)


@pytest.mark.parametrize("derive", [lambda loader: loader, lambda loader: loader.take(6)])
def test_the_names_of_mindspores_functions_do_not_matter(monkeypatch, derive):
    monkeypatch.setattr(ms.DatasetHelper, "__init__", renamed(ms.DatasetHelper.__init__))
    monkeypatch.setattr(datasets.TransferDataset, "send", renamed(datasets.TransferDataset.send.__wrapped__))
    monkeypatch.setattr(datasets.Dataset, "create_ir_tree", renamed(datasets.Dataset.create_ir_tree))
    with fake_device(True):
        job = Job(derive)
        job.train(1)
        job.train(1)
    assert job.network.seen == plain()[:12]


@pytest.mark.parametrize("kind", [ms.DatasetHelper, iterators.Iterator])
def test_a_mindspore_that_cannot_be_followed_is_named(monkeypatch, kind):
    monkeypatch.setattr(kind, "__init__", renamed(kind.__init__, dataset="data"))
    monkeypatch.setattr(stack, "_require_method", stack._require_method.__wrapped__)
    with fake_device(True), pytest.raises(md.ConfigError, match=f"MindSpore {ms.__version__}"):
        Job().train(1)
        rows(numbered(4))


@pytest.mark.parametrize(
    ("derive", "expected"),
    [
        (lambda loader: loader.map(lambda labels: labels, "label"), range(18)),
        (lambda loader: loader.repeat(2), range(36)),
        (lambda loader: loader.take(2), [0, 1, 6, 7, 12, 13]),
    ],
)
def test_what_is_made_from_a_loader_moves_on_too(derive, expected):
    with fake_device(True):
        job = Job(derive)
        for _ in range(3):
            job.train(1)
    assert job.network.seen == [plain()[step] for step in expected]


@both_modes
@pytest.mark.parametrize(("steps", "next_epoch"), [(4, 1), (6, 1), (8, 2)])
def test_operations_on_a_loader_never_replay_an_epoch_that_a_sink_began(graph, steps, next_epoch):
    with fake_device(graph):
        job = Job(lambda loader: loader.take(6))
        job.train(1, sink_size=steps)
        job.train(1, sink_size=steps)
    assert job.network.seen == plain()[:steps] + plain()[6 * next_epoch :][:steps]


def test_a_foreign_dataset_moves_on_inside_an_epoch():
    def foreign(_):
        return md.create_loader(numbered(12).map(lambda x: x, "image"), 2, is_training=True, transform=OPS[:1])

    with fake_device(True):
        whole, parts = (Job.__new__(Job) for _ in range(2))
        for job in (whole, parts):
            job.network, job.loader = Recorder(), foreign(None)
            job.model = ms.train.Model(job.network)
        whole.train(2)
        for _ in range(3):
            parts.train(1, sink_size=4)
    assert parts.network.seen == whole.network.seen != whole.network.seen[:6] * 2


def test_data_sink_gets_the_batches_and_keeps_no_count():
    with fake_device(False):
        job = Job()
        job.loader.set_init_step(3)
        run = ms.data_sink(job.network, job.loader, sink_size=4)
        for _ in range(3):
            run()
        with pytest.raises(md.ConfigError, match="cannot count"):
            job.loader.state_dict()
        with pytest.raises(md.ConfigError, match="set_init_step"):
            job.train(1)
        job.loader.set_init_step(15)
        assert taken(job.loader) == plain()[15:18]
    assert job.network.seen == plain()[3:15]


def test_mindspores_callbacks_name_the_right_steps_after_a_resume(capsys):
    job = Job(every_steps=4)
    with pytest.raises(KeyboardInterrupt):
        job.model.train(2, job.loader, [job.checkpoint, Stop(steps=5)], dataset_sink_mode=False)
    job = Job(every_steps=4)
    first = job.checkpoint.restore(job.network)
    job.model.train(2, job.loader, [ms.train.LossMonitor(), job.checkpoint], False, initial_epoch=first)
    printed = re.findall(r"epoch: (\d) step: (\d)", capsys.readouterr().out)
    assert ["".join(pair) for pair in printed] == ["15", "16", "21", "22", "23", "24", "25", "26"]


@both_modes
def test_a_mosaics_boxes_reach_the_device_in_fixed_shapes(graph):
    def make_loader():
        dataset = md.from_samples(items(scenes(12)), label_type="boxes")
        transform = md.create_transforms("", 32, True, recipe="yolo", mosaic_off_epoch=1)
        return md.create_loader(dataset, 2, is_training=True, transform=transform)

    class TakesBoxes(Recorder):
        def construct(self, images, boxes, labels):
            return labels

    network = TakesBoxes()
    with fake_device(graph):
        ms.train.Model(network).train(2, make_loader(), dataset_sink_mode=True)
    loader = make_loader()
    assert network.seen == taken(loader) + taken(loader)


@both_modes
def test_worker_processes_feed_the_device(graph):
    loader = loader_of(photos(), 64)
    expected = [b"".join(column.tobytes() for column in batch) for batch in on_threads(copy.copy(loader), 2)]
    others = family()
    network = Recorder()
    with fake_device(graph):
        ms.train.Model(network).train(2, loader, dataset_sink_mode=True)
    assert network.seen == expected
    assert set(family()).difference(others)

"""Sink mode on a faked device. An epoch has 6 steps."""

import functools

import mindspore as ms
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindcv_data as md
from support.data import numbered, rows
from support.fake_device import fake_device

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
both_modes = pytest.mark.parametrize("graph", [False, True])
OPS = md.create_transforms("cifar10", 8, True)


def make(size=12, **options):
    return md.create_loader(numbered(size), 2, transform=OPS, **{"is_training": True} | options)


@functools.cache
def plain(training=True):
    """The batches of a plain loop."""
    loader = make(is_training=training)
    return [b"".join(column.tobytes() for column in batch) for _ in range(60) for batch in rows(loader)]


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
    assert [b"".join(column.tobytes() for column in batch) for batch in rows(loader)] == plain()[8:12]


actions = st.tuples(st.sampled_from(["train", "fit", "eval", "stop", "restore", "loop"]), st.booleans())


@pytest.mark.filterwarnings("ignore:the run goes on")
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


def test_graph_mode_says_when_it_cannot_shorten_a_sink():
    with fake_device(True), pytest.warns(md.DataWarning, match="2 steps longer"):
        job = Job()
        job.loader.set_init_step(8)
        assert job.loader.get_init_step() == 8
        job.train(2, initial_epoch=1)
    assert job.network.seen == plain()[8:14]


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


@pytest.mark.parametrize("sink", [False, True])
def test_initial_epoch_alone_warns(sink):
    with fake_device(True):
        job = Job()
        with pytest.warns(md.DataWarning, match=r"set_epoch\(initial_epoch\)"):
            job.model.train(3, job.loader, dataset_sink_mode=sink, initial_epoch=2)
        job = Job()
        job.loader.set_epoch(2)
        job.model.train(3, job.loader, dataset_sink_mode=sink, initial_epoch=2)
    assert job.network.seen == plain()[12:18]


def test_a_short_last_batch_warns_in_graph_mode():
    with fake_device(True), pytest.warns(md.DataWarning, match="drop_remainder=True"), pytest.raises(RuntimeError):
        Job(lambda _: make(13)).train(1)
    with fake_device(False):
        Job(lambda _: make(13)).train(1)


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
    assert job.network.seen == plain()[3:15]

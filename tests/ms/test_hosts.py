"""Parallel modes, other launchers, core binding and containers."""

import functools
import os

import mindspore as ms
import numpy as np
import pytest
from mindspore.nn.wrap.cell_wrapper import _VirtualDatasetCell
from mindspore.parallel import auto_parallel

import mindcv_data as md
from mindcv_data.base import host
from support.data import column, numbered, output_of, start_python

SEMI = {"parallel_mode": "semi_auto_parallel"}
HALVES = {"dataset_strategy": ((2, 1, 1, 1), (2,))}


@pytest.fixture
def parallel(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "4")
    monkeypatch.setenv("RANK_ID", "0")
    yield lambda **settings: ms.set_auto_parallel_context(device_num=4, **settings)
    ms.reset_auto_parallel_context()


def make():
    return md.create_loader(numbered(4, shuffle=False, num_shards="auto"), 4, transform=[])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "shards"),
    [
        ({"parallel_mode": "data_parallel"}, 4),
        (SEMI, 4),
        (SEMI | {"full_batch": True}, 1),
        (SEMI | {"dataset_strategy": "full_batch"}, 1),
        (SEMI | HALVES, 2),
        (SEMI | HALVES | {"full_batch": True}, 2),
        (SEMI | {"pipeline_stages": 2}, 2),
        (SEMI | {"pipeline_stages": 2, "full_batch": True}, 1),
    ],
)
def test_auto_shards_over_the_data_parallel_group(parallel, monkeypatch, settings, shards):
    parallel(**settings)
    for rank in range(4):
        monkeypatch.setenv("RANK_ID", str(rank))
        assert column(make()) == list(range(rank % shards, 4, shards))


def repeating_to_the_right():
    network = _VirtualDatasetCell(ms.nn.Identity())
    network._virtual_dataset.add_prim_attr("repeat_dim_direct", "right")
    return network


def test_neighbours_share_a_batch_where_the_dataset_repeats_to_the_right(parallel, monkeypatch):
    parallel(**SEMI, **HALVES)
    network = repeating_to_the_right()
    for (share, _), rank in np.ndenumerate(np.arange(4).reshape(2, 2)):  # MindSpore's matrix of devices
        monkeypatch.setenv("RANK_ID", str(rank))
        assert column(make()) == [share, share + 2]
    del network
    monkeypatch.setenv("RANK_ID", "1")
    assert column(make()) == [1, 3]


@pytest.mark.parametrize("sharding", [{"num_shards": "auto"}, {"num_shards": 2, "shard_id": 1}])
def test_a_rank_with_another_ranks_share_stops(parallel, initialised, monkeypatch, sharding):
    def loader(**sharding):
        return md.create_loader(numbered(4, shuffle=False, **sharding), 4, transform=[])

    monkeypatch.setattr(ms.communication, "get_group_size", lambda: 4)
    parallel(**SEMI, **HALVES)
    early = loader(**sharding)
    network = repeating_to_the_right()
    with pytest.raises(md.ConfigError, match=r"rank 1 has shard 1.* num_shards=2, shard_id=get_rank\(\) // 2 % 2"):
        column(early)
    assert column(loader(num_shards=2, shard_id=ms.communication.get_rank() // 2 % 2)) == [0, 2]
    assert column(loader(num_shards="auto")) == [0, 2]
    del network


@pytest.mark.parametrize(
    ("mode", "settings", "rows_of_rank"),
    [
        (ms.GRAPH_MODE, {"parallel_mode": "data_parallel"}, lambda rows, rank: rows[rank::4]),
        (ms.GRAPH_MODE, SEMI, lambda rows, rank: np.split(rows, 4)[rank]),
        (ms.GRAPH_MODE, SEMI | HALVES, lambda rows, rank: np.split(rows, 4)[rank]),
        (ms.GRAPH_MODE, SEMI | {"dataset_strategy": ((1, 1, 1, 1), (1,))}, lambda rows, rank: np.split(rows, 4)[rank]),
        (ms.GRAPH_MODE, SEMI | {"dataset_strategy": "full_batch"}, lambda rows, rank: rows),
        (ms.GRAPH_MODE, SEMI | HALVES | {"full_batch": True}, lambda rows, rank: rows),
        (ms.PYNATIVE_MODE, SEMI | HALVES, lambda rows, rank: rows[rank % 2 :: 2]),
    ],
)
def test_exact_metrics_count_each_sample_once_however_outputs_are_cut(
    parallel, monkeypatch, request, mode, settings, rows_of_rank
):
    """A CPU cannot compile a parallel graph, so each rank gets the rows that `SetVirtualDatasetStrategy` gives it."""
    request.addfinalizer(functools.partial(ms.set_context, mode=ms.get_context("mode")))
    ms.set_context(mode=mode)
    parallel(**settings)
    logits = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)
    labels = np.arange(16) % 3
    sent = []

    def gather(values):
        sent.append(values.asnumpy())
        return ms.Tensor(np.concatenate(sent))  # whole once the last rank has sent

    monkeypatch.setattr(ms.ops, "AllGather", lambda: gather)
    for rank in range(4):
        monkeypatch.setenv("RANK_ID", str(rank))
        metrics = md.exact_metrics(ms.nn.Identity())["metrics"]
        for metric in metrics.values():
            metric.update(ms.Tensor(rows_of_rank(logits, rank)), ms.Tensor(rows_of_rank(labels, rank)))
        scores = {name: metric.eval() for name, metric in metrics.items()}
    assert (scores["samples"], scores["top1"]) == (16, (logits.argmax(axis=1) == labels).mean())


def test_a_mode_that_cannot_be_followed_is_refused(parallel):
    early = make()
    parallel(**SEMI, dataset_strategy=((1, 1, 1, 4), (1,)))
    with pytest.raises(md.ConfigError, match="by rows alone"):
        make()
    parallel(dataset_strategy="full_batch")
    with pytest.raises(md.ConfigError, match="has changed since"):
        column(early)


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "refused"), [(None, True), ([-1, 0], True), ([-1, -1], False)])
@pytest.mark.parametrize("rank", "01")
def test_a_checkpoint_of_split_parameters_is_refused_on_every_rank(parallel, monkeypatch, layout, refused, rank):
    monkeypatch.setenv("RANK_ID", rank)
    monkeypatch.setattr(ms, "save_checkpoint", lambda network, path, **_: open(path, "w").close())
    parallel(**SEMI)
    network = ms.nn.Dense(2, 2)
    network.parameter_layout_dict = {"weight": ([4], layout, [2, 2], 0, True, "")} if layout else {}
    context = ms.train.RunContext(
        ms.train.callback._InternalCallbackParam(cur_step_num=1, train_network=network, train_dataset=None)
    )
    save = md.LoaderCheckpoint(make(), "run.ckpt").on_train_epoch_end
    if refused:
        with pytest.raises(md.ConfigError, match="different parameters"):
            save(context)
    else:
        save(context)
    assert os.path.exists("run.ckpt") == (rank == "0" and not refused)


@pytest.fixture
def initialised(monkeypatch):
    """As `init()` leaves rank 1 of 2. `test_training.py` runs the real one."""
    monkeypatch.setattr(ms.communication.GlobalComm, "INITED", True)
    for module in (ms.communication, auto_parallel):
        monkeypatch.setattr(module, "get_rank", lambda: 1)
        monkeypatch.setattr(module, "get_group_size", lambda: 2)


def full_batch():
    network = auto_parallel.AutoParallel(ms.nn.Dense(2, 2))
    network.dataset_strategy("full_batch")
    return network


def pipeline():
    network = auto_parallel.AutoParallel(ms.nn.Dense(2, 2))
    network.pipeline(stages=2)
    return network


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [full_batch, pipeline])
def test_auto_parallel_gives_the_ranks_one_batch_or_stops(initialised, wrap):
    early, by_hand = make(), md.create_loader(numbered(4, num_shards=2, shard_id=1), 4, transform=[])
    network = wrap()
    assert column(make()) == [0, 1, 2, 3]
    assert len(column(md.create_loader(numbered(4), 4, is_training=True, transform=[]))) == 4
    for loader in (early, by_hand):
        with pytest.raises(md.ConfigError, match="num_shards=1, shard_id"):
            column(loader)
    del network
    assert column(make()) == [1, 3]


def test_ranks_that_train_together_must_say_how_they_shard(initialised):
    def training(dataset):
        return md.create_loader(dataset, 4, is_training=True, transform=[])

    def foreign(**options):
        return ms.dataset.GeneratorDataset([(0, 0)] * 4, ["image", "label"], **options)

    for dataset in (numbered(4), numbered(4).map(lambda x: x, "label"), foreign()):
        with pytest.raises(md.ConfigError, match="has no num_shards"):
            column(training(dataset))
    with pytest.raises(md.ConfigError, match="has no num_shards"):
        ms.train.Model(ms.nn.Identity()).train(1, numbered(4).batch(2))
    assert len(column(training(numbered(4, num_shards=1)))) == 4
    assert len(column(training(foreign(num_shards=2, shard_id=1)))) == 2
    assert len(column(md.create_loader(numbered(4), 4, transform=[]))) == 4


@pytest.mark.parametrize(
    ("variables", "several"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "3"}, True),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "8"}, True),
        ({"WORLD_SIZE": "8", "RANK": "3"}, True),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, False),  # a batch script
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}, False),
    ],
)
def test_another_launcher_without_init_stops(monkeypatch, variables, several):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if several:
        with pytest.raises(md.ConfigError, match=r"=8 says.*init\(\)"):
            make()
    else:
        assert column(make()) == [0, 1, 2, 3]


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0) & {0, 1}) < 2, reason="needs the cores 0 and 1")
@pytest.mark.parametrize("data_cores", [[0, 1], [1]])
def test_workers_run_on_the_data_cores(data_cores):
    code = f"""
    import os, threading, mindspore as ms, numpy as np, mindcv_data as md
    ms.runtime.set_cpu_affinity(True, ["0-1"], {{"main": [0], "minddata": {data_cores}}})
    os.sched_setaffinity(0, [0])  # as MindSpore does once a network runs
    cores = set()
    ops = [lambda image: cores.update(os.sched_getaffinity(0)) or image]
    batches = iter(md.create_loader(md.from_arrays(np.zeros((640, 2, 2), np.uint8)), 8, transform=ops))
    next(batches)
    print(sorted(cores), sum(thread.name == "mindcv_data" for thread in threading.enumerate()), os.sched_getaffinity(0))
    """
    assert output_of(start_python(code)).endswith(f"{data_cores} {len(data_cores)} {{0}}\n")


@pytest.mark.parametrize(
    "files",
    [
        {"list": "0::/pod/job", "pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000"}
        | {"pod/memory.max": "9000", "pod/memory.stat": "anon 2000\nfile 6000", "pod/job/memory.max": "max"},
        {"list": "4:memory:/a\n3:cpu,cpuacct:/a", "cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}
        | {"memory/a/memory.limit_in_bytes": "9000", "memory/a/memory.stat": "total_rss 2000"},
    ],
)
def test_a_containers_limits(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(host, "CGROUP_LIST", tmp_path / "list")
    monkeypatch.setattr(host, "_cpu_quotas", host._cpu_quotas.__wrapped__)
    assert (host.worker_count(8), host.available_memory()) == (1, 7000)

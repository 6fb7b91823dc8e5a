"""The example script, in real processes."""

import json
import os
import re
import runpy
import subprocess
import sys
import time

import mindspore as ms
import numpy as np
import psutil
import pytest

import mindcv_data as md
from support.data import PROJECT, output_of, python_on_one_core, shared
from support.scenes import items, scene
from support.servers import free_port

SCRIPT = str(PROJECT / "examples/train.py")


def start(config, *words, launcher=None):
    environment = os.environ | {
        "MS_WORKER_IP": "127.0.0.1",
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    }
    command = [*(launcher or python_on_one_core()), SCRIPT, f"--config={PROJECT / 'configs' / config}", *words]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def score(output):
    found = re.search(r"accuracy: \S+ \((\d+) of (\d+)\), top-5: (\S+), loss: (\S+)", output)
    return tuple(map(float, found.groups()))


def weights(path):
    return {
        name: value if isinstance(value, str) else value.asnumpy() for name, value in ms.load_checkpoint(path).items()
    }


@pytest.mark.slow
def test_lenet_reaches_98_percent_on_mnist(serve):
    right, total, *_ = score(output_of(start("mnist.yaml", f"mirrors={serve(shared('mnist')).url}"), 400))
    assert total == 10_000
    assert right >= 9800


@pytest.mark.slow
def test_a_run_killed_in_mid_epoch_ends_with_the_same_weights():
    words = ["epoch_size=3", "ckpt_save_steps=7", "model=lenet", "mixup=0.2", "auto_augment=randaug-m5"]
    output_of(start("demo.yaml", *words, "ckpt_save_dir=whole"))
    victim = start("demo.yaml", *words, "ckpt_save_dir=cut")
    while not os.path.exists("cut/shapes.ckpt") and victim.poll() is None:
        time.sleep(0.005)
    victim.kill()
    victim.communicate()
    assert weights("cut/shapes.ckpt")["global_step"] % 93  # steps in an epoch
    output_of(start("demo.yaml", *words, "ckpt_save_dir=cut", "--resume"))
    np.testing.assert_equal(weights("cut/shapes.ckpt"), weights("whole/shapes.ckpt"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="msrun's CPU collectives need Linux")
def test_two_ranks_under_msrun_then_one(serve):
    mirror = serve(shared("mnist"))
    words = [f"mirrors={mirror.url}", "data_dir=root", "distribute=true"]
    msrun = [
        *(os.path.join(os.path.dirname(sys.executable), "msrun"), "--worker_num=2", "--local_worker_num=2"),
        *("--master_addr=127.0.0.1", f"--master_port={free_port()}", "--join=True", "--cluster_time_out=120"),
    ]
    on_workers = ["in_memory=false"]  # without the array path, each rank starts worker processes
    job = start("mnist.yaml", *words, *on_workers, "num_samples=640", "batch_size=32", "epoch_size=1", launcher=msrun)
    try:
        job.wait(240)
    finally:
        for child in psutil.Process(job.pid).children(recursive=True) if job.poll() is None else ():
            child.kill()
    output_of(job)
    with open("worker_0.log") as log:
        on_two = score(log.read())
    assert len(mirror.log) == 4
    alone = [*words, "num_samples=1280", "batch_size=64", "--resume"]
    assert score(output_of(start("mnist.yaml", *alone, "epoch_size=1"))) == pytest.approx(on_two, abs=2e-6)
    assert on_two[1] == 10_000
    assert score(output_of(start("mnist.yaml", *alone, "epoch_size=4")))[0] > on_two[0]
    assert weights("ckpt/mnist.ckpt")["global_step"] == 80


def run_example(name):
    command = [*python_on_one_core(), PROJECT / f"examples/{name}.py", "--epochs=1"]
    return output_of(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True), 300)


@pytest.mark.slow
def test_the_example_with_pairs_beats_plain_enlarging():
    ours, plain = re.search(r"PSNR: ([\d.]+) dB, against ([\d.]+)", run_example("super_resolution")).groups()
    assert float(ours) > float(plain) + 0.2 > 25


def test_the_example_for_mindyolo_gives_its_columns_and_a_state(tmp_path):
    example = runpy.run_path(PROJECT / "examples/with_mindyolo.py")
    one = scene(1)
    dataset = md.from_samples(items([one] * 2), label_type="boxes", ids=["7.jpg", "8.jpg"], shuffle=False)
    transform = md.create_transforms("", 64, recipe="yolo")
    loader = md.create_loader(dataset, 2, transform=transform, box_format="cxcywh", pad_boxes=3)
    passes = list(example["ForTraining"](loader, 3, tmp_path / "state.json").create_dict_iterator())
    labels = passes[2]["labels"].asnumpy()
    assert labels[1, :, :2].tolist() == [[1, one.labels[0]], [1, one.labels[1]], [1, -1]]
    assert labels[1, 2, 2:].tolist() == [-1] * 4
    assert json.loads((tmp_path / "state.json").read_text())["epoch"] == 3
    loader = md.create_loader(dataset, 2, transform=transform, with_geometry=True, with_index=True)
    (batch,) = example["ForEvaluation"](loader).create_dict_iterator()
    centres = (64 * labels[0, :2, 2:4] - batch["pad"][0, ::-1]) / batch["hw_scale"][0, ::-1]
    np.testing.assert_allclose(centres, one.boxes.reshape(-1, 2, 2).mean(axis=1), atol=0.01)
    assert (batch["img_files"], batch["hw_ori"][0].tolist()) == (["7.jpg", "8.jpg"], list(one.mask.shape))


@pytest.mark.slow
@pytest.mark.parametrize(("example", "score", "least"), [("segmentation", "mIoU", 0.3), ("detection", "AP", 0.1)])
def test_the_examples_with_masks_and_boxes_learn(example, score, least):
    """In a fraction of their epochs, so the scores are only far above those of wrong targets."""
    assert float(re.search(rf"{score}: ([\d.]+)", run_example(example))[1]) > least

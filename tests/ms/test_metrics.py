import contextlib

import mindspore as ms
import numpy as np
import pytest
from scipy.special import log_softmax

import mindcv_data as md
from support.fake_device import fake_device

IMAGES = np.random.default_rng(0).integers(0, 256, (23, 4, 4, 3), np.uint8)
LABELS = np.arange(23) % 7
OPS = md.create_transforms("cifar10", 4)


def make(**options):
    return md.create_loader(md.from_arrays(IMAGES, LABELS, shuffle=False), 5, transform=OPS, **options)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["host", "sink", "graph sink"])
@pytest.mark.parametrize("options", [{"pad_eval": True}, {"pad_eval": True, "with_index": True}, {"with_index": True}])
def test_every_sample_counts_once(where, options):
    if where == "graph sink" and "pad_eval" not in options:
        options = {"pad_eval": True}
    network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(48, 7))
    logits = np.concatenate([network(images).asnumpy() for images, _ in make()])
    beaten = (logits > logits[np.arange(23), LABELS][:, None]).sum(axis=1)
    loss = -log_softmax(logits, axis=1)[np.arange(23), LABELS].mean()
    expected = {"top1": (beaten < 1).mean(), "top5": (beaten < 5).mean(), "loss": loss, "samples": 23}
    seen = []

    class Watch(ms.train.Callback):
        def on_train_epoch_end(self, context):
            seen.append(context.original_args().metrics)

    sink = where != "host"
    with fake_device("graph" in where) if sink else contextlib.nullcontext():
        still = ms.nn.SGD(network.trainable_params(), 0.0)
        model = ms.train.Model(network, ms.nn.CrossEntropyLoss(), still, **md.exact_metrics(network))
        valid = make(**options)
        seen.append(model.eval(valid, dataset_sink_mode=sink))
        model.fit(2, make(is_training=True, drop_remainder=True), valid, 1, [Watch()], sink, sink)
    assert seen == [pytest.approx(expected, rel=1e-5)] * 3


def test_a_loss_of_ones_own_sees_no_padding():
    network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(48, 7))
    arguments = md.exact_metrics(network, lambda logits, labels: labels.astype(ms.float32).mean(), top=[7])
    scores = ms.train.Model(network, **arguments).eval(make(pad_eval=True))
    assert scores == pytest.approx({"top7": 1, "loss": LABELS.mean(), "samples": 23})


def test_a_dynamic_network_inside_does_not_let_a_short_batch_into_a_sink():
    network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(48, 7))
    right = np.concatenate([network(images).asnumpy() for images, _ in make()]).argmax(axis=1) == LABELS
    with fake_device(True):
        network.set_inputs(ms.Tensor(shape=[None, 3, 4, 4], dtype=ms.float32))
        model = ms.train.Model(network, **md.exact_metrics(network))
        with pytest.raises(md.ConfigError, match="pad_eval=True"):
            model.eval(make(), dataset_sink_mode=True)
        padded = model.eval(make(pad_eval=True), dataset_sink_mode=True)
        without_sink = model.eval(make())
    for scores in (padded, without_sink):
        assert (scores["samples"], scores["top1"]) == (23, pytest.approx(right.mean()))

"""Train a small network from a config: python examples/train.py -c configs/demo.yaml [--resume] [key=value ...]"""

import argparse
import os

import mindspore as ms
import numpy as np
import yaml
from mindspore import communication, nn
from tqdm import tqdm

import mindcv_data


def lenet(channels: int, classes: int) -> nn.Cell:
    """LeNet-5, for 32 x 32 input."""
    return nn.SequentialCell(
        *(nn.Conv2d(channels, 6, 5, pad_mode="valid", has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2)),
        *(nn.Conv2d(6, 16, 5, pad_mode="valid", has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2)),
        *(nn.Flatten(), nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU(), nn.Dense(84, classes)),
    )


class ConvNet(nn.Cell):
    """Four convolutions, for any input size."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        layers = []
        for width, stride in ((16, 1), (32, 2), (48, 2), (64, 2)):
            layers += [nn.Conv2d(channels, width, 3, stride, has_bias=True, weight_init="HeNormal"), nn.ReLU()]
            channels = width
        self.features, self.head = nn.SequentialCell(layers), nn.Dense(channels, classes)

    def construct(self, images: ms.Tensor) -> ms.Tensor:
        return self.head(self.features(images).mean(axis=(2, 3)))


class ProgressBar(ms.train.Callback):
    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_train_begin(self, run_context: ms.train.RunContext) -> None:
        self.first = self.bar.n - run_context.original_args().cur_step_num

    def on_train_step_end(self, run_context: ms.train.RunContext) -> None:
        self.bar.set_postfix(loss=f"{float(run_context.original_args().net_outputs):.3f}", refresh=False)
        self.bar.update(self.first + run_context.original_args().cur_step_num - self.bar.n)


def main() -> None:
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # the loader has threads of its own
    # On an AVX-512 CPU, MindSpore 2.10 picks convolution kernels that are some twenty times slower.
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-c", "--config", required=True)
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint in ckpt_save_dir")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    args = parser.parse_intermixed_args()
    overrides = {key: yaml.safe_load(value) for key, _, value in (word.partition("=") for word in args.overrides)}
    config = mindcv_data.load_config(args.config, **{"pad_eval": True} | overrides)

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(config.seed)  # the same first weights on every rank
    rank, ranks = 0, 1
    if config.distribute and {"MS_ROLE", "OMPI_COMM_WORLD_SIZE", "RANK_TABLE_FILE"} & set(os.environ):
        communication.init()
        rank, ranks = communication.get_rank(), communication.get_group_size()
        ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True, device_num=ranks)

    loaders = mindcv_data.create_loaders(config)
    build = lenet if config.get("model") == "lenet" else ConvNet
    network = build(config.in_channels, config.num_classes or loaders.info.num_classes)
    epochs, steps = config.get("epoch_size", 1), len(loaders.train)
    rates = float(config.get("lr", 1e-3)) * np.linspace(1, 0, epochs * steps, endpoint=False)
    optimizer = nn.Adam(network.trainable_params(), rates.tolist())
    mixing = len(loaders.train.output_shapes()[1]) == 2
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=not mixing, reduction="mean")
    model = ms.train.Model(network, loss, optimizer, **mindcv_data.exact_metrics(network))
    sink = config.get("dataset_sink_mode", False)

    path = os.path.join(config.get("ckpt_save_dir", "ckpt"), f"{config.dataset or 'model'}.ckpt")
    checkpoint = mindcv_data.LoaderCheckpoint(loaders.train, path, every_steps=config.get("ckpt_save_steps"))
    first_epoch = checkpoint.restore(network, optimizer) if args.resume else 0
    if first_epoch < epochs:
        done = int(optimizer.global_step.asnumpy()[0])
        with tqdm(total=epochs * steps, initial=done, unit="step", disable=True if rank else None) as bar:
            callbacks = [checkpoint, ProgressBar(bar)]
            model.train(epochs, loaders.train, callbacks, dataset_sink_mode=sink, initial_epoch=first_epoch)
        if rank == 0:
            print(
                "data: {images_per_second:,.0f} images a second, waited {wait_share:.0%}".format(
                    **loaders.train.stats()
                )
            )
    if loaders.val is not None:
        scores = model.eval(loaders.val, dataset_sink_mode=sink)
        if rank == 0:
            top1, top5, mean_loss, total = scores.values()
            print(f"accuracy: {top1:.4f} ({round(top1 * total)} of {total}), top-5: {top5:.4f}, loss: {mean_loss:.6f}")


if __name__ == "__main__":
    try:
        main()
    except mindcv_data.DataError as error:
        raise SystemExit(f"error: {error}") from None

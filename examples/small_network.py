"""What the smaller examples share: a small backbone, and the training loop."""

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.dataset import Dataset


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Cell:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, "pad", 1, weight_init="HeNormal")
    return nn.SequentialCell(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def backbone() -> tuple[nn.Cell, nn.Cell]:
    """The first part gives 32 channels at a quarter of the resolution, and the second 64 at an eighth."""
    fine = nn.SequentialCell(_block(3, 16, 2), _block(16, 32, 2), _block(32, 32))
    return fine, nn.SequentialCell(_block(32, 64, 2), _block(64, 64), _block(64, 64))


def train(network_with_loss: nn.Cell, loader: Dataset, epochs: int) -> None:
    """The network takes a batch's columns in their order, and returns the loss."""
    ms.set_context(mode=ms.GRAPH_MODE)
    rates = np.linspace(5e-3, 0, epochs * len(loader), endpoint=False)
    optimizer = nn.Adam(network_with_loss.trainable_params(), rates.tolist())
    model = ms.train.Model(network_with_loss, optimizer=optimizer)
    model.train(epochs, loader, ms.train.LossMonitor(len(loader)), dataset_sink_mode=False)
    network_with_loss.set_train(False)

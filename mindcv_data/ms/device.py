"""Normalising on the device, for batches that travel as uint8."""

from collections.abc import Sequence

import mindspore as ms
import numpy as np

from ..base.names import dataset_name as known_name
from ..transforms.options import TransformOptions


class DeviceNormalize(ms.nn.Cell):
    """The first layer of a network that is fed `dtype="uint8"` batches.

    Args:
        dataset_name: Chooses the defaults, as in `create_transforms`.
        mean: Subtracted from each channel, as in `create_transforms`.
        std: Divides each channel, as in `create_transforms`.
        in_channels: The images' channels, as in `create_transforms`.

    Example:
        >>> network = nn.SequentialCell(DeviceNormalize("cifar10"), backbone)
    """

    def __init__(
        self,
        dataset_name: str = "",
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        in_channels: int | None = None,
    ) -> None:
        super().__init__()
        options = TransformOptions.among(locals()).for_dataset(known_name(dataset_name))
        self.mean = ms.Tensor(np.array(options.mean, np.float32).reshape(1, -1, 1, 1))
        self.std = ms.Tensor(np.array(options.std, np.float32).reshape(1, -1, 1, 1))

    def construct(self, images: ms.Tensor) -> ms.Tensor:
        return (images.astype(ms.float32) - self.mean) / self.std

"""Normalising on the device, for batches that travel as uint8."""

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np

from ..names import dataset_name as known_name
from .options import read_options


class DeviceNormalize(ms.nn.Cell):
    """The first layer of a network that is fed `dtype="uint8"` batches. Arguments are as in `create_transforms`."""

    def __init__(
        self,
        dataset_name: str = "",
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        in_channels: int | None = None,
    ) -> None:
        super().__init__()
        options = read_options(known_name(dataset_name), {"mean": mean, "std": std, "in_channels": in_channels})
        self.mean = ms.Tensor(np.array(options.mean, np.float32).reshape(1, -1, 1, 1))
        self.std = ms.Tensor(np.array(options.std, np.float32).reshape(1, -1, 1, 1))

    def construct(self, images: Any) -> Any:
        return (images.astype(ms.float32) - self.mean) / self.std

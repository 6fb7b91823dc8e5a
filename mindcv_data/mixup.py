"""As `mindcv.data.mixup`."""

from .transforms.mixing import Mixup

__all__ = ["Mixup"]

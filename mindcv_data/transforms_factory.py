"""As `mindcv.data.transforms_factory`."""

from .api.transforms import create_transforms

__all__ = ["create_transforms"]

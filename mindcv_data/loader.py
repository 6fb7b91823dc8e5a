"""As `mindcv.data.loader`."""

from .api.loaders import create_loader

__all__ = ["create_loader"]

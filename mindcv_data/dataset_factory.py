"""As `mindcv.data.dataset_factory`."""

from .api.datasets import create_dataset

__all__ = ["create_dataset"]

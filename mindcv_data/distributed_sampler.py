"""As `mindcv.data.distributed_sampler`."""

from .ms.samplers import RepeatAugSampler

__all__ = ["RepeatAugSampler"]

"""The options of `create_loader`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..base import checks
from ..base.errors import ConfigError
from ..base.host import worker_count
from ..base.options import Options, option
from ..sources.base import Source
from ..transforms.chain import with_each_operation
from ..transforms.modes import refuse_training_list
from ..transforms.operation import Operation


def _batch_size(name: str, value: object) -> object:
    if callable(value):
        return value
    return checks.whole(name, value, 1, 2**31 - 1)


def _in_memory(name: str, value: object) -> object:
    if isinstance(value, str) and value != "decoded":
        raise checks.refuse(name, value, "True, False or 'decoded'")
    if isinstance(value, str):
        return value
    return checks.flag(name, value)


def _for_whole_images(op: object) -> object:
    return op.for_whole_images() if isinstance(op, Operation) else op


@dataclass(frozen=True)
class LoaderOptions(Options):
    """`create_loader`'s arguments, checked."""

    batch_size: Any = option(None, _batch_size, yaml_default=128)  # a number, or MindSpore's function of BatchInfo
    drop_remainder: bool = option(False, checks.flag, yaml_default=True)
    is_training: bool = option(False, checks.flag, key=None)
    transform: object = option(key=None)
    target_transform: Callable[..., Any] | list[Callable[..., Any]] | None = option(key=None)
    separate: bool = option(False, checks.flag, key=None)
    num_parallel_workers: int = option(8, checks.whole)
    python_multiprocessing: bool = option(False, checks.flag)
    in_memory: bool | str | None = option(None, _in_memory)
    pad_eval: bool = option(False, checks.flag)
    on_error: str = option("raise", checks.choice, ("raise", "replace"))
    with_index: bool = option(False, checks.flag)
    with_geometry: bool = option(False, checks.flag)
    pad_boxes: int | None = option(None, checks.whole, 1, 2**20)
    box_format: str | None = option(None, checks.choice, ("xyxy", "cxcywh"))
    on_overflow: str | None = option(None, checks.choice, ("raise", "largest"))
    mask_format: str | None = option(None, checks.choice, ("planes", "map", "corners", "none"), form="text")
    mask_stride: int | None = option(None, checks.whole, 1, 1024)
    num_classes: int | None = option(None, checks.whole, 1, 2**31 - 1)
    mixup: float = option(0.0, checks.number)
    cutmix: float = option(0.0, checks.number)
    cutmix_prob: float = option(1.0, checks.number, 0, 1)
    switch_prob: float = option(0.5, checks.number, 0, 1)
    mixup_mode: str = option("batch", checks.choice, ("batch", "pair", "elem", "element"))
    cutmix_minmax: tuple[float, float] | None = option(None, checks.interval, 0, 1)
    mixup_smoothing: float = option(0.0, checks.number, 0, 1)
    mixup_off_epoch: int | None = option(None, checks.whole)

    def __post_init__(self) -> None:
        # Scripts pass False and 0 for these, and whatever their flags hold where nothing is mixed.
        vars(self).update(mixup=self.mixup or None, cutmix=self.cutmix or None)
        asks_to_mix = bool(self.mixup or self.cutmix or self.cutmix_minmax is not None)
        if asks_to_mix and not self.is_training and self.cutmix_prob != 0:
            refuse_training_list(self.transform, "mixing")
        if not self.is_training or not asks_to_mix:
            vars(self).update(dict.fromkeys(_OF_MIXING))
        super().__post_init__()
        _batch_size("batch_size", self.batch_size)
        if self.mask_stride and self.mask_format in ("corners", "none"):
            raise ConfigError(f"mask_format={self.mask_format!r} draws no masks. Leave mask_stride out.")
        if self.padded and self.drop_remainder:
            raise ConfigError("pad_eval keeps the last samples and drop_remainder drops them. Turn one of them off.")

    def fitted_to(self, source: Source) -> "LoaderOptions":
        """With a transform that keeps the whole image, if a crop that nobody asked for would cut the targets."""
        if not source.targets.follow_pixels:
            return self
        return replace(self, transform=with_each_operation(self.transform, _for_whole_images))

    @property
    def workers(self) -> int:
        return worker_count(self.num_parallel_workers)

    @property
    def padded(self) -> bool:
        return self.pad_eval and not self.is_training

    @property
    def mixes(self) -> bool:
        return bool(self.mixup or self.cutmix or self.cutmix_minmax)


_OF_MIXING = ("mixup", "cutmix", "cutmix_minmax", "cutmix_prob", "switch_prob", "mixup_mode", "mixup_smoothing")

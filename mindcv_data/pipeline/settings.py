"""The arguments of `create_loader`, checked."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import checks
from ..errors import ConfigError, DataWarning
from ..threads import worker_count
from ..transforms.chain import as_operations
from ..transforms.factory import create_transforms
from ..transforms.mixing import Mixup


@dataclass(frozen=True)
class LoaderSettings:
    batch_size: Any  # a number, or MindSpore's function of BatchInfo
    drop_remainder: bool
    training: bool
    shared_ops: list[Any]  # run once a sample, before the views part
    view_ops: list[list[Any]]  # one list, or three with augmentation splits
    label_ops: list[Any]
    mixup: Mixup | None
    mixup_off_epoch: int | None
    workers: int
    multiprocessing: bool
    in_memory: bool | None
    pad_eval: bool
    replace_bad: bool

    @property
    def image_ops(self) -> list[Any]:
        return [*self.shared_ops, *(op for ops in self.view_ops for op in ops)]


def read_settings(
    dataset_classes: Callable[[], int | None],
    batch_size: Any,
    *,
    drop_remainder: bool = False,
    is_training: bool = False,
    transform: Any = None,
    target_transform: Any = None,
    num_parallel_workers: int | None = None,
    python_multiprocessing: bool = False,
    separate: bool = False,
    in_memory: bool | None = None,
    pad_eval: bool = False,
    on_error: str = "raise",
    mixup_off_epoch: int | None = None,
    **mixing: Any,
) -> LoaderSettings:
    training = checks.flag("is_training", is_training)
    padded = checks.flag("pad_eval", pad_eval) and not training
    if padded and drop_remainder:
        raise ConfigError("pad_eval keeps the last samples and drop_remainder drops them. Turn one of them off.")
    shared_ops, view_ops = _image_ops(transform, checks.flag("separate", separate) and training)
    return LoaderSettings(
        batch_size=batch_size if callable(batch_size) else checks.whole("batch_size", batch_size, 1, 2**31 - 1),
        drop_remainder=checks.flag("drop_remainder", drop_remainder),
        training=training,
        shared_ops=shared_ops,
        view_ops=view_ops,
        label_ops=[] if target_transform is None else as_operations("target_transform", target_transform),
        mixup=_mixup(dataset_classes, target_transform is not None, **mixing) if training else None,
        mixup_off_epoch=None if mixup_off_epoch is None else checks.whole("mixup_off_epoch", mixup_off_epoch) or None,
        workers=worker_count(num_parallel_workers),
        multiprocessing=checks.flag("python_multiprocessing", python_multiprocessing),
        in_memory=None if in_memory is None else checks.flag("in_memory", in_memory),
        pad_eval=padded,
        replace_bad=checks.choice("on_error", on_error, ("raise", "replace")) == "replace",
    )


def _image_ops(transform: Any, separate: bool) -> tuple[list[Any], list[list[Any]]]:
    if separate:
        if (
            not isinstance(transform, tuple | list)
            or [isinstance(ops, list | tuple) for ops in transform] != [True] * 3
        ):
            raise ConfigError(
                "separate=True needs the three lists of create_transforms(is_training=True, separate=True)."
            )
        primary, secondary, final = (as_operations("transform", ops) for ops in transform)
        return primary, [final, secondary + final, secondary + final]
    if transform is None:
        message = "transform=None means ImageNet's evaluation transforms. Pass create_transforms(...) to choose."
        warnings.warn(message, DataWarning, stacklevel=4)
        transform = create_transforms("imagenet")
    return [], [as_operations("transform", transform)]


def _mixup(
    dataset_classes: Callable[[], int | None],
    relabelled: bool,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    cutmix_prob: float | None = None,
    num_classes: int | None = None,
    switch_prob: float = 0.5,
    mixup_mode: str = "batch",
    cutmix_minmax: Any = None,
    mixup_smoothing: float = 0.0,
) -> Mixup | None:
    alphas = checks.number("mixup", mixup or 0), checks.number("cutmix", cutmix or 0)
    if not any(alphas) and cutmix_minmax is None:
        return None
    prob = 1.0 if cutmix_prob is None else checks.number("cutmix_prob", cutmix_prob, 0, 1)
    if not prob:
        message = "cutmix_prob=0 is the chance of mixup and of cutmix alike, so nothing will mix. Set it to 1 to mix."
        warnings.warn(message, DataWarning, stacklevel=4)
    known = None if relabelled and num_classes is not None else dataset_classes()
    if num_classes is None and known is None:
        raise ConfigError("mixing needs the number of classes, which this dataset does not state. Pass num_classes.")
    classes = checks.whole("num_classes", known if num_classes is None else num_classes, 1)
    if known and classes < known:
        raise checks.refuse("num_classes", classes, f"at least the dataset's {known:,}, or leave it out")
    mode = checks.choice("mixup_mode", mixup_mode, ("batch", "pair", "elem", "element"))
    smoothing = checks.number("mixup_smoothing", mixup_smoothing, 0, 1)
    return Mixup(*alphas, cutmix_minmax, prob, switch_prob, mode, True, smoothing, classes)

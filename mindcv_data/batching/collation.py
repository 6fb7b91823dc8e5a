"""From a batch's images and stored targets to the columns that the caller gets."""

import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from ..base import checks
from ..base.errors import ConfigError, DataWarning, listing
from ..sampling.draws import Draws, derive_key
from ..sources.base import Source
from ..sources.schema import IMAGE, LABEL
from ..transforms.chain import as_operations, is_mindspore_op
from ..transforms.decode import Decode
from ..transforms.mixing import Mixup
from ..transforms.program import Program
from .options import LoaderOptions

Batch = tuple[np.ndarray, ...]
VALID = "valid"
INDEX = "index"
_MINDSPORE_GEOMETRY = "Crop|Flip|Pad|Rotat|Affine|Perspective|Augment"


class Collation:
    """`stored` names the data's columns in their order, the image's among them."""

    def __init__(
        self, options: LoaderOptions, program: Program, stored: Sequence[str], classes: Callable[[bool], int | None]
    ) -> None:
        self._options = options
        self._program = program
        relabel = options.target_transform
        if relabel is None:
            self.label_ops = []
        else:
            self.label_ops = as_operations("target_transform", relabel)
        self.columns = [name for column in stored for name in (program.columns if column == IMAGE else [column])]
        self.columns += [VALID] * options.padded + [INDEX] * options.with_index
        if len(set(self.columns)) < len(self.columns):
            raise ConfigError(f"a batch would have the columns {listing(self.columns)}. Rename the one that is twice.")
        if LABEL not in stored and (self.label_ops or options.mixes):
            raise ConfigError(f"target_transform and mixing need labels, and the data has only {listing(stored)}.")
        if options.mixes and program.columns != [IMAGE]:
            raise _cannot_mix(f"the views {listing(program.columns)}")
        if options.is_training:
            _refuse_evaluation_lists(program)
        self.mixup = _mixup(options, classes) if options.mixes else None
        self._values_as_rows = False

    def __call__(self, batch: dict[str, np.ndarray], valid: np.ndarray, epoch: int, key: int) -> Batch | None:
        """An image column holds its parts one after another, and may be changed. None if no sample is left."""
        options = self._options
        images = self._program.columns
        parts = self._program.parts
        self._refuse_masks(batch)
        if LABEL in batch:
            batch[LABEL] = self._transformed(batch[LABEL])
        if self.mixup:
            labels = batch[LABEL]
            off = epoch >= (options.mixup_off_epoch or epoch + 1)
            if self._values_as_rows and not np.allclose(labels.clip(0).sum(axis=1), 1, atol=1e-3):
                raise _cannot_mix("rows of floats that do not add up to 1")
            for part in batch[IMAGE].reshape(parts, -1, *batch[IMAGE].shape[1:]):
                batch[LABEL] = self.mixup.mix_in_place(part, labels, None if off else Draws(derive_key("mix", key)))
        if options.padded:
            batch[VALID] = valid
        elif not options.is_training and not valid.all():
            if valid.any():
                return tuple(batch[name][valid] for name in self.columns)
            return None
        return tuple(
            batch[name] if parts == 1 or name in images else np.concatenate([batch[name]] * parts)
            for name in self.columns
        )

    def _refuse_masks(self, batch: dict[str, np.ndarray]) -> None:
        for name, values in batch.items():
            is_picture = values.ndim > 2 and name not in self._program.columns and sorted(values.shape[1:])[-2] > 2
            if is_picture and any(_moves_pixels(op) for chain in self._program.chains for op in chain.ops):
                raise ConfigError(
                    f"the column {name!r} has the shape {values.shape[1:]}, as a mask or boxes do, and would not "
                    "follow the image's crops and flips. Transform both in your own dataset, and pass transform=[]."
                )

    def _transformed(self, labels: np.ndarray) -> np.ndarray:
        if self.label_ops:
            rows = [np.array(label) for label in labels]
            for op in self.label_ops:
                rows = [op(row) for row in rows]
            labels = np.stack(rows)
            if is_mindspore_op(self.label_ops[-1]):
                return labels  # TypeCast means what it says
        # NumPy widens on the way, and MindSpore's losses want 32 bits.
        dtype = {"i": np.int32, "u": np.int32, "f": np.float32}.get(labels.dtype.kind, labels.dtype)
        narrow = labels.astype(dtype, copy=False)
        if narrow is not labels and dtype is np.int32 and (narrow != labels).any():
            raise ConfigError(
                f"the label {labels[narrow != labels][0]} does not fit 32 bits. Number the classes from 0, or keep the "
                "values with target_transform=TypeCast(mindspore.int64)."
            )
        return narrow

    @classmethod
    def of_source(cls, options: LoaderOptions, program: Program, source: Source) -> "Collation":
        label = source.targets.label
        names = [column.name for column in source.schema]
        floats = None
        if label and label.kind == "float" and options.target_transform is None:
            floats = label
        if options.mixes and floats and (len(floats.shape) != 1 or floats.shape == (1,)):
            raise _cannot_mix("a value to regress")
        if options.mixes and (others := [name for name in names if name not in (IMAGE, LABEL)]):
            raise _cannot_mix(f"the column {listing(map(repr, others))}", ", or leave it out with columns=[]")

        def classes(by_reading: bool) -> int | None:
            if floats:
                return floats.shape[0]
            if by_reading:
                return source.targets.num_classes()
            return source.targets.stated_classes()

        collation = cls(options, program, names, classes)
        collation._values_as_rows = floats is not None
        return collation


def _moves_pixels(op: object) -> bool:
    if is_mindspore_op(op):
        return hasattr(op, "_stands_for") or re.search(_MINDSPORE_GEOMETRY, type(op).__name__) is not None
    return getattr(op, "moves_pixels", False)


def _refuse_evaluation_lists(program: Program) -> None:
    for chain in program.chains:
        for op in chain.ops:
            if isinstance(op, Decode) and op.dropped_options:
                raise ConfigError(
                    f"this is a training loader, but its transform has no {listing(op.dropped_options)}, as it was "
                    "made for evaluation. Pass is_training=True to create_transforms too."
                )


def _cannot_mix(what: str, other_way: str = "") -> ConfigError:
    return ConfigError(f"mixing works on classes and rows of class weights, not on {what}. Turn it off{other_way}.")


def _mixup(options: LoaderOptions, count_classes: Callable[[bool], int | None]) -> Mixup:
    if not options.cutmix_prob:
        message = "cutmix_prob=0 is the chance of mixup and of cutmix alike, so nothing will mix. Set it to 1 to mix."
        warnings.warn(message, DataWarning, stacklevel=1)
    given = options.num_classes
    if given and options.target_transform is not None:
        known = None
    else:
        known = count_classes(not given)
    if not (classes := given or known):
        raise ConfigError("mixing needs the number of classes, which this dataset does not state. Pass num_classes.")
    if known and classes < known:
        raise checks.refuse("num_classes", classes, f"at least the dataset's {known:,}, or leave it out")
    alphas = (options.mixup, options.cutmix)
    chances = (options.cutmix_prob, options.switch_prob)
    return Mixup(*alphas, options.cutmix_minmax, *chances, options.mixup_mode, True, options.mixup_smoothing, classes)

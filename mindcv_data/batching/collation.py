"""From a batch's images and stored targets to the columns that the caller gets."""

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..base import checks
from ..base.errors import ConfigError, DataWarning, listing
from ..columns.schema import IMAGE, LABEL
from ..discovery.annotation_columns import is_spatial
from ..sampling.draws import Draws, derive_key
from ..sources.base import Source
from ..transforms.mixing import Mixup
from ..transforms.modes import refuse_evaluation_list
from ..transforms.program import Program
from ..transforms.row_targets import would_not_follow
from ..transforms.traits import is_mindspore_op, moves_pixels
from .label_range import LabelRange, Locate, in_a_batch
from .options import LoaderOptions
from .targets import TargetPlan, label_operations, view_column

Batch = tuple[np.ndarray, ...]
VALID = "valid"
INDEX = "index"


class Collation:
    """Finishes batches.

    Args:
        stored: The data's columns that all views share, in their order, with the image's among them.
        classes: Counts the classes, by reading the labels if it is told to.
        plan: Of the targets that each view has its own of.
    """

    def __init__(
        self,
        options: LoaderOptions,
        program: Program,
        stored: Sequence[str],
        classes: Callable[[bool], int | None],
        plan: TargetPlan | None = None,
    ) -> None:
        self._options = options
        self._program = program
        self.label_ops = label_operations(options)
        own = (plan and plan.names) or []
        own_columns = _of_each_view(program, own)
        geometry = _of_each_view(program, plan.geometry if plan else [])
        self._of_views = {*program.columns, *own_columns, *geometry}
        self._labels = [LABEL] if LABEL in stored else []  # that are yet to be transformed
        if plan and LABEL in own and self.label_ops and not plan.moves_label:
            self._labels = _of_each_view(program, [LABEL])
        self.columns = []
        for name in stored:
            self.columns += program.columns if name == IMAGE else [name]
            self.columns += own_columns if name == (LABEL if LABEL in stored else IMAGE) else []
        # The columns that stay as they are while the pixels move.
        self._left_behind = [name for name in stored if name != IMAGE and any(map(moves_pixels, program.ops))]
        self.columns += geometry + [VALID] * options.padded + [INDEX] * options.with_index
        if len(set(self.columns)) < len(self.columns):
            raise ConfigError(f"a batch would have the columns {listing(self.columns)}. Rename the one that is twice.")
        if LABEL not in [*stored, *own] and (self.label_ops or options.mixes):
            raise ConfigError(f"target_transform and mixing need labels, and the data has only {listing(stored)}.")
        if options.mixes and (others := [name for name in own if name != LABEL]):
            raise _cannot_mix(f"the column {listing(map(repr, others))}")
        if options.mixes and program.columns != [IMAGE]:
            raise _cannot_mix(f"the views {listing(program.columns)}")
        if options.mixes and own:
            self._of_views.remove(LABEL)  # as all parts get one mixed label
        if options.is_training:
            refuse_evaluation_list(program.ops)
        self.mixup = _mixup(options, classes) if options.mixes else None
        self._values_as_rows = False
        self._label_range = LabelRange(options.num_classes)
        self._class_columns = [name for name in (LABEL, *_of_each_view(program, [LABEL])) if name in self.columns]

    def __call__(
        self, batch: dict[str, np.ndarray], valid: np.ndarray, epoch: int, key: int, locate: Locate = in_a_batch
    ) -> Batch | None:
        """An image column holds its parts one after another, and may be changed. None if no sample is left."""
        options = self._options
        parts = self._program.parts
        self._refuse_masks(batch)
        for name in self._labels:
            batch[name] = self._transformed(batch[name])
        batch |= {name: values.astype(str) for name, values in batch.items() if values.dtype == object}
        if not self.mixup:  # which checks the labels itself
            for name in self._class_columns:
                self._label_range.check(batch[name], locate)
        else:
            labels = batch[LABEL][: len(valid)]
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
            batch[name] if parts == 1 or name in self._of_views else np.concatenate([batch[name]] * parts)
            for name in self.columns
        )

    def _refuse_masks(self, batch: dict[str, np.ndarray]) -> None:
        for name in self._left_behind:
            if is_spatial(name, batch[name].shape[1:]):
                raise would_not_follow(
                    name,
                    "Give create_dataset or from_samples a label_type, and the loader that dataset before any map. Or "
                    "leave the column out with columns=[], or flatten it if it is none of these.",
                )

    def _transformed(self, labels: np.ndarray) -> np.ndarray:
        are_captions = labels.dtype == object
        if self.label_ops:
            rows = [label if are_captions else np.array(label) for label in labels]
            for op in self.label_ops:
                rows = [op(row) for row in rows]
            if isinstance(rows[0], Mapping):
                raise ConfigError(
                    f"target_transform gave a dict of {listing(rows[0])}. Return one array, such as the ids."
                )
            if len(shapes := set(map(np.shape, rows))) > 1:
                raise ConfigError(f"target_transform gave the shapes {listing(shapes, 3)}. Pad its results to one.")
            labels = np.stack(rows)
            if are_captions or is_mindspore_op(self.label_ops[-1]):
                return labels  # a tokenizer and TypeCast mean what they say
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
    def of_source(cls, options: LoaderOptions, program: Program, source: Source, plan: TargetPlan) -> "Collation":
        label = source.targets.label
        names = [IMAGE, *plan.copied]
        floats = None
        if label and not label.has_classes and not label.varies and options.target_transform is None:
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

        collation = cls(options, program, names, classes, plan)
        collation._values_as_rows = floats is not None
        collation._label_range = LabelRange.of_source(options, source)
        return collation


def _of_each_view(program: Program, names: Sequence[str]) -> list[str]:
    return [view_column(view, name) for view in program.columns for name in names]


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

"""Which columns a row has beside its images, and how they are made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.errors import ConfigError
from ..images.outline import outline_of
from ..sampling.draws import Draws, derive_key
from ..sources.annotations.fields import BOX_NAMES, is_spatial, short_name
from ..sources.annotations.values import column_names
from ..sources.base import Source, original_size
from ..sources.schema import BOXES, IMAGE, KEYPOINTS, LABEL, SPATIAL_KINDS, Column, Sample
from ..transforms.chain import Op, as_operations
from ..transforms.decode import Decode
from ..transforms.functions import refuse_undeclared_functions
from ..transforms.program import Program
from ..transforms.steps.base import IDENTITY, affine
from ..transforms.targets.moving import MovingMask, MovingObjects, start_moving
from ..transforms.targets.row import SOURCE_SIZE, TO_SOURCE, RowTargets, would_not_follow
from ..transforms.traits import is_mindspore_op, moves_pixels
from .options import LoaderOptions

_USUAL_IGNORE_LABELS = (255, -1, -100)
_UNUSED_ROW = {BOXES: 0, LABEL: -1, KEYPOINTS: 0}


def label_operations(options: LoaderOptions) -> list[Op]:
    if options.target_transform is None:
        return []
    return as_operations("target_transform", options.target_transform)


def view_column(view: str, name: str) -> str:
    """What a view's own target is called in the batch."""
    return name if view == IMAGE else f"{view}_{name}"


def empty_column(column: Column, rows: int) -> np.ndarray:
    if column.kind == "text":
        return np.empty(rows, object)
    return np.empty((rows, *column.shape), column.dtype)


class TargetPlan:
    """Most targets are copied from the sample. Those that depend on the steps go with the image, once for each view.

    Attributes:
        copied: The source's columns that are copied.
        goes_with_image: Whether any column does.
        names: Those columns, without the geometry. With a function of the whole sample, None until it has run.
        geometry: The columns of `with_geometry`.
    """

    def __init__(self, source: Source, program: Program, options: LoaderOptions) -> None:
        self._options = options
        self._facts = source.targets.facts
        self._label_ops = label_operations(options)
        self.is_spatial = source.targets.kind in SPATIAL_KINDS
        others = [column for column in source.targets.columns if column.kind not in SPATIAL_KINDS]
        if source.targets.kind in ("class", "multilabel") and any(map(moves_pixels, program.ops)):
            others = [column for column in others if program.takes_whole_samples or not _is_a_box(column)]
        self._handed_on = others if program.takes_whole_samples else []
        self.copied = [] if program.takes_whole_samples else others
        self.goes_with_image = self.is_spatial or program.takes_whole_samples or options.with_geometry
        self.names: list[str] | None = None
        if not program.takes_whole_samples:
            self.names = column_names(source.targets.columns[0]) if self.is_spatial else []
        self.geometry = [TO_SOURCE, SOURCE_SIZE] if options.with_geometry else []
        self._original_sizes = _original_sizes(source) if options.with_geometry else None
        self._most_boxes = options.pad_boxes or max(1, self._facts.most_objects * program.samples_a_row)
        self._refuse_useless_options(source)
        self._refuse_what_cannot_be_followed(source, program)

    def copied_value(self, column: Column, sample: Sample, key: int) -> Any:
        value = sample[column.name]
        if column.kind != "text":
            return value
        if not self._options.is_training or len(value) == 1:
            return value[0]
        return value[Draws(derive_key("caption", key)).below(len(value))]

    def start(self, samples: Sequence[Sample], index: int, key: int) -> RowTargets:
        """For a row of these samples, of which the first has this index in the source, before any step."""
        first, *partners = (self._of_sample(sample, key) for sample in samples)
        if original := original_size(self._original_sizes, index):
            shrinking = affine(first.size[1] / original[1], 0, first.size[0] / original[0], 0)
            first = replace(first, from_source=shrinking, source_size=original)
        return replace(first, partners=partners) if partners else first

    def finish(self, targets: RowTargets) -> dict[str, Any]:
        """The row's columns, after all steps."""
        columns = targets.columns()
        if self.is_spatial and self._label_ops and LABEL in columns:
            is_ignored = columns[LABEL] == self._facts.ignore_label if isinstance(targets.moving, MovingMask) else None
            columns[LABEL] = self._relabelled(columns[LABEL])
            if is_ignored is not None:
                columns[LABEL] = _still_ignored(columns[LABEL], is_ignored, self._facts.ignore_label)
            if BOXES in columns and np.shape(columns[LABEL])[:1] != (len(columns[BOXES]),):
                raise ConfigError(
                    "target_transform must return a label for each box. To leave boxes out, use seeded(function, "
                    "sample=True)."
                )
        if isinstance(targets.moving, MovingObjects):
            if self._options.box_format == "cxcywh":
                columns[BOXES] = _as_centres(targets.moving.boxes, *targets.size)
            for name in _UNUSED_ROW.keys() & columns.keys() - targets.others.keys():
                columns[name] = self._padded(columns[name], _UNUSED_ROW[name])
        return columns | targets.geometry()

    def _of_sample(self, sample: Sample, key: int) -> RowTargets:
        others = {column.name: self._typed(column, sample, key) for column in self._handed_on}
        moving = start_moving(sample[LABEL], self._facts) if self.is_spatial else None
        size = moving.size if moving else outline_of(sample[IMAGE]).upright_size
        return RowTargets(size, moving, others, IDENTITY if self.geometry else None, size)

    def _typed(self, column: Column, sample: Sample, key: int) -> Any:
        value = self.copied_value(column, sample, key)
        return value if column.kind == "text" else np.array(value, column.dtype)

    def _relabelled(self, labels: np.ndarray) -> np.ndarray:
        """A mask, or the labels of the objects that are there."""
        result: Any = labels
        for op in self._label_ops:
            result = op(result)
        result = np.asarray(result)
        if result.dtype.itemsize < 8 or is_mindspore_op(self._label_ops[-1]):
            return result
        return result.astype(np.float32 if result.dtype.kind == "f" and result.size else np.int32)

    def _padded(self, values: np.ndarray, unused: int) -> np.ndarray:
        if len(values) > self._most_boxes:
            raise ConfigError(
                f"a row has {len(values)} boxes, and there is room for {self._most_boxes}. Raise pad_boxes. If a "
                "seeded function makes them from anchors, return them under other names than boxes and label."
            )
        dtype = np.int32 if values.dtype.kind in "ub" else values.dtype  # which can hold -1
        padded = np.full((self._most_boxes, *values.shape[1:]), unused, dtype)
        padded[: len(values)] = values
        return padded

    def _refuse_useless_options(self, source: Source) -> None:
        for name in ("pad_boxes", "box_format"):
            if getattr(self._options, name) is not None and source.targets.kind not in ("boxes", "keypoints"):
                raise ConfigError(f"{name} needs a dataset with label_type='boxes' or 'keypoints'. Leave it out.")
        if self._options.mixes and (self.is_spatial or self.geometry or source.targets.kind == "text"):
            what = "with_geometry" if source.targets.kind in (None, "class", "multilabel", "float") else "these targets"
            raise ConfigError(f"mixing works on classes and rows of class weights, not with {what}. Turn it off.")

    def _refuse_what_cannot_be_followed(self, source: Source, program: Program) -> None:
        if source.targets.spatial_field and any(map(moves_pixels, program.ops)):
            raise would_not_follow(source.targets.spatial_field, "Give the dataset label_type='boxes' or 'keypoints'.")
        if program.samples_a_row > 1 and (self.geometry or (source.targets.label and not self.is_spatial)):
            raise ConfigError(
                "a mosaic has four images, so it has no one label and no one geometry. Use it with masks, boxes or "
                "keypoints and without with_geometry, or pass mosaic_off_epoch=0."
            )
        if not self.is_spatial and not self.geometry:
            return
        for op in program.ops:
            if is_mindspore_op(op) and moves_pixels(op):
                raise ConfigError(
                    f"MindSpore's {type(op).__name__} moves pixels, and the targets cannot follow it. Use the "
                    "operations of create_transforms, with backend='fused', or seeded(function, sample=True)."
                )
            if isinstance(op, Decode) and not op.exif_transpose:
                raise ConfigError("targets and geometry are those of the upright image. Leave exif_transpose on.")
        refuse_undeclared_functions(program.ops)


def _original_sizes(source: Source) -> np.ndarray | None:
    if place := source.storage.lacks_original_sizes:
        raise ConfigError(
            f"with_geometry leads back to the original files, and {place} does not say whether short_side has shrunk "
            "them, as an earlier release packed it. Pack it again from the original files, or evaluate on those."
        )
    return source.storage.original_sizes()


def _still_ignored(mask: np.ndarray, is_ignored: np.ndarray, ignore_label: int) -> np.ndarray:
    """A function that renumbers a mask would turn its padding into a class, unless it gave it a loss's own label."""
    if mask.size != is_ignored.size:  # a plane for each class, say, in which the padding has none
        return mask
    can_hold = mask.dtype != bool and np.can_cast(np.min_scalar_type(ignore_label), mask.dtype)
    mask = mask.astype(mask.dtype if can_hold else np.int32)
    is_ignored = is_ignored.reshape(mask.shape)
    if not np.isin(mask[is_ignored][:1], _USUAL_IGNORE_LABELS).all():
        mask[is_ignored] = ignore_label
    return mask


def _is_a_box(column: Column) -> bool:
    """Beside a class, as Stanford Cars has it, one stays out of a batch whose images it would no longer fit."""
    return short_name(column.name) in BOX_NAMES and is_spatial(column.name, column.shape)


def _as_centres(boxes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each box's centre and size, from 0 to 1."""
    first = boxes[:, :2]
    second = boxes[:, 2:]
    return (np.concatenate([(first + second) / 2, second - first], axis=1) / ((width, height) * 2)).astype(np.float32)

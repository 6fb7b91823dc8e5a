"""Which columns a row has beside its images, and how they are made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.errors import ConfigError
from ..columns.kind import Annotation, Collating, Kind
from ..columns.kinds import refuse_useless
from ..columns.schema import IMAGE, LABEL, Sample
from ..discovery.annotation_columns import BOX_NAMES, is_spatial, short_name
from ..images.header import header_of
from ..sampling.draws import Draws, derive_key
from ..sources.base import Source, original_size
from ..steps.base import IDENTITY, affine
from ..transforms.chain import Op, as_operations
from ..transforms.decode import Decode
from ..transforms.functions import refuse_undeclared_functions
from ..transforms.program import Program
from ..transforms.row_targets import SOURCE_SIZE, TO_SOURCE, RowTargets, would_not_follow
from ..transforms.traits import is_mindspore_op, moves_pixels
from .options import LoaderOptions


def label_operations(options: LoaderOptions) -> list[Op]:
    if options.target_transform is None:
        return []
    return as_operations("target_transform", options.target_transform)


def view_column(view: str, name: str) -> str:
    """What a view's own target is called in the batch."""
    return name if view == IMAGE else f"{view}_{name}"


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
        self._label_ops = label_operations(options)
        schema = source.targets.schema
        self._moving = {
            name: kind for name, kind in schema.items() if isinstance(kind, Annotation) and kind.follows_pixels
        }
        self.is_spatial = bool(self._moving)
        self.moves_label = LABEL in self._moving
        others = {column: kind for column, kind in schema.items() if column not in self._moving}
        if LABEL in others and others[LABEL].has_classes and any(map(moves_pixels, program.ops)):
            others = {
                name: kind for name, kind in others.items() if program.takes_whole_samples or not _is_a_box(name, kind)
            }
        self._handed_on = others if program.takes_whole_samples else {}
        self.copied = {} if program.takes_whole_samples else others
        self.goes_with_image = self.is_spatial or program.takes_whole_samples or options.with_geometry
        self._wanted = Collating(
            most_in_a_row=program.most_objects,
            pad_boxes=options.pad_boxes,
            box_format=options.box_format,
            on_overflow=options.on_overflow,
            mask_format=options.mask_format,
            mask_stride=options.mask_stride,
        )
        self.names: list[str] | None = None
        if not program.takes_whole_samples:
            self.names = [
                name for column, kind in self._moving.items() for name in kind.batch_names(column, self._wanted)
            ]
        self.geometry = [TO_SOURCE, SOURCE_SIZE] if options.with_geometry else []
        self._original_sizes = _original_sizes(source) if options.with_geometry else None
        self._refuse_useless_options(source)
        self._refuse_what_cannot_be_followed(source, program)

    def check_room(self) -> None:
        """Stops if some sample of the whole source is known not to fit a batch."""
        for kind in self._moving.values():
            kind.check_room(self._wanted)

    def first_value(self, kind: Kind, value: Any, key: int) -> Any:
        """A sample's value as the row of this key has it before any step."""

        def choose(count: int) -> int:
            if not self._options.is_training or count == 1:
                return 0
            return Draws(derive_key("caption", key)).below(count)

        return kind.start(value, choose)

    def start(self, samples: Sequence[Sample], index: int, key: int) -> RowTargets:
        """For a row of these samples, of which the first has this index in the source, before any step."""
        first, *partners = (self._of_sample(sample, key) for sample in samples)
        if original := original_size(self._original_sizes, index):
            shrinking = affine(first.size[1] / original[1], 0, first.size[0] / original[0], 0)
            first = replace(first, from_source=shrinking, source_size=original)
        return replace(first, partners=partners) if partners else first

    def finish(self, targets: RowTargets) -> dict[str, Any]:
        """The row's columns, after all steps."""
        columns: dict[str, Any] = {}
        relabels = self.moves_label and self._label_ops
        for column, value in targets.moving.items():
            wanted = self._wanted._replace(relabel=self._relabelled) if relabels and column == LABEL else self._wanted
            columns |= self._moving[column].collate(column, value, wanted)
        columns |= targets.others
        if relabels and LABEL in targets.others:  # a user's function has made something else of it
            columns[LABEL] = self._relabelled(columns[LABEL])
        return columns | targets.geometry()

    def _of_sample(self, sample: Sample, key: int) -> RowTargets:
        others = {column: self.first_value(kind, sample[column], key) for column, kind in self._handed_on.items()}
        moving = {}
        size = None
        for column, kind in self._moving.items():
            moving[column] = self.first_value(kind, sample[column], key)
            size = size or kind.size_of(moving[column])
        size = size or header_of(sample[IMAGE]).upright_size
        return RowTargets(size, self._moving, moving, others, IDENTITY if self.geometry else None, size)

    def _relabelled(self, labels: np.ndarray) -> np.ndarray:
        """A mask, or the labels of the objects that are there."""
        result: Any = labels
        for op in self._label_ops:
            result = op(result)
        result = np.asarray(result)
        if result.dtype.itemsize < 8 or is_mindspore_op(self._label_ops[-1]):
            return result
        return result.astype(np.float32 if result.dtype.kind == "f" and result.size else np.int32)

    def _refuse_useless_options(self, source: Source) -> None:
        given = self._wanted._asdict()
        if given["mask_format"] == "none":  # which any data can do
            del given["mask_format"]
        refuse_useless([kind.name for kind in source.targets.schema.values()], given)
        if self._options.mixes and (source.targets.are_annotations or self.geometry):
            what = "these targets" if source.targets.are_annotations else "with_geometry"
            raise ConfigError(f"mixing works on classes and rows of class weights, not with {what}. Turn it off.")

    def _refuse_what_cannot_be_followed(self, source: Source, program: Program) -> None:
        if source.targets.spatial_field and any(map(moves_pixels, program.ops)):
            raise would_not_follow(source.targets.spatial_field, "Give the dataset label_type='boxes' or 'keypoints'.")
        has_plain_label = source.targets.label and not self.moves_label
        if program.samples_a_row > 1 and (self.geometry or has_plain_label):
            raise ConfigError(
                "a mosaic has four images, so it has no one label and no one geometry. Use it with targets that follow "
                "the pixels and without with_geometry, or pass mosaic_prob=0."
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


def _is_a_box(column: str, kind: Kind) -> bool:
    """A box column beside a class label, as Stanford Cars has it, is left out when the images are cropped."""
    return short_name(column) in BOX_NAMES and is_spatial(column, kind.shape)

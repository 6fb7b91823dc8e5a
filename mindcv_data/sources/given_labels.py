"""Labels that the user holds in memory."""

from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..base.options import option
from ..columns.kinds import LABEL_TYPES
from ..columns.labels.cells import Cells, CellsBuilder
from ..columns.labels.reader import LabelHints, LabelReader
from ..columns.multi_hot import Values
from ..columns.options import AnnotationOptions
from ..columns.schema import LABEL
from .frames import frame_columns
from .request import ClassMapLike, is_frame


@dataclass(frozen=True)
class LabelOptions(AnnotationOptions):
    """How to read labels that could be read two ways."""

    label_type: str | None = option(None, checks.choice, LABEL_TYPES)
    class_map: ClassMapLike | None = option()


def label_hints(rows: int, class_names: object, options: LabelOptions) -> LabelHints:
    names = None
    if class_names is not None:
        if isinstance(class_names, str) or not isinstance(class_names, Sequence | np.ndarray) or not len(class_names):
            raise checks.refuse("class_names", class_names, "a list of names")
        names = [str(name) for name in class_names]
    return LabelHints(
        "the samples", rows, class_names=names, label_type=options.label_type, class_map=options.class_map
    )


def read_given_labels(
    labels: Any, count: int, class_names: object, options: LabelOptions, lists_are_classes: bool = False
) -> tuple[LabelReader, Values]:
    """All of a dataset's labels, checked. A DataFrame's are its rows."""
    if isinstance(labels, str | Mapping | AbstractSet) or not hasattr(labels, "__len__") or len(labels) != count:
        raise checks.refuse("labels", labels, f"one label for each of the {count:,} samples, in their order")
    names: Sequence[str] = [LABEL]
    if is_frame(labels):
        if not len(labels.columns):
            raise ConfigError("labels is a DataFrame without columns. Give one with the labels, or one for each class.")
        names, columns = zip(*frame_columns(labels), strict=True)
        builder = CellsBuilder()
        builder.add_columns(columns)
        cells = builder.done()
    else:
        cells = Cells.of(labels)
    hints = label_hints(count, class_names, options)._replace(column_names=names, lists_are_classes=lists_are_classes)
    reader = LabelReader(cells.values, hints)
    return reader, reader.read_all(cells, None, lambda row: f"sample {row}")

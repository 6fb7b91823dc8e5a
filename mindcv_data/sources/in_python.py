"""Chooses the Source for what was given to `from_samples`."""

import os
from typing import Any

from ..base.errors import ConfigError
from ..columns.kinds import annotation_called
from ..columns.labels.cells import plain
from ..columns.options import AnnotationOptions
from .annotations.of_items import AnnotatedItems
from .base import Source
from .frames import frame_columns
from .opening import open_frame
from .request import SourceOptions, is_frame
from .samples import ItemOptions, SamplesSource


def source_from_samples(samples: Any, labels: Any, class_names: Any, ids: Any, options: ItemOptions) -> Source:
    """A DataFrame of paths is a table. One that holds the images, or comes with more, is a list of dicts."""
    if not is_frame(samples):
        if options.split is not None or options.split_column is not None:
            raise ConfigError("split and split_column apply to a DataFrame. Pass only the samples that you want.")
        if annotation_called(options.label_type):
            return AnnotatedItems(samples, labels, class_names, ids, options).annotated()
        return SamplesSource(samples, labels, class_names, ids, options)
    first = [values[0] for _, values in frame_columns(samples[:1]) if values]
    holds_images = any(
        not isinstance(plain(value), str | int | float | tuple | None) or getattr(value, "ndim", 0) > 1
        for value in first
    )
    if holds_images or ids is not None or options.columns is not None or not (labels is None or labels is False):
        names, columns = zip(*frame_columns(samples), strict=True)
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        return source_from_samples(rows, labels, class_names, ids, options)
    as_table = SourceOptions(
        **vars(AnnotationOptions.among(vars(options))),
        labels=samples,
        image_column=options.image_column,
        label_column=False if labels is False else options.label_column,
        split_column=options.split_column,
        label_type=options.label_type,
        class_map=options.class_map if class_names is None else [str(name) for name in class_names],
    )
    return open_frame(samples, options.root or os.getcwd(), options.split, as_table)

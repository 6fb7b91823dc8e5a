"""Gathers what the records and the user state about the labels, and has them read."""

from collections.abc import Sequence
from typing import Any

from ..base.names import CLASS_NAMES
from ..columns.labels.cells import Cells
from ..formats.column_names import LABEL_NAMES, bare
from ..formats.records import Columns, Labels, Records
from ..formats.request import Request
from .label_guess import AskOtherSplits, LabelHints, SharedClasses, reader_for

_MOST_ROWS = 2**24  # where they have not been counted


def settled_labels(
    records: Records,
    columns: Columns,
    request: Request,
    cells: Cells | Sequence[Any],
    ask: AskOtherSplits,
) -> Labels:
    """`cells` has every row's label. Or else it has some of them, or for folders all that there can be."""
    options = request.options
    fields = [records.fields[place] for place in columns.labels]
    values = cells.values if isinstance(cells, Cells) else cells
    rows = len(cells.codes) if isinstance(cells, Cells) else fields[0].all_values and len(values)
    names = [field.name for field in fields]
    stated = fields[0].class_names if len(fields) == 1 else None
    are_numbers = all(type(value) is int for value in values)
    usual = None
    if are_numbers and request.given_classes is None:
        usual = CLASS_NAMES.get(request.name)
    hints = LabelHints(
        place=records.path,
        rows=rows or _MOST_ROWS,
        column_names=names,
        is_usual_column=bare(names[0]) in LABEL_NAMES or fields[0].is_label or options.label_column is not None,
        is_typed=records.is_typed,
        is_a_table=records.fields[columns.image].holds != "images",
        is_complete=bool(rows) or fields[0].all_values is not None,
        class_names=stated or (usual if options.label_type in (None, "class") else None),
        lists_are_classes=bool(stated) and records.names_own_classes,
        are_folders=fields[0].all_values is not None,
        label_type=options.label_type,
        class_map=options.class_indexing if options.class_map is None else options.class_map,
        encoding=options.encoding,
        training_classes=request.training.classes if request.training else None,
    )
    categories = fields[0].named_categories(hints.class_map) if len(fields) == 1 and not hints.class_names else None
    # Each may also stand for several classes.
    if categories and reader_for(categories, hints, lambda own: SharedClasses()).kind.has_one_class:
        hints = hints._replace(class_names=categories)
    return Labels(reader_for(values, hints, ask), cells if isinstance(cells, Cells) else None)

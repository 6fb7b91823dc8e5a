"""From records and what the user asked for to a LabelReader."""

from collections.abc import Sequence
from typing import Any

from ..base.names import CLASS_NAMES
from ..columns.labels.reader import AskOtherSplits, LabelHints, LabelReader
from .columns import LABEL_NAMES, bare
from .records import Columns, Records
from .request import Request

_MOST_ROWS = 2**24  # where they have not been counted


def label_reader(
    records: Records,
    columns: Columns,
    request: Request,
    values: Sequence[Any],
    rows: int | None,
    ask_other_splits: AskOtherSplits,
) -> LabelReader:
    """`values` are the distinct labels of all the rows or, where `rows` is None, some of them."""
    options = request.options
    fields = [records.fields[place] for place in columns.labels]
    names = [field.name for field in fields]
    stated = fields[0].class_names if len(fields) == 1 else None
    are_numbers = all(type(value) is int for value in values)
    usual = None
    if are_numbers and options.class_map is None:
        usual = CLASS_NAMES.get(request.name)
    hints = LabelHints(
        place=records.path,
        rows=_MOST_ROWS if rows is None else rows,
        column_names=names,
        is_usual_column=bare(names[0]) in LABEL_NAMES or options.label_column is not None,
        is_typed=records.is_typed,
        is_a_table=records.fields[columns.image].holds != "images",
        is_complete=rows is not None,
        class_names=stated or (usual if options.label_type in (None, "class") else None),
        lists_are_classes=bool(stated),
        are_folders=fields[0].all_values is not None,
        label_type=options.label_type,
        class_map=options.class_indexing if options.class_map is None else options.class_map,
        encoding=options.encoding,
        ask_other_splits=ask_other_splits,
    )
    return LabelReader(values, hints)


def label_choice(records: Records, columns: Columns, reader: LabelReader) -> str:
    """How the labels were read, for one who finds that a saved state no longer fits."""
    names = " and ".join(repr(records.fields[place].name) for place in columns.labels[:3])
    return f"the labels are {reader.kind.name} values from {names}; label_column, label_type and class_map change that"

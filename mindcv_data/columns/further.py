"""The option `columns`: further columns beside the label, each with its kind."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..base import checks
from ..base.errors import ConfigError
from .kind import Annotation
from .kinds import KINDS, refuse_useless
from .options import AnnotationOptions
from .schema import BOXES, IMAGE, KEYPOINTS, LABEL, MASKS

_OWN_OPTIONS = ("class_map", "ignore_label", "drawn_on")


class FurtherColumn(NamedTuple):
    """What the user has said of one column."""

    kind: type[Annotation]
    field: str  # the table's column, the item's key or the folder that holds it
    stated: Mapping[str, Any]  # its own options

    def options(self, of_dataset: AnnotationOptions) -> AnnotationOptions:
        """A column has the dataset's options, but for the label's classes."""
        return replace(replace(of_dataset, class_map=None), **self.stated)


def further_columns(argument: str, columns: Mapping[str, Any] | None) -> dict[str, FurtherColumn]:
    if not isinstance(columns, Mapping | None):
        raise checks.refuse(argument, columns, "each column's name with its kind, such as {'hint': 'image'}")
    return {name: _further_column(argument, name, given) for name, given in (columns or {}).items()}


def _further_column(argument: str, name: object, given: Any) -> FurtherColumn:
    if not isinstance(name, str) or name in ("", IMAGE, LABEL, BOXES, KEYPOINTS, MASKS):
        raise ConfigError(
            f"{argument} has {name!r}, which cannot name a further column. Choose another name, and say where it is, "
            f"as in {{'other': {{'label_type': 'mask', 'label_column': {name!r}}}}}."
        )
    stated = dict(given) if isinstance(given, Mapping) else {"label_type": given}
    allowed = {own: kind for own, kind in KINDS.items() if issubclass(kind, Annotation) and kind.stored_as != "objects"}
    kind = allowed[checks.choice(f"the kind of {argument}[{name!r}]", stated.pop("label_type", None), allowed)]
    field = str(stated.pop("label_column", name))
    for option in stated:
        checks.choice(f"a key of {argument}[{name!r}]", option, ["label_type", "label_column", *_OWN_OPTIONS])
    if "class_map" in stated and not kind.has_classes:
        raise ConfigError(f"class_map does not apply to {kind.summary}. Leave it out of {argument}[{name!r}].")
    refuse_useless([kind.name], stated)
    AnnotationOptions(**stated)
    return FurtherColumn(kind, field, stated)

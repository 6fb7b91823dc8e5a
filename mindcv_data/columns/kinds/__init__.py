"""One module for each kind of column. A new one joins by a line in KINDS."""

from collections.abc import Collection, Mapping
from typing import Any

from ...base import checks
from ...base.errors import ConfigError
from ..kind import Annotation, Kind
from .boxes import Boxes
from .classes import OneClass
from .depth import Depth
from .floats import Floats
from .image import SecondImage
from .instances import Instances
from .keypoints import Keypoints
from .mask import Mask
from .multilabel import SeveralClasses
from .other import Other
from .text import Text

KINDS: dict[str, type[Kind]] = {
    kind.name: kind
    for kind in (
        OneClass,
        SeveralClasses,
        Floats,
        Mask,
        Depth,
        SecondImage,
        Boxes,
        Keypoints,
        Instances,
        Text,
        Other,
    )
}


def check_label_type(name: str, value: object) -> str:
    return checks.choice(name, value, [kind for kind in KINDS if kind != Other.name])


def annotation_called(label_type: str | None) -> type[Annotation] | None:
    """The Annotation of this name. None stands for plain labels, and for no kind."""
    kind = KINDS.get(label_type or "")
    return kind if kind and issubclass(kind, Annotation) else None


def refuse_useless(kinds: Collection[str | None], given: Mapping[str, Any]) -> None:
    """Stops for an option among `given` that only other kinds than these have a use for."""
    for option, value in given.items():
        users = [name for name, kind in KINDS.items() if option in kind.options]
        if value is not None and users and set(users).isdisjoint(kinds):
            wanted = " or ".join(map(repr, users))
            raise ConfigError(f"{option} applies to label_type={wanted}. Pass that, or leave {option} out.")


def describe_samples(count: int, label_type: str | None, classes: int | None) -> str:
    """Such as "3,000 samples, boxes of 6 classes"."""
    kind = KINDS.get(label_type or "")
    counted = f"{classes or 'an unknown number of'} classes"
    return f"{count:,} samples, {kind.summary.format(classes=counted) if kind else 'no labels'}"

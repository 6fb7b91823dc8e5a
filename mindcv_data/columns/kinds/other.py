"""Further numbers beside the label, such as an age."""

from dataclasses import dataclass

from ..kind import Kind


@dataclass(frozen=True)
class Other(Kind):
    """A value is carried into the batch as it is."""

    name = "other"
    summary = "numbers"

"""What can be told of any entry in a transform before it runs: whose it is, and whether it moves pixels or draws."""

import re
from collections.abc import Iterator
from typing import Any

from ..base.errors import ConfigError
from ..sampling.draws import Draws
from ..steps.base import IDENTITY
from .operation import Operation

_MINDSPORE_GEOMETRY = re.compile("Crop|Flip|Pad|Rotat|Affine|Perspective|Augment|Resize|Elastic|Subpolicy")
_MINDSPORE_RANDOMNESS = re.compile("Random|Augment|CutOut|Elastic")
_TRIED_SIZES = ((48, 64), (64, 48))
_TRIED_KEYS = 64
_EXTREME_DRAWS = 8


def is_mindspore_op(op: object) -> bool:
    return _comes_from(op, "mindspore")


def is_in_cpp(op: object) -> bool:
    """Whether one of MindSpore's operations runs in C++, as those do that are written in both languages."""
    return getattr(getattr(op, "implementation", None), "name", "") != "PY"


def refuse_albumentations(op: object) -> None:
    if _comes_from(op, "albumentations"):
        raise ConfigError(
            f"Albumentations' {type(op).__name__} takes keywords and draws from a generator of its own. Call it in a "
            "function: seeded(lambda image, rng: A.Compose([...], seed=int(rng.integers(2**31)))(image=image)"
            "['image']). With masks or boxes, use seeded(function, sample=True)."
        )


def _comes_from(op: object, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(op).__mro__)


def _with_inner(op: Any) -> Iterator[Any]:
    """The operation, and those inside MindSpore's Compose and its kin."""
    while is_mindspore_op(op) and hasattr(op, "transform"):  # as MindSpore wraps a function
        op = op.transform
    yield op
    if is_mindspore_op(op):
        for inner in getattr(op, "transforms", ()):
            yield from _with_inner(inner)


def moves_pixels(op: object) -> bool:
    """Whether it is known to. A user's function does not say."""
    return any(map(_itself_moves_pixels, _with_inner(op)))


def _itself_moves_pixels(op: object) -> bool:
    if is_mindspore_op(op):
        return bool(_MINDSPORE_GEOMETRY.search(type(op).__name__))
    if not isinstance(op, Operation) or op.runs_user_code:
        return False
    try:
        steps = (step for size in _TRIED_SIZES for draws in _tried_draws() for step in op.steps(size, draws))
        return any(step.matrix() is not IDENTITY for step in steps)
    except Exception:  # a mosaic or a blend, which has no one matrix, or a crop that needs a larger image
        return True


def _tried_draws() -> Iterator[Draws]:
    """The least and the greatest numbers come first, since they bring out a step however rare it is."""
    yield Draws(0, [0.0] * _EXTREME_DRAWS)
    yield Draws(0, [1 - 2**-53] * _EXTREME_DRAWS)
    yield from map(Draws, range(_TRIED_KEYS))


def undeclared_function(op: object) -> object | None:
    """A user's function in this entry that sees only the image, and has not said that it leaves the pixels in place."""
    for inner in _with_inner(op):
        is_mindspores_own = type(inner).__module__.partition(".")[0] == "mindspore"  # and no subclass of the user's
        if not is_mindspores_own and getattr(inner, "may_move_unseen", True):
            return inner
    return None


def random_mindspore_op(op: object) -> Any:
    """The first of MindSpore's own random operations in this entry, or None."""
    inner = filter(is_mindspore_op, _with_inner(op))
    return next((one for one in inner if _MINDSPORE_RANDOMNESS.search(type(one).__name__)), None)


def name_of(op: object) -> str:
    return getattr(op, "__name__", None) or (repr(op) if isinstance(op, Operation) else type(op).__name__)

"""Stops where a seed makes MindSpore's own random operations give the same result again and again."""

from collections.abc import Iterable

from ..base.errors import ConfigError
from ..base.mindspore_settings import mindspore_seed
from ..transforms.traits import is_in_cpp, random_mindspore_op


def refuse_equal_copies(ops: Iterable[object]) -> None:
    """Call it where the repeats of a sample go to different ranks."""
    _refuse(ops, "draws the same numbers on every rank, so the repeats of a sample would all be alike")


def refuse_equal_calls(ops: Iterable[object]) -> None:
    """Call it where operations are called outside MindSpore's engine. Those in Python are not seeded for each call."""
    in_cpp = (op for op in map(random_mindspore_op, ops) if op and is_in_cpp(op))
    _refuse(in_cpp, "would draw the same numbers for every image that has a mask, boxes or a caption")


def _refuse(ops: Iterable[object], fault: str) -> None:
    op = next(filter(None, map(random_mindspore_op, ops)), None)
    if op is not None and mindspore_seed() is not None:
        raise ConfigError(
            f"under a seed, MindSpore's {type(op).__name__} {fault}. Use the options of create_transforms, or "
            "your own function in seeded()."
        )

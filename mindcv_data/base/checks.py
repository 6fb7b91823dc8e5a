"""Argument checks that name the argument, the value found and what is allowed."""

import math
import numbers
import re
import reprlib
from collections.abc import Collection
from typing import Any, cast

import numpy as np

from .errors import ConfigError, did_you_mean

_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def refuse(name: str, value: object, allowed: str) -> ConfigError:
    return ConfigError(f"{name}={brief(value)} is not allowed: give {allowed}.")


def brief(value: object) -> str:
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 120
    shortener.maxlevel = 2
    return shortener.repr(value)


def whole(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        if high < 2**63 - 1:
            span = f"from {low} to {high}"
        else:
            span = f"of {low} or more"
        raise refuse(name, value, f"a whole number {span}")
    return int(value)


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and -1e300 < cast(float, value) < 1e300
    if not real or not low <= value <= high:
        raise refuse(name, value, f"a number from {low} to {high}" if high < math.inf else f"a number of {low} or more")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | int | np.bool_) or value not in (0, 1):
        raise refuse(name, value, "True or False")
    return bool(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ConfigError(f"{refuse(name, value, 'one of ' + ', '.join(allowed))}{did_you_mean(str(value), allowed)}")
    return value


def interval(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> tuple[float, float]:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise refuse(name, value, "two numbers, the smallest and the largest")
    first, second = (number(name, bound, low, high) for bound in value)
    if first > second:
        raise refuse(name, value, "the smaller number first")
    return first, second


def byte_size(name: str, value: Any) -> int:
    """Bytes from a number or from text such as "20GB" (powers of 1000) or "64MiB" (powers of 1024)."""
    match = _SIZE.fullmatch(str(value))
    if match:
        amount, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = int(float(amount) * (1024 if binary else 1000) ** power)
        if size > 0:
            return size
    raise refuse(name, value, "a positive number of bytes, or a size such as '20GB' or '64MiB'")


def show_bytes(size: int) -> str:
    """A size that `byte_size` reads back, rounded up so that it can be pasted in as a limit."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{math.ceil(size * 10 / scale) / 10}{unit}"
    return f"{size}B"

"""MindYOLO's YAML files inherit from the files that they list under `__BASE__`."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..base import checks
from ..base.errors import ConfigError

BASES = "__BASE__"

_MOST_FILES = 64


def with_bases(path: str, values: Mapping[str, Any], read: Callable[[str], Any]) -> dict[str, Any]:
    """A file's values, over those of its bases. A later base comes before an earlier one, and blocks are merged."""
    read_so_far = 0

    def inherited(path: str, values: Any) -> dict[str, Any]:
        nonlocal read_so_far
        if not isinstance(values, Mapping):
            raise ConfigError(f"{path} is named in {BASES}, and has no keys. Correct that list.")
        names = values.get(BASES) or []
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise checks.refuse(f"{BASES} in {path}", names, "a list of files")
        merged: dict[str, Any] = {}
        for name in names:
            read_so_far += 1
            if read_so_far > _MOST_FILES:
                raise ConfigError(f"{path} inherits from itself, or from over {_MOST_FILES} files. Correct {BASES}.")
            base = os.path.normpath(os.path.join(os.path.dirname(path), os.path.expanduser(name)))
            merged = _merged(merged, inherited(base, read(base)))
        return _merged(merged, {key: value for key, value in values.items() if key != BASES})

    return inherited(path, values)


def _merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**base, **own}
    for key in base.keys() & own.keys():
        if isinstance(base[key], Mapping) and isinstance(own[key], Mapping):
            merged[key] = _merged(base[key], own[key])
    return merged

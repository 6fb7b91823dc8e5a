"""One module for each format. All give Records of plain values. One that defines FORMAT is found by itself."""

import importlib
import pkgutil

from .records import Format

FORMATS: dict[str, Format] = {}

for _found in pkgutil.iter_modules(__path__):
    _module = importlib.import_module(f".{_found.name}", __name__)
    if hasattr(_module, "FORMAT"):
        FORMATS[_module.FORMAT.name] = _module.FORMAT


def is_table_name(name: str) -> bool:
    """Whether a file has the suffix of a format that can be given as `labels`."""
    return any(format.open_table and format.suffix.search(name) for format in FORMATS.values())

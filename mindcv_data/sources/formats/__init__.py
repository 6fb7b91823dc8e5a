"""One module for each format. A module that defines FORMAT is found by itself."""

import importlib
import pkgutil

from ..registry import FORMATS

for _found in pkgutil.iter_modules(__path__):
    _module = importlib.import_module(f".{_found.name}", __name__)
    if hasattr(_module, "FORMAT"):
        FORMATS[_module.FORMAT.name] = _module.FORMAT

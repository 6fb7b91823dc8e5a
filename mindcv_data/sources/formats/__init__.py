"""One module for each format. A module that defines FORMAT is found by itself."""

import importlib
import pkgutil

from ..records import Format

_MODULES = [importlib.import_module(f".{module.name}", __name__) for module in pkgutil.iter_modules(__path__)]
FORMATS: dict[str, Format] = {module.FORMAT.name: module.FORMAT for module in _MODULES if hasattr(module, "FORMAT")}

"""Runs a Program over an order into batches, and knows where its caller is. It needs no MindSpore."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "create_loader":  # which `mindcv.data.loader` has
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("..loader_factory", __name__).create_loader

"""Adjusts docstrings as mkdocstrings reads them. mkdocs.yml loads this file as an extension of Griffe, its parser."""

import re

import griffe


class ExamplesAsCode(griffe.Extension):
    """Griffe knows only the heading `Examples:`. Under `Example:`, Markdown would take `>>>` for three quotations."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)

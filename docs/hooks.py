"""Adjusts docstrings as mkdocstrings reads them. mkdocs.yml loads this file as an extension of Griffe, its parser."""

import re

import griffe


class ExamplesAsCode(griffe.Extension):
    """Griffe knows only the heading `Examples:`. Under `Example:`, Markdown would take `>>>` for three quotations."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)


class OneEntryForEachArgument(griffe.Extension):
    """Docstrings describe related arguments together, as `mean, std: ...`. Griffe wants an entry for each."""

    def on_function_instance(self, *, func, **_):
        def repeated(entry):
            return "".join(f"    {name}: {entry[2]}" for name in entry[1].split(", "))

        if func.docstring:
            shared = r"^    (\w+(?:, \w+)+): (.*\n(?: {8}.*\n)*)"
            func.docstring.value = re.sub(shared, repeated, func.docstring.value + "\n", flags=re.MULTILINE).rstrip()

"""The formats by name. `formats/__init__.py` fills it, so that what the formats use need not import them."""

from .records import Format

FORMATS: dict[str, Format] = {}


def is_table_name(name: str) -> bool:
    """Whether a file has the suffix of a format that can be given as `labels`."""
    return any(format.open_table and format.suffix and format.suffix.search(name) for format in FORMATS.values())

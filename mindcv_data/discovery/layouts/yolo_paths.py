"""Follows the paths that a YOLO set states. One is shortened only where it does not exist, as from another machine."""

import os
from collections.abc import Iterator
from string import digits

from ...base.split_names import split_kind, split_spellings
from ...formats.request import Request
from ...formats.yolo_settings import Settings
from .lists import tidy


def stated_path(request: Request, settings: Settings, written: str) -> str | None:
    """The folder or list that a split's key names. None if there is none."""
    root = request.root
    own = os.path.dirname(settings.path)
    bases = [own, root] if own.startswith(os.path.join(root, "")) else [root, own]
    if top := settings.text("path"):
        # Ultralytics starts it at a folder of all datasets, which is unknown here, and so the root comes before those.
        guessed = [os.path.join(base, tidy(top)) for base in (os.path.dirname(root), os.getcwd())]
        bases = [*(os.path.join(base, tidy(top)) for base in bases), *bases, *guessed]
    elif settings.is_mindyolos:  # whose paths start where it is run
        bases.append(os.getcwd())

    def exists(path: str) -> bool:
        return request.disk.is_folder(path) or request.disk.is_file(path)

    as_written = (os.path.normpath(os.path.join(base, tidy(written))) for base in bases)
    if path := next(filter(exists, as_written), None):
        return path
    shortened = list(_shortened(request, tidy(written)))
    fitting = list(filter(exists, shortened)) or [one for path in shortened for one in filter(exists, _respelt(path))]
    return fitting[0] if len(fitting) == 1 else None


def _respelt(path: str) -> list[str]:
    """`val/images` for `valid/images`, and so on for the split's other names."""
    parent, name = os.path.split(path)
    above, split = os.path.split(parent)
    return [os.path.join(above, word, name) for word in split_spellings(split)[1:]]


def _shortened(request: Request, written: str) -> Iterator[str]:
    """The path under the root with its first folders left off, as far as those do not say which data it is."""
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    is_foreign = written.startswith(("/", "..")) or ":" in written
    for start in range(len(parts)):
        dropped = parts[start - 1] if start else ""
        is_own_name = dropped == os.path.basename(request.root)
        if not is_own_name and dropped:
            is_here = request.disk.is_folder(os.path.join(request.root, dropped))
            is_last_folder = start == len(parts) - 1 and "." not in parts[-1]
            if is_here or split_kind(dropped.rstrip(digits)) or (is_last_folder and not is_foreign):
                continue
        yield os.path.join(request.root, *parts[start:])

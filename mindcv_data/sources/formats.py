"""From a name, a root and a split to a Source."""

from collections.abc import Callable

from .. import checks
from ..names import is_url
from .base import Source
from .containers.opener import open_shards_or_containers
from .files import open_files
from .known import open_known, resolve_root
from .request import Request, SourceOptions

# Each opens the request if it recognises it, and else returns None. The first that does decides.
FORMATS: list[Callable[[Request], Source | None]] = [
    open_shards_or_containers,
    open_known,
]


def open_source(name: str, root: object, split: str, options: SourceOptions) -> Source:
    """A root that no format recognises is read as image files, whose errors say what is wrong with it."""
    if not isinstance(split, str):
        raise checks.refuse("split", split, "a split's name, or '' for the root itself")
    request = Request(name, str(root) if is_url(root) else resolve_root(name, root), split, options)
    for open_format in FORMATS:
        if (source := open_format(request)) is not None:
            return source
    return open_files(request)

"""Whether MindSpore's own decoder may be given some files. It shows a damaged one as if it were whole."""

import contextlib
import os
from collections.abc import Sequence

from ..base.errors import DataError
from ..base.host import worker_count
from ..base.threads import ordered_map
from ..files.local import read_file
from ..images import jpeg
from ..images.limits import SMALL_PIXELS
from ..images.picture import Picture

# Every file is decoded to find out, which takes a few seconds at these limits.
MOST_PROBED_FILES = 10_000
_MOST_PROBED_BYTES = 2**29


def all_decode_alike(paths: Sequence[str]) -> bool:
    try:
        if sum(map(os.path.getsize, paths)) > _MOST_PROBED_BYTES:
            return False
        with contextlib.closing(ordered_map(_decodes_alike, paths, worker_count(None))) as answers:
            return all(answers)
    except (OSError, DataError):
        return False


def _decodes_alike(path: str) -> bool:
    """True for an upright JPEG or an opaque 8-bit PNG, in which our decoder finds nothing odd."""
    data = read_file(path)
    start = data[: 2**16].tobytes()
    end = data[-2:].tobytes()
    if header := jpeg.read_header(data.data):
        if header.height * header.width > SMALL_PIXELS:
            Picture(data)  # refuses a size that the file cannot hold
        plain = header.orientation == 1 and end == b"\xff\xd9"
        return plain and jpeg.decode(data, 8) is not None
    plain = start[:4] == b"\x89PNG" and start[24:26] in (b"\x08\x00", b"\x08\x02") and end == b"\x60\x82"
    if not plain or b"tRNS" in start or b"eXIf" in start:
        return False
    Picture(data)  # refuses a damaged file
    return True

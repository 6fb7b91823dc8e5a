"""The optional compiled kernel: it follows lists of instructions, without the GIL. It draws no random numbers."""

import functools
import mmap
import os
import warnings
from collections.abc import Sequence

import numpy as np

from ..base import checks
from ..base.errors import DataWarning

Instruction = tuple[object, ...]  # a verb and its arguments, as `parse_instruction` in c/module.c reads them
Output = tuple[bool, Sequence[Instruction], np.ndarray]  # whether it is grey, how it is made, and where it goes
# A JPEG file or pixels, a file's EXIF orientation, by how much it is shrunk, and what is made from its one decode.
Job = tuple[np.ndarray, int, int, list[Output]]

JOIN: Instruction = ("join",)  # ends a list whose output is height x width x channels
_MOST_SIDE = 2**16
_MOST_PIXELS = 2**28
_BOOK_BYTES_A_FILE = 700  # a file's marks take 512, and a book that is fuller than this loses some


def _book() -> mmap.mmap:
    files = os.environ.get("MINDCV_DATA_MARKED_FILES", "").strip() or "50000"
    count = checks.whole("MINDCV_DATA_MARKED_FILES", int(files) if files.isdecimal() else files, 0, 2**24)
    return mmap.mmap(-1, count * _BOOK_BYTES_A_FILE + 1)


# The marks by which a JPEG that has proved sound is read for a crop's rows only.
# Its pages take no memory until they are written, and a rank's workers share them.
book = _book()

absence: str | None = None  # why there is no kernel, and how to get it
if os.environ.get("MINDCV_DATA_KERNEL") == "off":
    absence = "MINDCV_DATA_KERNEL=off turns the compiled kernel off. Unset it"
else:
    try:
        import mindcv_data.kernel._native as native
    except ImportError as error:
        absence = (
            f"the compiled kernel {'is not built' if isinstance(error, ModuleNotFoundError) else f'fails ({error})'}. "
            "Install a C compiler and Python's headers (on Debian, `apt install gcc python3-dev`), and install "
            "mindcv_data again with pip's --force-reinstall --no-deps --no-cache-dir"
        )


@functools.cache
def warn_of_absence() -> None:
    """Once in a process, and not to someone who has turned the kernel off."""
    if absence and os.environ.get("MINDCV_DATA_KERNEL") != "off":
        warnings.warn(f"Images load about a third as fast as they could, since {absence}.", DataWarning, stacklevel=1)


def takes(height: int, width: int) -> bool:
    """Whether there is a kernel, and an image of this size is within its limits."""
    return not absence and 0 < height * width <= _MOST_PIXELS and height <= _MOST_SIDE and width <= _MOST_SIDE


def apply(image: np.ndarray, instructions: Sequence[Instruction], shape: tuple[int, ...]) -> np.ndarray | None:
    """From height x width x channels bytes to those of `shape`. None leaves the work to Python."""
    if not (takes(*image.shape[:2]) and takes(*shape[:2])):
        return None
    out = np.empty(shape, np.uint8)
    job: Job = np.ascontiguousarray(image), 1, 1, [(shape[2] == 1, [*instructions, JOIN], out)]
    return None if native.run([job], b"", book) else out

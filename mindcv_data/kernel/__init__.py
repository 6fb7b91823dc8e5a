"""The optional compiled kernel: it follows lists of instructions, without the GIL. It draws no random numbers."""

import os
from collections.abc import Sequence

import numpy as np

Instruction = tuple[object, ...]  # a verb and its arguments, as `parse_instruction` in c/module.c reads them
Output = tuple[bool, Sequence[Instruction], np.ndarray]  # whether it is grey, how it is made, and where it goes
# A JPEG file or pixels, whether to look for damage in all of the file, and what is made from its one decode.
Job = tuple[np.ndarray, bool, list[Output]]

JOIN: Instruction = ("join",)  # ends a list whose output is height x width x channels
_MOST_SIDE = 2**16
_MOST_PIXELS = 2**28

absence: str | None = None  # why there is no kernel, and how to get it
if os.environ.get("MINDCV_DATA_KERNEL") == "off":
    absence = "MINDCV_DATA_KERNEL=off turns the compiled kernel off. Unset it"
else:
    try:
        import mindcv_data.kernel._native as native
    except ImportError as error:
        absence = (
            f"the compiled kernel {'is not built' if isinstance(error, ModuleNotFoundError) else f'fails ({error})'}. "
            "Install a C compiler and the headers of Python and libjpeg-turbo (on Debian, `apt install gcc python3-dev "
            "libjpeg-dev`), and install mindcv_data again with pip's --force-reinstall --no-deps --no-cache-dir"
        )


def takes(height: int, width: int) -> bool:
    """Whether there is a kernel, and an image of this size is within its limits."""
    return not absence and 0 < height * width <= _MOST_PIXELS and height <= _MOST_SIDE and width <= _MOST_SIDE


def apply(image: np.ndarray, instructions: Sequence[Instruction], shape: tuple[int, ...]) -> np.ndarray | None:
    """From height x width x channels bytes to those of `shape`. None leaves the work to Python."""
    if not (takes(*image.shape[:2]) and takes(*shape[:2])):
        return None
    out = np.empty(shape, np.uint8)
    job: Job = np.ascontiguousarray(image), False, [(shape[2] == 1, [*instructions, JOIN], out)]
    return None if native.run([job], b"") else out

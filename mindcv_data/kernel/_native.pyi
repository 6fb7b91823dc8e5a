import mmap
from collections.abc import Sequence

import numpy as np

from . import Job, Output

instruction_set: str

def run(jobs: Sequence[Job], stop: bytes | bytearray, book: mmap.mmap | bytearray, /) -> list[int]:
    """The numbers of the jobs that are not done. No job is started once the first byte of `stop` is set.

    The marks of sound files are kept in `book`, which any number of threads may share.
    """

def run_alike(images: np.ndarray, output: Output, /) -> bool:
    """The same instructions for each of a batch of images, into as many outputs."""

def mix(images: np.ndarray, mixes: Sequence[tuple[float, ...]], /) -> None:
    """Mixes NCHW float32 in place. Each image keeps a share of itself, or takes the box after that from its mirror."""

def read_files(paths: Sequence[str], /) -> list[bytes | None]:
    """None for a file that was not read, for whatever reason."""

def header(file: np.ndarray, /) -> tuple[int, int, int, int, bool] | None:
    """An ordinary JPEG's height and width, where its EXIF data starts and ends, and whether the decoder covers it."""

def marks(file: np.ndarray, /) -> bytes:
    """A sound JPEG's marks, to be stored. Any other file has none."""

def remember(marks: bytes | memoryview, book: mmap.mmap | bytearray, /) -> None:
    """Stored marks are used only if they are whole, and for the very bytes that they were made from."""

def unfilter(rows: np.ndarray, pixel_bytes: int, /) -> bool:
    """Undoes the filters of a PNG's inflated rows, each of which starts with its filter's number.

    The pixels are left at the start of the same memory, without those numbers. False if a filter is unknown.
    """

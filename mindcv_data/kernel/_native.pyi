from collections.abc import Sequence

import numpy as np

from . import Job, Output

instruction_set: str

def run(jobs: Sequence[Job], stop: bytes | bytearray, /) -> list[int]:
    """The numbers of the jobs that are not done. No job is started once the first byte of `stop` is set."""

def run_alike(images: np.ndarray, output: Output, /) -> bool:
    """The same instructions for each of a batch of images, into as many outputs."""

def mix(images: np.ndarray, mixes: Sequence[tuple[float, ...]], /) -> None:
    """Mixes NCHW float32 in place. Each image keeps a share of itself, or takes the box after that from its mirror."""

def read_files(paths: Sequence[str], /) -> list[bytes | None]:
    """None for a file that was not read, for whatever reason."""

def header(file: np.ndarray, /) -> tuple[int, int, int, int] | None:
    """An ordinary JPEG's height and width, and where its EXIF data starts and ends."""

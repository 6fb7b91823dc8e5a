"""A Program as the kernel runs it: the operations draw their parameters here, and those become instructions."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .. import kernel
from ..errors import DataError
from ..images.limits import SMALL_PIXELS
from ..images.modes import exif_orientation
from ..images.picture import Picture
from ..kernel import Instruction
from ..sampling.draws import Draws, draws_of
from . import filters
from .geometry import BestShrink, PadCrop, RandomHorizontalFlip, RandomVerticalFlip, Resizing
from .operation import Size
from .program import Chain, Program, View, is_mindspore_op

# From an operation, its parameters, and the image's size, channels and best shrink. None if Python must do it.
Translate = Callable[[Any, Any, Size, int, BestShrink], Sequence[Instruction] | None]
ClaimRows = Callable[[View, int, tuple[int, ...], DTypeLike], np.ndarray]  # a view's place, from a row of the task on

_TINY_PIXELS = 64 * 64


def _resize(op: Resizing[Any], params: Any, size: Size, channels: int, shrink: BestShrink) -> list[Instruction]:
    return [op.window(size, shrink, params).instruction()]


def _shift(op: PadCrop, corner: tuple[int, int], size: Size, channels: int, _: BestShrink) -> list[Instruction]:
    return [("warp", False, (1, 0, corner[1] - op.padding, 0, 1, corner[0] - op.padding), (0, 0, 0))]


def _edit(op: object, edits: list[filters.Edit], size: Size, channels: int, _: BestShrink) -> list[Instruction] | None:
    made = [edit.instruction(channels) for edit in edits if edit.filter is not filters.identity]
    return None if None in made else made  # type: ignore[return-value]


# By `apply`, so that a subclass which makes its pixels in another way is not mistaken for its parent.
_TRANSLATIONS: dict[object, Translate] = {
    Resizing.apply: _resize,
    PadCrop.apply: _shift,
    RandomHorizontalFlip.apply: lambda op, flip, size, channels, _: (("mirror",),) if flip else (),
    RandomVerticalFlip.apply: lambda op, flip, size, channels, _: (("upend",),) if flip else (),
    filters.EditingOperation.apply: _edit,
}


def _translation(op: object) -> Translate | None:
    if isinstance(op, Resizing) and not (op.suits_kernel() and kernel.takes(*op.size)):
        return None
    return _TRANSLATIONS.get(getattr(type(op), "apply", None))


def _never_shrink(most: float) -> int:
    return 1


def _shrink_file(file: np.ndarray, most: float) -> int:
    return Picture(file, False).best_shrink(most) if most >= 2 else 1


class Route:
    """A chain that starts by decoding, and how far the kernel knows it. With no view, it is the shared chain."""

    def __init__(self, chain: Chain, view: View | None) -> None:
        self.chain, self.view, self.channels = chain, view, chain.ops[0].channels
        self.known = list(itertools.takewhile(_translation, chain.ops[1 : chain.tail_at]))
        # Up to its first resize an image may have any size, so a task of them could fill memory.
        self.least = next((at for at, op in enumerate(self.known, 1) if isinstance(op, Resizing)), None)
        self.store = chain.store_instruction(self.channels) if view and len(self.known) + 1 == chain.tail_at else None


class Rest(NamedTuple):
    """A row's pixels, as far as the kernel has made them. Python goes on from `step` of the route's chain."""

    row: int
    route: Route
    pixels: np.ndarray
    step: int


class KernelProgram:
    def __init__(self, program: Program, routes: list[Route]) -> None:
        self.routes, self._exif_transpose = routes, program.decoder is not None and program.decoder.exif_transpose
        # These follow the Python path, which then decodes whole files, and so meets damage anywhere in them.
        self._decodes_apart = len(program.shared.steps) == 1
        self._checks_all = self._decodes_apart or (len(program.views) > 1 and not program.shared.steps)

    @classmethod
    def of(cls, program: Program) -> "KernelProgram | None":
        """None without a kernel, and where it cannot take every view as far as a resize."""
        if kernel.absence or not program.decoder:
            return None
        if all(map(_translation, program.shared.ops[1:])):  # no step keeps a state, so each view may repeat them
            routes = [Route(Chain(program.shared.steps + view.chain.steps), view) for view in program.views]
        else:
            routes = [Route(program.shared, None)]
        return cls(program, routes) if all(route.least for route in routes) else None

    def beats_arrays(self, most_pixels: int) -> bool:
        """Small images are quicker hundreds at a time, unless each needs edits of its own."""
        edits = any(isinstance(op, filters.EditingOperation) for route in self.routes for op in route.known)
        return edits or most_pixels > _TINY_PIXELS

    def run(
        self, images: Sequence[tuple[np.ndarray | None, range]], keys: np.ndarray, claim: ClaimRows, stop: bytearray
    ) -> list[list[Rest] | None]:
        """Makes each image's rows in one call. For each, what is left to do, or None if it must go the Python way."""
        makers = [_Maker(route, keys, claim) for route in self.routes]
        jobs: list[kernel.Job] = []
        results: list[list[Rest] | None] = []
        owners = []
        for image, rows in images:
            rests: list[Rest] = []
            job = None if image is None else self._job(image, rows, makers, rests)
            if job:
                jobs.append(job)
                owners.append(len(results))
            results.append(rests if job else None)
        for failed in kernel.native.run(jobs, stop) if jobs else ():
            results[owners[failed]] = None
        return results

    def _job(self, image: np.ndarray, rows: range, makers: list["_Maker"], rests: list[Rest]) -> kernel.Job | None:
        image, outputs = np.ascontiguousarray(image), []
        shrink = (
            functools.partial(_shrink_file, image) if image.ndim == 1 and not self._decodes_apart else _never_shrink
        )
        try:
            if not (size := self._size(image)):
                return None
            for row in rows:
                for maker in makers:
                    if not (output := maker.output(row, size, shrink, rests)):
                        return None
                    outputs.append(output)
        except DataError:  # the Python way meets it again, and knows what to do
            return None
        return image, self._checks_all or len(rows) > 1, outputs

    def _size(self, image: np.ndarray) -> Size | None:
        """Of plain pixels, or of an ordinary JPEG that need not be turned."""
        if image.dtype.char != "B":
            return None
        if image.ndim != 1:
            size = image.shape[0], image.shape[1]
            return size if image.shape[2:] in ((1,), (3,)) and kernel.takes(*size) else None
        if not (header := kernel.native.header(image)):
            return None
        height, width, start, end = header
        if end and self._exif_transpose and exif_orientation(image.data[start:end]) != 1:
            return None
        if height * width > SMALL_PIXELS:
            Picture(image, False)  # refuses a size that the file or the memory cannot hold
        return height, width


class _Maker:
    """One route's outputs for the rows of one task."""

    def __init__(self, route: Route, keys: np.ndarray, claim: ClaimRows) -> None:
        def draws(stream: int | None) -> list[Draws]:
            return draws_of(keys ^ np.uint64(stream or 0))

        steps = route.chain.steps[1 : len(route.known) + 1]
        self._route, self._claim = route, claim
        self._steps: list[tuple[Any, Any, list[Draws], Size | None]] = [
            (op, _translation(op), draws(stream), op.size if isinstance(op, Resizing) else None) for op, stream in steps
        ]
        self._erasers = [(op, draws(stream)) for op, stream in route.chain.erasers if route.store]
        self._place: tuple[int, np.ndarray] | None = None

    def output(self, row: int, size: Size, shrink: BestShrink, rests: list[Rest]) -> kernel.Output | None:
        route, channels, done = self._route, self._route.channels, 0
        instructions: list[Instruction] = []
        for op, translate, draws, new_size in self._steps:
            if (made := translate(op, op.params(size, draws[row]), size, channels, shrink)) is None:
                break
            instructions += made
            size, shrink, done = new_size or size, _never_shrink, done + 1
        if done < (route.least or 0):
            return None
        if not (route.store and route.view and done == len(self._steps)):
            rests.append(Rest(row, route, np.empty((*size, channels), np.uint8), done + 1))
            return channels == 1, [*instructions, kernel.JOIN], rests[-1].pixels
        if not self._place:  # after a resize, every row has the same size
            self._place = row, self._claim(route.view, row, (channels, *size), route.chain.stored_dtype)
        first, images = self._place
        instructions.append(route.store)
        for eraser, draws in self._erasers:
            instructions += eraser.instructions(eraser.params(size, draws[row]), images.dtype)
        return channels == 1, instructions, images[row - first]


def describe_path(program: Program) -> str:
    """One line that says what runs this program and, without the kernel, how to get it."""
    if kernel.absence:
        return f"Python, since {kernel.absence}."
    name = f"the compiled kernel ({kernel.native.instruction_set})"
    compiled = KernelProgram.of(program)
    if not compiled or any(is_mindspore_op(op) for chain in program.chains for op in chain.ops):
        return f"Python, one operation at a time, with {name} for those that it knows."
    unknown = [op for route in compiled.routes for op in route.chain.ops[len(route.known) + 1 : route.chain.tail_at]]
    names = dict.fromkeys(getattr(op, "__name__", type(op).__name__) for op in unknown)
    return f"{name}, with Python for {', '.join(names)}." if names else f"{name}."

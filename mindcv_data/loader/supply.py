"""The samples that this rank takes in an epoch, and what happens when one cannot be read."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from ..errors import ConfigError, CorruptDataError, DataWarning, UnreadableImageError, listing, printable, unreadable
from ..images.limits import ImageMemoryError
from ..launcher import Sharding
from ..sampling.draws import sample_keys
from ..sampling.plan import as_array
from ..sampling.schedule import Bookmark, Schedule
from ..sampling.selection import Selection
from ..sampling.state import IMAGES_KEY
from ..sources.base import read_one
from ..sources.memory import hold_in_memory
from ..sources.schema import Sample
from ..transforms.decode import Decode
from ..transforms.program import Program
from .depth_check import check_source_depth
from .options import LoaderOptions

Result = TypeVar("Result")
Failure = tuple[int, str]  # an index in the source, and why

READ_FAULTS = (UnreadableImageError, ImageMemoryError)  # what `Rows.substitute` takes
_ALWAYS_ALLOWED = 10
_ALLOWED_SHARE = 0.01


class Timeline(Protocol):
    """How steps lead from one bookmark to the next."""

    def steps(self) -> int:
        """This rank's steps in a whole epoch."""

    def known_steps(self) -> float:
        """As `steps`, but infinite where only a whole pass could tell."""

    def varies(self) -> bool:
        """Whether epochs differ in their order."""

    def shardings(self) -> list[Sharding]: ...

    def advance(self, start: Bookmark, steps: int) -> Bookmark: ...

    def steps_left(self, start: Bookmark) -> int: ...

    def ends_short(self) -> bool:
        """Whether an epoch's last batch is smaller than the others."""

    def identity(self) -> dict[str, Any]:
        """All that the order depends on."""


class Supply:
    """The Timeline of one of our datasets, whose every position is known beforehand."""

    def __init__(self, selection: Selection, options: LoaderOptions, program: Program) -> None:
        self.selection, self.options, plan = selection, options, selection.plan
        for name, used in (("num_aug_repeats", plan.repeats > 1), ("weighting", plan.weighting)):
            if used and not options.is_training:
                warnings.warn(f"{name} has no effect without is_training=True.", DataWarning, stacklevel=5)
        self.plan = plan = plan if options.is_training else plan.for_evaluation()
        self.schedule = Schedule(plan, options.batch_size, options.is_training, options.drop_remainder, options.padded)
        self.warned: set[int] = set()
        first_ops = [op for chain in program.chains for op in chain.ops[:1]]
        if any(isinstance(op, Decode) and op.value_range is None for op in first_ops):
            check_source_depth(selection.source)
        self.held: dict[int, Sample] | None = None
        if options.in_memory and selection.source.storage.array is None:
            fixed = not plan.shuffle and plan.repeats == 1 and not plan.weighting
            needed = np.unique(selection.indices(self.schedule.samples(Bookmark()) if fixed else None))
            if options.in_memory == "decoded" and not program.decoder:
                raise ConfigError("in_memory='decoded' needs a list that starts as those of create_transforms do.")
            prepare = functools.partial(decoded_once, program) if options.in_memory == "decoded" else None
            self.held = hold_in_memory(selection.source, needed, options.workers, plan.world.size, prepare)

    def steps(self) -> int:
        return self.schedule.steps()

    known_steps = steps

    def varies(self) -> bool:
        return self.plan.varies

    def shardings(self) -> list[Sharding]:
        return [self.selection.sharding]

    def advance(self, start: Bookmark, steps: int) -> Bookmark:
        return self.schedule.advance(start, steps)

    def steps_left(self, start: Bookmark) -> int:
        return self.schedule.steps(start.offset)

    def ends_short(self) -> bool:
        return self.steps() > 1 and len(self.schedule.positions()) % self.options.batch_size > 0

    def identity(self) -> dict[str, Any]:
        data, weighting = self.selection.fingerprint.data, self.plan.weighting
        images = self.selection.fingerprint.images
        return {
            "num_samples": self.plan.size,
            "data_fingerprint": f"{data} weighted {weighting.fingerprint}" if weighting else data,
            "seed": self.plan.seed,
            "shuffle": self.plan.shuffle,
            "num_aug_repeats": self.plan.repeats,
            **({IMAGES_KEY: images} if images else {}),
        }


def decoded_once(program: Program, image: np.ndarray) -> np.ndarray:
    """The pixels; or still the file, where the program may decode it at a reduced size."""
    picture = program.open(image)
    pixels, (short, long) = picture.pixels(picture.height), sorted((picture.height, picture.width))
    for op in (op for chain in program.chains for op in chain.ops if getattr(op, "crops_while_decoding", False)):
        resize = getattr(op, "centre", op)
        smallest = min(resize.scaled_size(1, 1) if hasattr(resize, "scaled_size") else resize.size)
        shrink = picture.best_shrink(short / smallest / 2)
        if shrink > 1 and (resize.antialias or long > 4 * short):
            return image
    return pixels


class Rows:
    """This rank's rows from a bookmark to the end of its epoch."""

    def __init__(self, supply: Supply, start: Bookmark) -> None:
        self._supply, self._plan, self.epoch = supply, supply.plan, start.epoch
        self._source = source = supply.selection.source
        self.positions = supply.schedule.positions(start.offset)
        self.own = supply.schedule.samples(start)  # by the dataset's own index
        self.indices = supply.selection.indices(self.own)  # by the source's
        held = supply.held
        reader = source.reader(self.indices) if held is None else None
        self.close = reader.close if reader else lambda: None
        self.read = lambda index: (held or {}).get(index) or read_one(reader.read if reader else source.read, index)
        share = int(_ALLOWED_SHARE * self._plan.size / self._plan.world.size)
        self._most_failures = min(max(_ALWAYS_ALLOWED, share), self._plan.size // 2)
        self._failed: set[int] = set()

    def __len__(self) -> int:
        return len(self.positions)

    def keys(self, rows: slice) -> np.ndarray:
        return sample_keys(self._plan.seed, self.epoch, as_array(self.positions[rows]))

    def valid(self, rows: slice) -> np.ndarray:
        """False for padding."""
        return as_array(self.positions[rows]) < self._plan.size

    def substitute(self, row: int, why: object, use: Callable[[int, int], Result]) -> tuple[Result, list[Failure]]:
        """Call `use(own index, source's index)` on the samples that follow in the epoch's order, until one can be read.

        So the choice depends on no rank or thread.
        """
        failures = [(int(self.indices[row]), str(why))]
        if isinstance(why, ImageMemoryError):
            raise ImageMemoryError(f"cannot read {self._source.locate(failures[0][0])}: {why}.") from None
        if self._supply.options.on_error == "raise":
            advice = "Mend or remove it, or pass on_error='replace'"
            raise unreadable(self._source.locate(failures[0][0]), why, advice) from None
        for distance in range(1, self._plan.size + 1):
            if len({index for index, _ in failures}) > self._most_failures:  # a weighted sample may come many times
                break
            own = self._plan.following(self.epoch, self.positions[row], distance)
            index = int(self._supply.selection.indices(np.array([own]))[0])
            try:
                return use(own, index), failures
            except UnreadableImageError as error:
                failures.append((index, str(error)))
        raise self._too_many([index for index, _ in failures]) from None

    def report(self, failures: list[Failure]) -> None:
        """Call this in batch order."""
        for index, why in sorted(failures):
            self._failed.add(index)
            if len(self._failed) > self._most_failures:
                raise self._too_many(sorted(self._failed))
            if index not in self._supply.warned:
                self._supply.warned.add(index)
                message = f"cannot read {self._source.locate(index)}: {why}. It is passed over."
                warnings.warn(printable(message), DataWarning, stacklevel=1)

    def _too_many(self, indices: list[int]) -> CorruptDataError:
        return CorruptDataError(
            f"more than {self._most_failures:,} samples of this epoch cannot be read, the limit for on_error='replace' "
            f"({listing(map(self._source.locate, indices), 3)}). `mindcv-data verify` lists them all."
        )

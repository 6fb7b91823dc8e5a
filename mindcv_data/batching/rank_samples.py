"""The samples that this rank takes in each epoch."""

import functools
import warnings
from typing import Any

import numpy as np

from ..base.errors import ConfigError, DataWarning
from ..base.launcher import Sharding
from ..sampling.plan import as_array
from ..sampling.schedule import Position, Schedule
from ..sampling.selection import Selection
from ..sampling.state import IMAGES_KEY
from ..sources.base import Reader
from ..sources.memory import HeldSamples
from ..steps.geometric import SHRINK_MARGIN
from ..transforms.decode import Decode
from ..transforms.modes import refuse_training_list
from ..transforms.operation import Operation
from ..transforms.program import Program
from .class_spread import refuse_sorted_blocks
from .depth_check import check_source_depth
from .options import LoaderOptions
from .rows import Rows


class RankSamples:
    """The Timeline of one of our datasets, whose whole order is known beforehand."""

    def __init__(self, selection: Selection, options: LoaderOptions, program: Program) -> None:
        self.selection = selection
        self.options = options
        self.plan = selection.plan
        if not options.is_training:
            self._check_unused_sampling()
            self.plan = self.plan.for_evaluation()
        self.schedule = Schedule(
            self.plan, options.batch_size, options.is_training, options.drop_remainder, options.padded
        )
        self._has_checked_spread = not options.is_training
        self.warned: set[int] = set()  # the source's indices of unreadable files
        first_ops = [op for chain in program.chains for op in chain.ops[:1]]
        if any(isinstance(op, Decode) and op.value_range is None for op in first_ops):
            check_source_depth(selection.source)
        self.held: HeldSamples | None = None
        if options.in_memory and selection.source.storage.array is None:
            self.held = self._load(program)

    def _check_unused_sampling(self) -> None:
        for name, is_used in (("num_aug_repeats", self.plan.repeats > 1), ("weighting", self.plan.weighting)):
            if is_used:
                refuse_training_list(self.options.transform, name)
                warnings.warn(f"{name} has no effect without is_training=True.", DataWarning, stacklevel=6)

    def _load(self, program: Program) -> HeldSamples:
        always_the_same = not self.plan.varies and program.samples_a_row == 1
        needed = self.schedule.samples(Position()) if always_the_same else None
        prepare = None
        if self.options.in_memory == "decoded":
            if not program.decoder:
                raise ConfigError("in_memory='decoded' needs a list that starts as those of create_transforms do.")
            prepare = functools.partial(_decoded_once, program)
        indices = np.unique(self.selection.indices(needed))
        return HeldSamples(self.selection.source, indices, self.options.workers, self.plan.world.size, prepare)

    def rows(self, start: Position, samples_a_row: int = 1) -> Rows:
        """From a position to the end of its epoch."""
        positions = self.schedule.positions(start.offset)
        return self._with_partners(start.epoch, positions, self.schedule.samples(start), samples_a_row)

    def following(self, rows: Rows, distance: int) -> Rows:
        """These rows with the samples that come so much later in the epoch."""
        samples = self.plan.following(rows.epoch, as_array(rows.positions), distance)
        return self._with_partners(rows.epoch, rows.positions, samples, rows.source_indices.shape[1], distance)

    def _with_partners(self, epoch: int, positions: range, samples: np.ndarray, width: int, attempt: int = 0) -> Rows:
        partners = [self.plan.partners(epoch, as_array(positions), number, attempt) for number in range(1, width)]
        source_indices = np.stack([self.selection.indices(column) for column in (samples, *partners)], axis=1)
        return Rows(self.plan.seed, epoch, positions, samples, source_indices)

    def valid(self, rows: Rows) -> np.ndarray:
        """False for padding."""
        return as_array(rows.positions) < self.plan.size

    def reader(self, source_indices: np.ndarray) -> Reader:
        """Ask it once for each of these, since a reader that fetches ahead counts them."""
        if self.held is None:
            return self.selection.source.reader(source_indices.ravel())
        return Reader(self.held.read)

    def check_class_spread(self) -> None:
        if not self._has_checked_spread:
            refuse_sorted_blocks(self.selection, self.schedule)
            self._has_checked_spread = True

    def steps(self) -> int:
        return self.schedule.steps()

    known_steps = steps

    def varies(self) -> bool:
        return self.plan.varies

    def spreads_copies(self) -> bool:
        return self.plan.spreads_copies

    def shardings(self) -> list[Sharding]:
        return [self.selection.sharding]

    def advance(self, start: Position, steps: int) -> Position:
        return self.schedule.advance(start, steps)

    def steps_left(self, start: Position) -> int:
        return self.schedule.steps(start.offset)

    def ends_short(self) -> bool:
        return self.steps() > 1 and len(self.schedule.positions()) % self.options.batch_size > 0

    def identity(self) -> dict[str, Any]:
        fingerprint = self.selection.fingerprint
        data = fingerprint.data
        if self.plan.weighting:
            data += f" weighted {self.plan.weighting.fingerprint}"
        identity = {
            "num_samples": self.plan.size,
            "data_fingerprint": data,
            "seed": self.plan.seed,
            "shuffle": self.plan.shuffle,
            "num_aug_repeats": self.plan.repeats,
        }
        if fingerprint.images:
            identity[IMAGES_KEY] = fingerprint.images
        return identity


def _decoded_once(program: Program, image: np.ndarray) -> np.ndarray:
    """The pixels; or still the file, where the program may decode it at a reduced size."""
    picture = program.open(image)
    pixels = picture.pixels()
    size = picture.height, picture.width
    ops = [op for chain in program.chains for op in chain.ops if isinstance(op, Operation)]
    if any(picture.best_shrink(op.antialiased_reduction(size) / SHRINK_MARGIN) > 1 for op in ops):
        return image
    return pixels

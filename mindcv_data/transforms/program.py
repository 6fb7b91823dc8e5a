"""All that happens to a row's image: a shared chain, and then a chain for each view."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .. import kernel
from ..base import checks
from ..base.errors import ConfigError
from ..columns.schema import IMAGE
from ..steps.base import Size
from ..steps.running import StopFlag, Work
from .chain import Chain, ChainRun, Op, as_operations, compile_chain, run_chains
from .decode import Decode
from .functions import SeededOnSample
from .row_targets import RowTargets
from .traits import is_mindspore_op


class View(NamedTuple):
    """One of the images that are made from a row."""

    column: str
    part: int  # the views of one column lie one after another in its batch
    chain: Chain


ClaimRow = Callable[[View, int, tuple[int, ...], DTypeLike], np.ndarray]  # as a Claim, for a view of a row


class Program:
    """What `create_loader` makes of its `transform`."""

    def __init__(self, shared: Chain, views: Sequence[View]) -> None:
        self.shared = shared
        self.views = list(views)
        self.columns = list(dict.fromkeys(view.column for view in views))
        self.parts = len(views) // len(self.columns)
        self.chains = [shared, *(view.chain for view in views)]
        self.ops = [op for chain in self.chains for op in chain.ops]
        self.all_ours = all(stage.is_ours for chain in self.chains for stage in chain.stages)
        self.has_mindspore_ops = any(map(is_mindspore_op, self.ops))
        first_chains = [shared] if shared.ops else self.chains[1:]
        first_ops = [next(iter(chain.ops), None) for chain in first_chains]
        self.decoder = _common_decoder(first_ops)
        self._placers = [chain.stages[1] for chain in first_chains if chain.stages[1:2] and chain.stages[1].is_ours]
        self.samples_a_row = _samples_a_row(first_chains)
        self.has_stages = any(chain.has_stages for chain in self.chains)
        self.takes_whole_samples = any(isinstance(op, SeededOnSample) for op in self.ops)
        # Where this holds, no whole image is ever in memory.
        self.resizes_while_decoding = all(chain.segments[0].resizes_while_decoding for chain in first_chains)

    def in_epoch(self, epoch: int) -> "Program":
        views = [view._replace(chain=view.chain.in_epoch(epoch)) for view in self.views]
        shared = self.shared.in_epoch(epoch)
        return self if shared is self.shared and views == self.views else Program(shared, views)

    def samples_needed(self, keys: np.ndarray) -> np.ndarray:
        """How many samples the rows of these keys use, in a program of one epoch that takes several."""
        return np.max([op.samples_needed(keys ^ np.uint64(stream or 0)) for op, stream in self._placers], axis=0)

    def most_objects(self, of_an_image: int) -> int:
        """How many objects a row can have, in any epoch."""
        return max((op.most_objects(of_an_image) for op, _ in self._placers), default=of_an_image)

    def open(self, image: np.ndarray, again: bool = False) -> Any:
        """A sample's image as the chains take it. With `again`, the next row is a repeat of it."""
        if not self.decoder:
            return image
        has_several_crops = len(self.views) > 1 and not self.shared.ops
        return self.decoder.picture(image, again or has_several_crops)

    def make(
        self,
        images: Sequence[Any],
        targets: Sequence[RowTargets | None],
        keys: np.ndarray,
        claim: ClaimRow,
        stop: StopFlag,
    ) -> list[Sequence[Work]]:
        """Writes every view of each opened image. Returns each view's works, which have the errors and the targets."""
        shared = [Work(image, targets=own) for image, own in zip(images, targets, strict=True)]
        if self.shared.ops:
            run_chains([ChainRun(self.shared, shared)], keys, stop)
        runs: list[ChainRun] = []
        for view in self.views:
            works = [Work(work.image, error=work.error, targets=work.targets) for work in shared]
            claims = [functools.partial(claim, view, row) for row in range(len(works))]
            runs.append(ChainRun(view.chain, works, claims))
        if not stop[0]:
            run_chains(runs, keys, stop)
        return [run.works for run in runs]

    def split(self) -> tuple[Chain, "Program"]:
        """The first operations, as far as they are ours and the same for all views, and the rest."""
        if self.shared.ops:
            ours, rest = _split_where_ours_end(self.shared)
            return ours, Program(rest, self.views)
        if len(self.views) == 1:
            ours, rest = _split_where_ours_end(self.views[0].chain)
            return ours, Program(self.shared, [self.views[0]._replace(chain=rest)])
        if self.decoder:
            return compile_chain([replace(self.decoder, channels=3)]), self
        return self.shared, self

    def most_pixels(self, size: Size) -> int:
        """Of the largest image that is made on the way from one of this size. Every chain must run on arrays."""
        shared = _sizes(self.shared, size)
        of_views = [size for view in self.views for size in _sizes(view.chain, shared[-1])]
        return max(map(math.prod, shared + of_views))

    def describe_path(self) -> str:
        """One line that says what runs this program and, without the kernel, how to get it."""
        if kernel.absence:
            return f"Python, since {kernel.absence}."
        name = f"the compiled kernel ({kernel.native.instruction_set})"
        others = [stage.op for chain in self.chains for stage in chain.stages if not stage.is_ours]
        names = dict.fromkeys(getattr(op, "__name__", type(op).__name__) for op in others)
        if not names:
            return f"{name}."
        return f"{name}, with {'MindSpore' if self.has_mindspore_ops else 'Python'} for {', '.join(names)}."


def _samples_a_row(first_chains: Sequence[Chain]) -> int:
    counts = {getattr(chain.ops[1], "samples_a_row", 1) if len(chain.ops) > 1 else 1 for chain in first_chains}
    if len(counts) > 1:
        raise ConfigError("some of the views make a mosaic and some do not. Give them the same recipe.")
    return counts.pop()


def _common_decoder(first_ops: Sequence[object]) -> Decode | None:
    """With one, a sample's file is opened once for all its views and repeats."""
    decoders = [op for op in first_ops if isinstance(op, Decode)]
    ways = {(decoder.exif_transpose, decoder.value_range) for decoder in decoders}
    if len(decoders) == len(first_ops) and len(ways) == 1:
        return decoders[0]
    return None


def _split_where_ours_end(chain: Chain) -> tuple[Chain, Chain]:
    count = next((at for at, stage in enumerate(chain.stages) if not stage.is_ours), len(chain.stages))
    return Chain(chain.stages[:count]), Chain(chain.stages[count:])


def _sizes(chain: Chain, size: Size) -> list[Size]:
    sizes = [size]
    for step in chain.example_steps(size):
        sizes.append(step.output_size(sizes[-1]))
    return sizes


def compile_program(transform: object, separate: bool = False, decode: bool = False) -> Program:
    """`decode` asks for pixels even where the list does not begin by decoding."""

    def first_list(name: str, value: object) -> list[Op]:
        ops = as_operations(name, value)
        if decode and not (ops and isinstance(ops[0], Decode)):
            return [Decode(), *ops]
        return ops

    if separate:
        if (
            not isinstance(transform, tuple | list)
            or [isinstance(ops, list | tuple) for ops in transform] != [True] * 3
        ):
            raise ConfigError(
                "separate=True needs the three lists of create_transforms(is_training=True, separate=True)."
            )
        augmentation = as_operations("transform", transform[1])
        finish = as_operations("transform", transform[2])
        lists = [finish, augmentation + finish, augmentation + finish]
        views = [View(IMAGE, part, compile_chain(ops, part + 1)) for part, ops in enumerate(lists)]
        return Program(compile_chain(first_list("transform", transform[0])), views)
    if isinstance(transform, Mapping):
        if not transform or not all(isinstance(name, str) and name for name in transform):
            raise checks.refuse("transform", transform, "a list of operations for each view, under its column's name")
        views = [View(name, 0, compile_chain(first_list(name, ops), name)) for name, ops in transform.items()]
        return Program(Chain([]), views)
    return Program(Chain([]), [View(IMAGE, 0, compile_chain(first_list("transform", transform)))])

"""A dataset without MindSpore: some of a Source's samples, and the Plan that orders them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..launcher import current_world, parallel_layout, resolve_world
from ..options import Options, option
from ..sources.base import Source, digest
from ..sources.schema import LABEL
from .draws import derive_key
from .lanes import Lanes
from .permutation import permute
from .plan import Plan, resolve_seed


def _shard_count(name: str, value: object) -> object:
    return value if value == "auto" else checks.whole(name, value, 1, 2**31 - 1)


@dataclass(frozen=True)
class SamplingOptions(Options):
    shuffle: bool = option(True, checks.flag)
    seed: int | None = option(None, checks.whole, yaml_default=42)
    num_samples: int | None = option(None, checks.whole)
    num_shards: int | str | None = option(None, _shard_count)
    shard_id: int | None = option(None, checks.whole)
    num_aug_repeats: int = option(0, checks.whole, key="aug_repeats")


@dataclass(frozen=True, eq=False)
class Selection:
    """Its own indices run from 0 to its length, and are what the Plan orders."""

    source: Source
    plan: Plan
    members: np.ndarray | None = None  # sorted indices into the source; None for all of it
    layout: tuple[int, int | None] | None = None  # the parallel layout that num_shards="auto" followed

    def __len__(self) -> int:
        return self.plan.size

    def __deepcopy__(self, memo: object) -> "Selection":
        return self

    def indices(self, own: np.ndarray | None = None) -> np.ndarray:
        """The source's indices for these of its own, or for all."""
        own = np.arange(len(self)) if own is None else own
        return own if self.members is None else self.members[own]

    def labels(self) -> np.ndarray:
        return self.source.column(LABEL)[self.indices()]

    def class_counts(self) -> np.ndarray | None:
        return self.source.class_counts(self.indices())

    @functools.cached_property
    def fingerprint(self) -> str:
        whole = self.source.fingerprint()
        return whole if self.members is None else digest(whole.encode(), self.members.astype("<i8"))

    def narrowed(self, own: np.ndarray, **plan_changes: Any) -> "Selection":
        members = np.sort(self.indices(own))
        return replace(self, members=members).replanned(size=len(members), **plan_changes)

    def subset(self, count: int, seed: int) -> "Selection":
        """A fixed, seeded choice without replacement."""
        if count >= len(self):
            return self
        return self.narrowed(permute(len(self), derive_key("subset", seed), np.arange(count)))

    def replanned(self, **changes: Any) -> "Selection":
        plan, sizes = replace(self.plan, **changes), self.source.blocks
        if sizes is not None and self.members is not None:
            sizes = np.diff(np.searchsorted(self.members, np.cumsum([0, *sizes]))).tolist()
        lanes = Lanes(sizes) if sizes is not None and plan.shuffle else None
        self.source.require_room(lanes.shards_in_use if lanes else 1)
        return replace(self, plan=replace(plan, lanes=lanes))


def select(source: Source, options: SamplingOptions) -> Selection:
    seed = resolve_seed(options.seed, options.num_shards is not None)
    world = resolve_world(options.num_shards, options.shard_id)
    selection = Selection(source, Plan(len(source), seed, options.shuffle, options.num_aug_repeats or 1, world))
    followed = parallel_layout() if options.num_shards == "auto" and current_world().size > 1 else None
    selection = replace(selection, layout=followed).replanned()
    return selection.subset(options.num_samples * world.size, seed) if options.num_samples else selection

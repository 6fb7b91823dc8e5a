"""A dataset without MindSpore: some of a Source's samples, and the Plan that orders them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..launcher import resolve_world
from ..sources.base import Source, digest
from ..sources.shards.source import ShardSource
from .draws import derive_key
from .lanes import Lanes
from .permutation import permute
from .plan import Plan, resolve_seed

SAMPLING_OPTIONS = ("shuffle", "num_samples", "num_shards", "shard_id", "num_aug_repeats", "seed")


@dataclass(frozen=True, eq=False)
class Selection:
    source: Source
    plan: Plan
    members: np.ndarray | None = None  # sorted indices into the source; None for all of it
    name: str = ""
    split: str = ""

    def __len__(self) -> int:
        return self.plan.size

    def __deepcopy__(self, memo: Any) -> "Selection":
        return self

    def indices(self, samples: np.ndarray | None = None) -> np.ndarray:
        """The source's indices of the plan's samples, or of all."""
        samples = np.arange(len(self)) if samples is None else samples
        return samples if self.members is None else self.members[samples]

    def labels(self) -> np.ndarray:
        return self.source.labels()[self.indices()]

    def class_counts(self) -> np.ndarray:
        if self.members is None:
            return self.source.class_counts()
        return np.bincount(self.labels(), minlength=self.source.num_classes() or 0)

    @functools.cached_property
    def fingerprint(self) -> str:
        whole = self.source.fingerprint()
        return whole if self.members is None else digest(whole.encode(), self.members.astype("<i8"))

    def narrowed(self, samples: np.ndarray, **plan_changes: Any) -> "Selection":
        members = np.sort(self.indices(samples))
        return replace(self, members=members).replanned(size=len(members), **plan_changes)

    def subset(self, count: int, seed: int) -> "Selection":
        """A fixed, seeded choice without replacement."""
        if count >= len(self):
            return self
        return self.narrowed(permute(len(self), derive_key("subset", seed), np.arange(count)))

    def replanned(self, **changes: Any) -> "Selection":
        plan, sizes = replace(self.plan, **changes), self.source.shard_sizes
        if sizes is not None and self.members is not None:
            sizes = np.diff(np.searchsorted(self.members, np.cumsum([0, *sizes]))).tolist()
        lanes = Lanes(sizes) if sizes is not None and plan.shuffle else None
        if isinstance(self.source, ShardSource):
            self.source.store.require_room(lanes.shards_in_use if lanes else 1)
        return replace(self, plan=replace(plan, lanes=lanes))


def select(
    source: Source,
    name: str = "",
    split: str = "",
    *,
    shuffle: bool | None = True,
    num_samples: int | None = None,
    num_shards: int | str | None = None,
    shard_id: int | None = None,
    num_aug_repeats: int = 0,
    seed: int | None = None,
) -> Selection:
    plan = Plan(
        len(source),
        resolve_seed(seed, num_shards is not None),
        shuffle is None or checks.flag("shuffle", shuffle),
        max(1, checks.whole("num_aug_repeats", num_aug_repeats)),
        resolve_world(num_shards, shard_id),
    )
    selection = Selection(source, plan, name=name, split=split).replanned()
    per_shard = 0 if num_samples is None else checks.whole("num_samples", num_samples)
    return selection.subset(per_shard * plan.world.size, plan.seed) if per_shard else selection


class DatasetInfo:
    """What a dataset holds, over all ranks."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    @property
    def num_samples(self) -> int:
        return len(self._selection)

    @property
    def num_classes(self) -> int | None:
        """None only for remote shards that record no classes."""
        return self._selection.source.num_classes()

    @property
    def class_names(self) -> list[str] | None:
        names: Sequence[str] | None = self._selection.source.class_names
        return None if names is None else list(names)

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        """Height, width and channels; None where sizes vary or are not known without decoding."""
        return self._selection.source.image_shape

    def __repr__(self) -> str:
        facts = (f"{name}={getattr(self, name)}" for name in ("num_samples", "num_classes", "image_shape"))
        return f"DatasetInfo({', '.join(facts)})"

"""A dataset without MindSpore: some of a Source's samples, and the Plan that orders them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..base import checks
from ..base.errors import ConfigError
from ..base.launcher import Sharding, resolve_world
from ..base.options import Options, option
from ..columns.digests import digest
from ..columns.kinds import describe_samples
from ..columns.schema import LABEL
from ..sources.base import Fingerprint, Source
from .arrangement import Arrangement, Region
from .draws import derive_key
from .lanes import Lanes
from .permutation import permute
from .plan import Plan, resolve_seed
from .weights import POWERS, Weighting, Weights, read_numbers


def _shard_count(name: str, value: object) -> object:
    if value == "auto":
        return value
    return checks.whole(name, value, 1, 2**31 - 1)


@dataclass(frozen=True)
class SamplingOptions(Options):
    """The arguments that choose and order the samples of a dataset."""

    shuffle: bool = option(True, checks.flag)
    seed: int | None = option(None, checks.whole, yaml_default=42)
    num_samples: int | None = option(None, checks.whole)
    num_shards: int | str | None = option(None, _shard_count)
    shard_id: int | None = option(None, checks.whole)
    num_aug_repeats: int = option(0, checks.whole, key="aug_repeats")
    weights: str | ArrayLike | None = option(key="sample_weights")


@dataclass(frozen=True, eq=False)
class Selection:
    """Its own indices run from 0 to its length, and are what the Plan orders."""

    source: Source
    plan: Plan
    members: np.ndarray | None = None  # indices into the source; None for all of it
    sharding: Sharding = field(default_factory=Sharding)
    weights: Weights | None = None
    seed_is_global: bool = False  # the seed is MindSpore's, for want of one given
    name: str = ""  # chooses the default transforms
    is_part: bool = False  # it was split off, or picked out of, a larger one

    def __len__(self) -> int:
        return self.plan.size

    def __deepcopy__(self, memo: object) -> "Selection":
        return self

    def describe(self) -> str:
        """What it holds and how it is ordered, as far as that is known without reading a sample."""
        targets = self.source.targets
        facts = [describe_samples(len(self), targets.label_type, targets.stated_classes())]
        facts.append(f"shuffled with seed {self.plan.seed}" if self.plan.shuffle else "in order")
        if self.plan.world.size > 1:
            facts.append(f"rank {self.plan.world.rank} of {self.plan.world.size}")
        return "; ".join(facts)

    def indices(self, own: np.ndarray | None = None) -> np.ndarray:
        """The source's indices for these of its own, or for all."""
        own = np.arange(len(self)) if own is None else own
        return own if self.members is None else self.members[own]

    def labels(self) -> np.ndarray:
        return self.source.targets.values(LABEL)[self.indices()]

    def class_counts(self) -> np.ndarray | None:
        return self.source.targets.class_counts(self.indices())

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        whole = self.source.fingerprint()
        if self.members is None:
            return whole
        return whole._replace(data=digest(whole.data.encode(), self.members.astype("<i8")))

    def origins(self) -> np.ndarray:
        return self.source.origins()[self.indices()]

    def originals(self) -> np.ndarray | None:
        """Gives each sample the first one that has its origin, or None where all differ."""
        origins = self.origins() if self.source.storage.may_repeat else self.indices()
        _, firsts, places = np.unique(origins, return_index=True, return_inverse=True)
        if len(firsts) == len(self):
            return None
        return firsts[places]

    def column(self, name: str, argument: str = "column") -> np.ndarray:
        """A target, or a further column such as a table has."""
        targets = [column for column, kind in self.source.targets.schema.items() if not kind.varies]
        side_columns = self.source.targets.side_columns
        if not targets and not side_columns:
            raise ConfigError(f"{argument}={name!r} names a column, and this data has none beside its images.")
        checks.choice(argument, name, [*targets, *side_columns])
        values = self.source.targets.values(name) if name in targets else side_columns[name]
        return values[self.indices()]

    def expected_draws(self) -> np.ndarray:
        """How often each sample comes in an epoch of training, on average."""
        if self.plan.weighting:
            values = self.plan.weighting.values
        else:
            values = np.ones(len(self))
        return values * (len(self) / values.sum())

    def taken(self, own: np.ndarray, **plan_changes: Any) -> "Selection":
        """These samples, numbered in this order."""
        weights = self.weights and self.weights.narrowed(own)
        return replace(self, members=self.indices(own), weights=weights, is_part=True).replanned(
            size=len(own), **plan_changes
        )

    def narrowed(self, own: np.ndarray, **plan_changes: Any) -> "Selection":
        return self.taken(np.sort(own), **plan_changes)

    def unweighted(self) -> "Selection":
        if self.weights:
            return replace(self, weights=None).replanned()
        return self

    def subset(self, count: int, seed: int) -> "Selection":
        """A fixed, seeded choice without replacement."""
        if count >= len(self):
            return self
        chosen = self.narrowed(permute(len(self), derive_key("subset", seed), np.arange(count)))
        return replace(chosen, is_part=self.is_part)

    def replanned(self, **changes: Any) -> "Selection":
        plan = replace(self.plan, **changes)
        regions = self.source.storage.regions or [len(self.source)]
        in_blocks = plan.shuffle and any(not isinstance(one, int) for one in regions)
        members = self.members
        weights = self.weights
        if not in_blocks or members is None or (np.diff(members) >= 0).all():
            stored = None
        else:
            stored = np.argsort(members, kind="stable")
        if in_blocks and members is not None:
            regions = _members_in(regions, members if stored is None else members[stored])
        regions = regions if in_blocks else [plan.size]
        lanes = [Lanes(region) for region in regions if not isinstance(region, int)]
        for store in self.source.storage.stores:  # they may share a cache
            store.require_room(sum(one.shards_in_use + 1 for one in lanes) - 1 if lanes else 1)
        weighting = None
        if weights and (weights.given is not None or weights.shares is not None):
            weighting = Weighting(weights, self.source, np.arange(plan.size) if members is None else members, plan.seed)
        arrangement = None
        if weighting or stored is not None or len(regions) > 1:
            arrangement = Arrangement(regions, np.arange(plan.size) if stored is None else stored, weighting)
        return replace(
            self,
            plan=replace(plan, lanes=lanes[0] if len(regions) == len(lanes) == 1 else None, arrangement=arrangement),
        )

    def resampled(self, given: Mapping[str, Any]) -> "Selection":
        """With these of the sampling options changed."""
        options = SamplingOptions.among(given)
        result = self
        settings = {"shuffle": options.shuffle, "num_aug_repeats": options.num_aug_repeats or 1}
        changes: dict[str, Any] = {
            name.removeprefix("num_aug_"): settings[name] for name in settings.keys() & given.keys()
        }
        if given.keys() & {"num_shards", "shard_id"}:
            changes["world"] = resolve_world(options.num_shards, options.shard_id)
            result = replace(result, sharding=Sharding.of(options.num_shards, changes["world"]))
        # MindSpore's seed may differ between ranks.
        newly_sharded = options.num_shards is not None and self.seed_is_global
        if "seed" in given or newly_sharded:
            changes["seed"] = resolve_seed(options.seed, options.num_shards is not None)
            result = replace(result, seed_is_global=options.seed is None and options.num_shards is None)
        if "weights" in given:
            result = replace(
                result, weights=(self.weights or Weights())._replace(given=self._read_weights(options.weights))
            )
        result = result.replanned(**changes)
        if options.num_samples:
            return result.subset(options.num_samples * result.plan.world.size, result.plan.seed)
        return result

    def _read_weights(self, given: Any) -> str | np.ndarray | None:
        if given is None or (isinstance(given, str) and given in POWERS):
            return given
        if isinstance(given, str):
            checks.choice(
                "weights",
                given,
                [*POWERS, *self.source.targets.side_columns, *list(self.source.targets.schema)[1:]],
            )
            given = self.column(given)
        return read_numbers("weights", given, len(self))


def _members_in(regions: Sequence[Region], members: np.ndarray) -> list[Region]:
    """The same regions, counting only these sorted members. Those without one are left out."""
    counted: list[Region] = []
    for region, first in zip(regions, np.cumsum([0, *map(np.sum, regions)]), strict=False):
        sizes = np.diff(np.searchsorted(members, first + np.cumsum(np.append(0, region)))).tolist()
        counted += [sizes[0] if isinstance(region, int) else sizes] if any(sizes) else []
    return counted


def select(source: Source, options: SamplingOptions, name: str = "") -> Selection:
    return Selection(source, Plan(len(source)), name=name).resampled(vars(options))

import collections
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mindcv_data.base.launcher import World
from mindcv_data.sampling.draws import Draws, derive_key, sample_keys, uniforms
from mindcv_data.sampling.lanes import Lanes
from mindcv_data.sampling.permutation import shuffled_range
from mindcv_data.sampling.plan import Plan
from mindcv_data.sampling.schedule import Position, Schedule

shard_sizes = st.lists(st.integers(0, 30), min_size=1, max_size=70).filter(sum)


def steps_of(size, ranks, batch, place, *, repeats=1, lanes=None, training=True, drop=False):
    """Each step's (position, sample) pairs over all ranks, without padding; and each rank's count of steps."""
    steps, counts = collections.defaultdict(list), []
    for rank in range(ranks):
        schedule = Schedule(Plan(size, 5, True, repeats, World(ranks, rank), lanes), batch, training, drop)
        counts.append(schedule.steps(place.offset))
        for row, pair in enumerate(
            zip(schedule.positions(place.offset), schedule.samples(place).tolist(), strict=True)
        ):
            if pair[0] < size:
                steps[row // batch].append(pair)
    return [sorted(steps[step]) for step in sorted(steps)], counts


@pytest.mark.parametrize("size", [1, 2, 1000, 2**16, 2**16 + 1, 200_003])
def test_the_order_is_a_permutation(size):
    assert np.array_equal(np.sort(shuffled_range(size, 9)), np.arange(size))


def test_a_large_order_looks_random():
    order = shuffled_range(100_000, derive_key(1))
    for first, second in ((np.arange(100_000), order), (order[:-1], order[1:])):
        assert stats.chisquare(np.histogram2d(first, second, 20)[0].ravel()).pvalue > 1e-3


@given(shard_sizes, st.integers(1, 9), st.integers(1, 5), st.integers(1, 4), st.booleans(), st.booleans(), st.data())
def test_steps_do_not_depend_on_the_world_size(sizes, ranks, batch, repeats, streamed, drop, data):
    size = sum(sizes)
    options = {"repeats": repeats, "lanes": Lanes(sizes) if streamed else None, "drop": drop and size >= ranks * batch}
    place = Position(2, data.draw(st.integers(0, size - 1)))
    steps, counts = steps_of(size, ranks, batch, place, **options)
    assert steps == steps_of(size, 1, ranks * batch, place, **options)[0]
    assert set(counts) == {len(steps)}
    whole = [pair for step in steps_of(size, 1, 1, Position(2), **options)[0] for pair in step]
    rest = [pair for step in steps for pair in step]
    assert rest == whole[place.offset : place.offset + len(rest)]
    assert size - place.offset - len(rest) < (ranks * batch if options["drop"] else 1)
    samples = [sample for _, sample in whole]
    assert samples == np.repeat(list(dict.fromkeys(samples)), repeats)[:size].tolist()


@given(shard_sizes, st.integers(1, 20), st.integers(1, 5), st.booleans())
def test_evaluation_sees_each_sample_once(sizes, ranks, batch, streamed):
    lanes, size = Lanes(sizes) if streamed else None, sum(sizes)
    plans = [Plan(size, world=World(ranks, rank), lanes=lanes) for rank in range(ranks)]
    assert sorted(np.concatenate([Schedule(plan, batch, False).samples(Position()) for plan in plans])) == list(
        range(size)
    )


def test_unshuffled_repeats_reach_every_sample():
    plan = Plan(10, shuffle=False, repeats=3)
    assert {sample for epoch in range(3) for sample in plan.samples(epoch, np.arange(10))} == set(range(10))


def test_seed_and_epoch_are_not_added():
    positions = np.arange(100)
    assert Plan(100, 1).samples(0, positions).tolist() != Plan(100, 0).samples(1, positions).tolist()
    assert not set(sample_keys(1, 0, positions)) & set(sample_keys(0, 1, positions))


def test_one_of_1024_ranks_plans_14_million_samples_in_little_memory():
    tracemalloc.start()
    samples = Schedule(Plan(14_000_000, world=World(1024, 1023)), 32, True).samples(Position(7))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(samples)) == 14_000_000 // 1024
    assert peak < 5_000_000


def test_golden_order():
    """Saved states and published runs depend on these numbers."""
    first = np.arange(6)
    assert Plan(10, 42).samples(3, first).tolist() == [0, 2, 4, 9, 6, 5]
    assert Plan(1_281_167, 42).samples(3, first).tolist() == [800414, 680712, 109896, 481925, 244559, 1115224]
    assert Plan(4000, 42, lanes=Lanes([100] * 40)).samples(3, first).tolist() == [1217, 3887, 2903, 2333, 776, 3655]


def test_golden_draws():
    assert Draws(0).bits() == 0xE220A8397B1DCDAF  # SplitMix64's published first output
    assert sample_keys(42, 3, np.arange(2)).tolist() == [14407497426307144718, 12752140469577116238]


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=5))
def test_a_batch_of_draws_equals_single_ones(keys):
    singles = [[draws.uniform() for _ in range(3)] for draws in map(Draws, keys)]
    assert uniforms(np.array(keys, np.uint64), 3).tolist() == singles


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (Draws.uniform, stats.uniform()),
        (Draws.normal, stats.norm()),
        (lambda draws: draws.dirichlet(0.2, 2)[0], stats.beta(0.2, 0.2)),
        (lambda draws: draws.dirichlet(1.5, 3)[2], stats.beta(1.5, 3)),
    ],
)
def test_distributions(draw, law):
    assert (
        stats.kstest([draw(Draws(key)) for key in sample_keys(0, 0, np.arange(4000)).tolist()], law.cdf).pvalue > 1e-3
    )

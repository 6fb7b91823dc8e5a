"""A step's matrix says where its pixels went."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.sampling.draws import Draws
from mindcv_data.steps.base import matrix_of
from mindcv_data.steps.colour import LookUp
from mindcv_data.steps.geometric import Flip, Warp
from mindcv_data.steps.running import apply_steps
from mindcv_data.transforms.operation import Operation
from support.data import numbered, rows

# Red and green hold three times the x and the y of each pixel's centre, and blue shows where there is an image.
ROWS, COLUMNS = np.mgrid[:60, :80]
GRID = np.dstack([3 * COLUMNS + 1, 3 * ROWS + 1, np.full_like(ROWS, 255)]).astype(np.uint8)
RECIPES = [
    md.create_transforms("", (40, 50), True, vflip=0.5, scale=(0.3, 1)),
    md.create_transforms("", 40, True, antialias=True, scale=(0.3, 1)),
    md.create_transforms("cifar10", (60, 80), True, vflip=0.5),
    md.create_transforms("", 48, crop_pct=1.2),
    md.create_transforms("", 48, crop_pct=0.8, antialias=True),
    md.create_transforms("", 48, tta="ten", crop_pct=0.7)["bottom_left_flipped"],
]
POLICY = md.create_transforms("", 40, True, "rand-m7-p1-n4", mean=0, std=1)[3]


@given(st.sampled_from(RECIPES), st.integers(0, 2**63))
def test_the_matrix_leads_back_to_each_pixels_source(recipe, key):
    steps, size = [], GRID.shape[:2]
    for number, op in enumerate(recipe[1:-2]):
        for step in op.steps(size, Draws(key + number)):
            steps.append(step)
            size = step.output_size(size)
    steps += [step for step in POLICY.steps(size, Draws(key)) if isinstance(step, Warp)][:1]
    result = apply_steps(GRID, steps)
    down, across = np.nonzero(result[:, :, 2] == 255)
    x, y, _ = np.linalg.inv(matrix_of(steps)) @ [across + 0.5, down + 0.5, np.ones(len(down))]
    errors = np.abs((result[down, across, :2] + 0.5) / 3 - np.column_stack([x, y]))
    assert result.shape[:2] == size
    assert np.median(errors, axis=0).max() < 0.25  # each step rounds to a sixth of a pixel


def test_a_step_that_the_kernel_lacks_runs_among_those_that_it_has():
    class Halve(LookUp):
        def table(self):
            return np.arange(256, dtype=np.uint8) // 2

        def instruction(self, channels):
            return None

    flip = RECIPES[0][2].outcome((60, 80), 1)
    np.testing.assert_array_equal(apply_steps(GRID, [*flip, Halve(), *flip, *flip]), GRID[:, ::-1] // 2)


def test_augmix_has_no_matrix():
    augmix = md.create_transforms("", 40, True, "augmix")[3]
    with pytest.raises(md.ConfigError, match="no target can follow"):
        matrix_of(augmix.steps((40, 40), Draws(0)))


def test_a_function_may_return_the_same_buffer_each_time():
    buffer = np.empty((8, 8, 3), np.uint8)

    def into_buffer(image):
        buffer[...] = image
        return buffer

    images = np.arange(6, dtype=np.uint8)[:, None, None, None] + np.zeros_like(buffer)
    dataset = md.from_arrays(images, range(6), shuffle=False)
    ((batch, _),) = md.create_loader(dataset, 6, transform=[into_buffer], num_parallel_workers=1)
    np.testing.assert_array_equal(batch.asnumpy(), images)


@pytest.mark.parametrize("in_memory", [None, False])
def test_an_operation_that_draws_needs_a_stream(in_memory):
    class Forgetful(Operation):
        def steps(self, size, draws):
            return [Flip(1, size[1])] if draws.uniform() < 0.5 else []

    loader = md.create_loader(numbered(4), 4, transform=[Forgetful()], in_memory=in_memory)
    with pytest.raises(md.ConfigError, match="Forgetful draws random numbers, and has no `stream`"):
        rows(loader)

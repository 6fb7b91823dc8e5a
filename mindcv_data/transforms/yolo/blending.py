"""Chooses between a mosaic and a single image for each row, and now and then lays a second scene over it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.errors import UnreadableImageError
from ...sampling.draws import Draws, uniforms
from ...steps.base import Size, Step
from ...steps.collage import Collage, Overlay, Tile
from ..operation import Operation
from ..row_targets import RowTargets
from .scenes import sizes_of


@dataclass(eq=False)
class RandomScenes(Operation):
    """A blend has a weight from Beta(`blend_alpha`, `blend_alpha`), and the objects of both its scenes.

    Its first three numbers say whether the row is a mosaic, whether it is blended, and whether that is with a mosaic.
    """

    stream = "RandomScenes"

    size: Size
    mosaic: Operation
    single: Operation
    mosaic_prob: float
    blend_prob: float
    blend_alpha: float

    def __post_init__(self) -> None:
        self._widest = self.mosaic if self.mosaic_prob else self.single
        self._scenes = 2 if self.blend_prob else 1
        vars(self)["samples_a_row"] = self._scenes * self._widest.samples_a_row

    def most_objects(self, of_an_image: int) -> int:
        return self._scenes * self._widest.most_objects(of_an_image)

    def samples_needed(self, keys: np.ndarray) -> np.ndarray:
        first, blend, second = uniforms(keys, 3).T
        is_blended = blend < self.blend_prob
        last_is_a_mosaic = np.where(is_blended, second, first) < self.mosaic_prob
        return is_blended * self._widest.samples_a_row + np.where(last_is_a_mosaic, self.mosaic.samples_a_row, 1)

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        return self.steps_and_targets(size, draws, RowTargets((0, 0)))[0]

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        sizes = sizes_of(size, self.samples_a_row)
        chances = [draws.uniform() for _ in range(3)]
        collage, own = self._scene(chances[0], 0, sizes, Draws(draws.bits()), targets)
        if chances[1] >= self.blend_prob:
            return [collage], own
        other, others = self._scene(chances[2], self._widest.samples_a_row, sizes, Draws(draws.bits()), targets)
        weight, _ = draws.dirichlet(self.blend_alpha, 2)
        return [Overlay(collage, other, weight)], own.blended_with(others)

    def _scene(
        self, chance: float, first: int, sizes: list[Size], draws: Draws, targets: RowTargets
    ) -> tuple[Collage, RowTargets]:
        """A scene of the row's samples from the `first` on."""
        op = self.mosaic if chance < self.mosaic_prob else self.single
        size = sizes[first:] if op is self.mosaic else sizes[first]
        try:
            steps, own = op.steps_and_targets(size, draws, targets.from_sample(first))
        except UnreadableImageError as error:
            error.sample_in_row += first
            raise
        tiles = steps[0].tiles if isinstance(steps[0], Collage) else [Tile(0, list(steps), 0, 0)]
        return Collage(self.size, [tile._replace(sample=first + tile.sample) for tile in tiles]), own

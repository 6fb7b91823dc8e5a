"""Fixed views for test-time augmentation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import ConfigError
from ..sampling.draws import Draws
from .geometry import RandomHorizontalFlip, ResizeCenterCrop
from .operation import Operation, Size

TTA_KINDS = ("flip", "five", "ten")
_CORNERS = ("top_left", "top_right", "bottom_left", "bottom_right")


@dataclass(eq=False)
class CornerCrop(Operation[None]):
    """Resizes as `centre` does, and keeps a corner."""

    moves_pixels = True
    crops_while_decoding = True

    centre: ResizeCenterCrop
    corner: str

    def output_size(self, size: Size) -> Size:
        return self.centre.size

    def accept(self, image: Any) -> Any:
        return self.centre.accept(image)

    def apply(self, image: Any, params: None) -> np.ndarray:
        whole = replace(self.centre, size=self.centre.scaled_size(*image.shape[:2]), crop_pct=1.0, squash=True)
        (height, width), resized = self.centre.size, whole.run(image, Draws(0))
        rows = resized[:height] if "top" in self.corner else resized[-height:]
        return rows[:, :width] if "left" in self.corner else rows[:, -width:]


def fixed_views(kind: str, centre: ResizeCenterCrop) -> dict[str, list[Operation[Any]]]:
    """Each view's geometry. The first is the ordinary one."""
    views: dict[str, list[Operation[Any]]] = {"image": [centre]}
    if kind != "flip":
        if centre.crop_pct > 1:
            raise ConfigError(f"tta={kind!r} has no corners to crop with crop_pct={centre.crop_pct}. Give at most 1.")
        views |= {corner: [CornerCrop(centre, corner)] for corner in _CORNERS}
    if kind != "five":
        views |= {f"{name}_flipped": [*ops, RandomHorizontalFlip(1.0)] for name, ops in views.items()}
    return views

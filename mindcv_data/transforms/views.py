"""Fixed views for test-time augmentation."""

from dataclasses import dataclass, replace

from ..base.errors import ConfigError
from ..sampling.draws import Draws
from ..steps.base import Size, Step
from ..steps.geometric import Box, Crop
from .geometry import RandomHorizontalFlip, ResizeCenterCrop
from .operation import Operation

TTA_KINDS = ("flip", "five", "ten")
_CORNERS = ("top_left", "top_right", "bottom_left", "bottom_right")


@dataclass(eq=False)
class CornerCrop(Operation):
    """Resizes as `centre` does, and keeps a corner."""

    resizes_first = True

    centre: ResizeCenterCrop
    corner: str

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        height, width = scaled = self.centre.scaled_size(*size)
        whole = replace(self.centre, size=scaled, crop_pct=1.0, squash=True)
        rows, columns = self.centre.size
        top = 0 if "top" in self.corner else height - rows
        left = 0 if "left" in self.corner else width - columns
        return [*whole.steps(size, draws), Crop(Box(top, left, rows, columns))]

    def antialiased_reduction(self, size: Size) -> float:
        return self.centre.antialiased_reduction(size)


def fixed_views(kind: str, geometry: list[Operation]) -> dict[str, list[Operation]]:
    """Each view's geometry. The first is the ordinary one."""
    views = {"image": geometry}
    if kind != "flip":
        centre = geometry[0] if geometry else None
        if not isinstance(centre, ResizeCenterCrop):
            raise ConfigError(f"tta={kind!r} crops corners, and this crop_mode keeps the whole image. Give tta='flip'.")
        if centre.crop_pct > 1:
            raise ConfigError(f"tta={kind!r} has no corners to crop with crop_pct={centre.crop_pct}. Give at most 1.")
        views |= {corner: [CornerCrop(centre, corner)] for corner in _CORNERS}
    if kind != "five":
        views |= {f"{name}_flipped": [*ops, RandomHorizontalFlip(1.0)] for name, ops in views.items()}
    return views

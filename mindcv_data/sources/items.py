"""The image and the annotations in a user's item, whichever form they have."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ..base import checks
from ..base.errors import UnreadableImageError
from ..base.tensors import as_numpy
from ..images.pillow import from_pillow
from ..images.stored_values import values_of_pillow


def take_annotation(value: Any) -> Any:
    """One of an item's other values, sharing nothing with the item. A Pillow image keeps its stored values."""
    if isinstance(value, Image.Image):
        return values_of_pillow(value)
    if isinstance(value, Mapping):
        return {key: take_annotation(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(take_annotation, value))
    if hasattr(value, "asnumpy") or hasattr(value, "__array__"):
        return np.array(as_numpy(value))
    return value


def take_image(image: Any) -> str | np.ndarray:
    """A path, a file's bytes or pixels, sharing nothing with the item. A ValueError says what it should have been."""
    if isinstance(image, Mapping) and image.keys() == {"bytes", "path"}:  # as Hugging Face stores one
        image = image["bytes"] or image["path"]
    if isinstance(image, str | os.PathLike):
        return os.fsdecode(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return np.frombuffer(bytes(image), np.uint8)
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if image is None:
        raise UnreadableImageError("its image is None")
    array = np.array(as_numpy(image), order="C")
    if array.dtype.kind == "S" and array.size == 1:
        return np.frombuffer(array.tobytes(), np.uint8)
    array = array[:, :, None] if array.ndim == 2 else array
    if array.dtype != np.uint8 or not array.size or (array.ndim != 1 and array.shape[2:] not in ((1,), (3,), (4,))):
        if array.ndim:
            found = f"{array.dtype} of shape {array.shape}"
        else:
            found = checks.brief(image)
        raise ValueError(
            f"its image is {found}. Give a path, a file's bytes, a Pillow image, or uint8 pixels with channels last, "
            "and leave augmenting and normalising to create_transforms"
        )
    return array

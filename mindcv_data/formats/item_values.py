"""The image and the annotations in a user's item, whichever form they have."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ..base import checks
from ..base.errors import ConfigError, UnreadableImageError
from ..base.tensors import as_numpy
from ..columns.kind import Annotation
from ..files.local import read_file
from ..images.pillow import from_pillow
from ..images.stored_values import StoredValues
from ..sources.base import image_or_error


def take_annotation(kind: type[Annotation], value: Any) -> Any:
    """One of an item's other values, sharing nothing with the item."""
    if isinstance(value, Image.Image):
        return kind.take_pillow(value)
    if isinstance(value, Mapping):
        return {key: take_annotation(kind, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [take_annotation(kind, inner) for inner in value]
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


def take_file(value: Any, folder: str, what: str) -> np.ndarray | StoredValues | UnreadableImageError:
    """A value for each pixel, such as a mask, as a file's bytes or as an array. `what` names it in errors."""
    if isinstance(value, Mapping):  # as Hugging Face stores an image
        value = value["bytes"] or value["path"]
    if isinstance(value, str | os.PathLike):
        found = image_or_error(read_file, os.path.join(folder, os.fsdecode(value)))
        return UnreadableImageError(f"{value}: {found}") if isinstance(found, Exception) else found
    if isinstance(value, bytes | bytearray | memoryview):
        return np.frombuffer(bytes(value), np.uint8)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.uint8:  # a file's bytes
        return value
    if value is None:
        return UnreadableImageError("it is None")
    return value if isinstance(value, StoredValues) else StoredValues(_pixel_values(value, what))


def _pixel_values(given: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:  # its rows differ in length
        array = np.asarray(given, object)
    if array.ndim == 3 and len(array) == 1 and array.shape[2] > 4:  # channels first
        array = array[0]
    if (
        array.dtype.kind not in "biuf"
        or not array.size
        or not (array.ndim == 2 or array.shape[2:] in [(1,), (3,), (4,)])
    ):
        raise ConfigError(
            f"{what} is {array.dtype} of shape {array.shape}. Give a path, a file's bytes, a Pillow "
            "image, or an array of height x width values."
        )
    return array.astype(np.uint8) if array.dtype == bool else array

"""Reads masks: from a file's stored values to labels."""

import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeGuard

import cv2
import numpy as np
from PIL import ImageColor

from ..base import checks
from ..base.errors import ConfigError, UnreadableImageError, listing
from ..images.header import header_of
from ..images.stored_values import StoredValues, stored_values
from .alignment import fitted_pixels
from .class_map import ClassMap, nfc
from .grey_masks import refuse_levels_of_grey
from .moving_mask import USUAL_IGNORE_LABEL, mask_dtype
from .options import AnnotationOptions
from .reading import ColumnReader, Stored

Colour = tuple[int, ...]

_MOST_LABELS = 2**16
_COLOUR_TEXT = re.compile(r"#[0-9a-fA-F]{6}|\(?\d{1,3}(?:\s*,\s*\d{1,3}){2}\)?")


class MaskReader(ColumnReader):
    """Checks and renumbers masks.

    The user's `class_map` takes each stored value or colour to its label or its class's name, or else lists the names.
    """

    def __init__(self, kind: Any, stored: Stored, options: AnnotationOptions) -> None:
        self.kind = kind
        self.class_map = stored.classes
        self._drawn_on = options.drawn_on
        self._locate = stored.locate_file
        self._ignored: int = kind.ignore_label
        class_map = options.class_map
        self._labels: dict[Any, int] = {}  # by stored value or by colour. Empty where each value is its label
        if _is_renumbering(class_map) and all(isinstance(name, str) for name in class_map.values()):
            self.class_map = ClassMap.in_given_order(list(dict.fromkeys(class_map.values())), "class_map")
            by_number = {value: self.class_map.labels[nfc(name)] for value, name in class_map.items()}
            self._labels = _read_renumbering(by_number, self._ignored)
        elif _is_renumbering(class_map):
            self._labels = _read_renumbering(class_map, self._ignored)
            count = 1 + max((label for label in self._labels.values() if label != self._ignored), default=0)
            self.class_map = ClassMap({}, "class_map", count)
        else:
            for value, label in (stored.renumbering or {}).items():
                self._labels[value] = self._ignored if label is None else label
            if class_map is not None:
                self._use_names(ClassMap.parse(class_map, encoding=options.encoding))
        self._by_colour = any(isinstance(key, tuple) for key in self._labels)
        if not self._labels and options.ignore_label is None:
            refuse_levels_of_grey(stored, options)

    def _use_names(self, given: ClassMap) -> None:
        """Where the data has the same names, they say which stored value is which class."""
        stated = [nfc(name) for name in (self.class_map and self.class_map.names) or ()]
        labels = self._labels or {value: value for value in range(len(stated))}
        if stated and given.labels.keys() & stated and list(given.names or ()) != stated:
            by_name = {label: given.labels[name] for label, name in enumerate(stated) if name in given.labels}
            by_name[self._ignored] = self._ignored
            self._labels = {value: by_name[label] for value, label in labels.items() if label in by_name}
        self._labels = {
            value: label for value, label in self._labels.items() if label < given.count or label == self._ignored
        }
        self.class_map = given

    def digest(self) -> str:
        return ascii([self._ignored, sorted(self._labels.items())])

    def read(self, index: int, image: np.ndarray, stored: Any) -> np.ndarray:
        what = f"its mask {self._locate(index)}" if self._locate else "its mask"
        try:
            found = stored_values(stored)
        except UnreadableImageError as error:
            raise UnreadableImageError(f"{what} cannot be read: {error}") from None
        return fitted_pixels(self._numbered(found, what), found.orientation, header_of(image), self._drawn_on, what)

    def _numbered(self, found: StoredValues, what: str) -> np.ndarray:
        values = _without_alpha(found.values, what)
        if found.is_lossy:
            return self._by_nearest_colour(values, what)
        if self._by_colour:
            return self._by_exact_colour(values, found.palette, what)
        if values.ndim == 3:
            if (values != values[:, :, :1]).any():
                raise _needs_colours(f"{what} is in colour", "{(0, 0, 0): 0, (128, 0, 0): 1}")
            values = values[:, :, 0]
        if self._are_labels(values):
            return values
        return self._looked_up(values, self._label_of_value, what)

    def _are_labels(self, values: np.ndarray) -> bool:
        """Whether these are the usual bytes, each a class or 255. It is much quicker to see than which values occur."""
        if self._labels or values.dtype != np.uint8 or self._ignored != USUAL_IGNORE_LABEL:
            return False
        return self.class_map is None or (values + 1).max() <= self.class_map.count  # 255 wraps round to 0

    def _looked_up(self, values: np.ndarray, label_of: Callable[[int], int | None], what: str) -> np.ndarray:
        """Each distinct value is looked up once."""
        if values.dtype == np.uint8:
            present = np.flatnonzero(_byte_counts(values))
            places = values
            slots = present
        else:
            present, places = np.unique(values, return_inverse=True)
            slots = np.arange(len(present))
        labels = [self._checked(label_of(value), value, what) for value in present.tolist()]
        dtype = mask_dtype(self._ignored, *labels)
        if labels == present.tolist():
            return values.astype(dtype, copy=False)
        table = np.zeros(slots[-1] + 1, dtype)
        table[slots] = labels
        return table.take(places).reshape(values.shape)

    def _label_of_value(self, value: Any) -> int | None:
        if value in self._labels:
            return self._labels[value]
        count = self.class_map.count if self.class_map else USUAL_IGNORE_LABEL
        # No file can hold a negative ignore_label, so the usual one stands for it there.
        if value == self._ignored or (self._ignored < 0 and value == USUAL_IGNORE_LABEL >= count):
            return self._ignored
        is_whole = 0 <= value < _MOST_LABELS and value == int(value)
        if is_whole and not self._labels and (self.class_map is None or value < count):
            return int(value)
        return None

    def _checked(self, label: int | None, value: Any, what: str) -> int:
        if label is not None:
            return label
        classes = f"one of the {self.class_map.count} classes" if self.class_map else "a class"
        shown = f"the colour {tuple(value.to_bytes(3, 'big'))}" if self._by_colour else f"the value {value}"
        raise UnreadableImageError(
            f"{what} has {shown}, which is neither {classes} nor ignore_label={self._ignored}. Pass a class_map that "
            "gives each stored value its label, or the ignore_label"
        )

    def _by_exact_colour(self, values: np.ndarray, palette: np.ndarray | None, what: str) -> np.ndarray:
        if palette is not None:
            values = palette.take(values, axis=0, mode="clip")
        red, green, blue = np.moveaxis(_as_colours(values).astype(np.int32), 2, 0)
        packed = red << 16 | green << 8 | blue
        return self._looked_up(packed, lambda value: self._labels.get(tuple(value.to_bytes(3, "big"))), what)

    def _by_nearest_colour(self, values: np.ndarray, what: str) -> np.ndarray:
        if not self._labels:
            raise _needs_colours(f"{what} is a JPEG, which blurs its values", "{0: 0, 255: 1}")
        colours = _as_colours(values).astype(np.int32)
        mask = np.zeros(values.shape[:2], mask_dtype(self._ignored, *self._labels.values()))
        least = np.full(mask.shape, np.iinfo(np.int32).max)
        for colour, label in self._labels.items():
            distance = np.square(colours - np.array(colour, np.int32)).sum(axis=2)
            mask[distance < least] = label
            least = np.minimum(least, distance)
        return mask


def _byte_counts(values: np.ndarray) -> np.ndarray:
    return cv2.calcHist([np.ascontiguousarray(values)], [0], None, [256], [0, 256]).ravel()


def _without_alpha(values: np.ndarray, what: str) -> np.ndarray:
    if values.ndim == 3 and values.shape[2] in (2, 4):
        colours = values[:, :, :-1]
        alpha = values[:, :, -1]
        if alpha.min() != alpha.max() and (colours == colours[0, 0]).all():
            raise UnreadableImageError(f"{what} shows its shapes only in its transparency. Save that band as grey")
        values = colours
    if values.ndim == 3 and values.shape[2] == 1:
        return values[:, :, 0]
    return values


def _as_colours(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2:
        return np.stack([values] * 3, axis=2)
    return values


def _needs_colours(why: str, example: str) -> UnreadableImageError:
    return UnreadableImageError(
        f"{why}. Pass a class_map from each colour to its label, such as {example}. If it is a "
        "picture, pass label_type='image'"
    )


def _is_renumbering(class_map: object) -> TypeGuard[Mapping[Any, Any]]:
    return isinstance(class_map, Mapping) and any(_stored_value(key) is not None for key in class_map)


def _stored_value(key: object) -> int | Colour | None:
    """A key of a class_map as a number or a colour. In YAML both are text."""
    if isinstance(key, numbers.Integral) or (isinstance(key, str) and key.isdecimal()):
        return int(key)
    if isinstance(key, str) and _COLOUR_TEXT.fullmatch(key):
        if key.startswith("#"):
            return ImageColor.getrgb(key)
        return tuple(map(int, re.findall(r"\d+", key)))
    if isinstance(key, Sequence) and len(key) == 3 and all(isinstance(level, numbers.Integral) for level in key):
        return tuple(map(int, key))
    return None


def _read_renumbering(class_map: Mapping[Any, Any], ignored: int) -> dict[Any, int]:
    labels: dict[Any, int] = {}
    for key, label in class_map.items():
        if label != ignored:
            checks.whole(f"class_map[{key!r}]", label, 0, _MOST_LABELS - 1)
        labels[_stored_value(key)] = int(label)
    if None in labels or len(set(map(type, labels))) > 1 or len(labels) < len(class_map):
        keys = listing(map(repr, class_map))
        raise ConfigError(f"class_map has the keys {keys}. For masks, give stored values or colours, each once.")
    return labels

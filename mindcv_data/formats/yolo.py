"""YOLO's labels: a text file for each image, with a row for each object and coordinates from 0 to 1."""

import functools
import itertools

import numpy as np

from ..base.errors import ConfigError
from ..columns.labels.cells import is_real
from ..columns.object_reading import ObjectFormat
from ..columns.object_table import RawObjects
from .annotated_files import AnnotatedFiles, StatedObjects, read_lines
from .request import Request
from .yolo_settings import Settings

_PROBED_FILES = 50
_BOX_NUMBERS = 4
_ROUNDING = 0.01  # by which a centre may lie outside, as Ultralytics allows


class YoloRecords(AnnotatedFiles):
    """Without `settings`, nothing says whether a long row is a polygon or a box with keypoints."""

    settings: Settings | None = None

    def objects(self) -> StatedObjects:
        paths = self.files.partners
        shape = self.settings.keypoint_shape() if self.settings else ()
        has_outlines = self.offered_kind == "instances"
        if not shape and not has_outlines:
            self._refuse_unstated_keypoints()
        read = functools.partial(_read_rows, self.request, shape, has_outlines)
        table = self.read_objects(paths, read, ("yolo 2", shape, has_outlines))
        how = ObjectFormat(
            str(self.offered_kind),
            "xyxyn",
            mirrored_keypoints=self.settings.mirrored_keypoints() if self.settings else None,
            drawn_on="upright",  # as Ultralytics and MindYOLO read a photo
        )
        names = self.classes.names if self.classes else None
        return StatedObjects(
            table, how, names, class_map=None if names else self.classes, without_image=self.files.others
        )

    def begins_with_polygons(self) -> bool:
        rows = self._first_rows()[1]
        return bool(rows) and all(len(row) > _BOX_NUMBERS for row in rows)

    def _first_rows(self) -> tuple[list[str], list[list[str]]]:
        """The first few files, and their rows without the classes."""
        probed = list(itertools.islice(filter(None, self.files.partners), _PROBED_FILES))
        return probed, [text.split()[1:] for path in probed for _, text in read_lines(self.request, path)]

    def _refuse_unstated_keypoints(self) -> None:
        """A box with its keypoints looks like a polygon, unless all rows are equally long and fit that reading."""
        probed, rows = self._first_rows()
        if len(set(map(len, rows))) != 1 or len(rows[0]) < 7 or not all(is_real(word) for row in rows for word in row):
            return
        values = np.array(rows, float)
        flags = values[:, 6::3]
        has_visibility = len(rows[0]) % 3 == 1 and np.isin(flags, (0, 1, 2)).all() and (flags.size > 8 or 2 in flags)
        if has_visibility or (not self.settings and _have_points_near_their_boxes(values)):
            raise ConfigError(
                f"the rows of {probed[0]} may be polygons, or boxes with keypoints. Pass the set's YAML file as "
                "labels, or put it in the root. It has the names and, for keypoints, kpt_shape."
            )


def _have_points_near_their_boxes(values: np.ndarray) -> bool:
    rows, width = values.shape
    for each in (each for each in (2, 3) if width >= 10 and (width - 4) % each == 0):
        points = values[:, 4:].reshape(rows, -1, each)[:, :, :2]
        is_near = np.abs(points - values[:, None, :2]) <= values[:, None, 2:4]
        if (is_near | (points <= 0)).all():
            return True
    return False


def _read_rows(request: Request, shape: tuple[int, ...], has_outlines: bool, path: str) -> RawObjects:
    """Each box comes as its corners. A row that is written twice counts once, as it does for Ultralytics."""
    boxes = []
    classes = []
    keypoints = []
    outlines = []
    seen = set()
    for line, text in read_lines(request, path):
        try:
            number, *values = map(float, text.split())
            box = _box(values, shape)
        except ValueError:
            rest = f"{shape[0] * shape[1]} numbers for the keypoints" if shape else "or the corners of a polygon"
            raise ConfigError(
                f"{path}, line {line}: {text[:60]!r} is no object. Write a class's number, then the box's centre and "
                f"size from 0 to 1, {rest}."
            ) from None
        if has_outlines and len(values) == _BOX_NUMBERS:
            raise ConfigError(
                f"{path}, line {line}: {text[:60]!r} is a box, or a polygon of two points. Give each object at least "
                "three points, or pass label_type='boxes'."
            )
        if (number, *values) in seen:
            continue
        seen.add((number, *values))
        boxes.append(box)
        outlines.append(values)
        classes.append(int(number) if number.is_integer() else number)
        if shape:
            keypoints.append(_keypoints(values[4:], shape))
    return RawObjects(boxes, classes, keypoints if shape else None, outlines=outlines if has_outlines else None)


def _box(values: list[float], shape: tuple[int, ...]) -> list[float]:
    if len(values) == _BOX_NUMBERS + (shape[0] * shape[1] if shape else 0):
        x, y, width, height = values[:4]
        if min(x, y) < -_ROUNDING or max(x, y) > 1 + _ROUNDING:
            raise ValueError
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if shape or len(values) < 6 or len(values) % 2:
        raise ValueError
    return [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]


def _keypoints(values: list[float], shape: tuple[int, ...]) -> np.ndarray:
    points = np.reshape(values, shape)
    if shape[1] == 3:
        return points
    is_labelled = (points >= 0).all(axis=1) & points.any(axis=1)
    return np.column_stack([points, 2 * is_labelled])

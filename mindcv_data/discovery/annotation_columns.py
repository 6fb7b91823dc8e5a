"""Which fields hold the annotations. Tables, containers and users' dicts are all asked here."""

import functools
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..base.errors import ConfigError, listing
from ..columns.kind import Annotation, Kind
from ..columns.kinds import KINDS
from ..columns.kinds.floats import Floats
from ..columns.kinds.instances import Instances
from ..columns.kinds.keypoints import Keypoints
from ..columns.kinds.mask import MASK_NAMES, VAGUE_MASK_NAMES
from ..formats.column_names import LABEL_NAMES, NAMES_IMAGE, PATH_NAMES, bare
from ..formats.object_fields import ObjectFields, flattened
from ..formats.records import Field
from ..formats.request import SourceOptions
from .columns import SIDE_NAMES

BOX_NAMES = ("boxes", "bboxes", "bbox", "box", "gtboxes", "gtbboxes", "boundingboxes", "boundingbox")
KEYPOINT_NAMES = ("keypoints", "landmarks", "joints", "kpts", "keypoint", "landmark", "joint", "kpt")
_BITMAP_NAMES = ("masks", "mask")
_OUTLINE_NAMES = ("segmentation", "polygons", "polygon", *_BITMAP_NAMES)
WIDEST_OBJECT = 6  # a row of numbers: from a point, to a box with its class and its score
# Four columns that are one box, and the format that their names state.
_COORDINATES = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    **{
        (*place, *size): None
        for size in (("w", "h"), ("width", "height"))
        for place in (("x", "y"), ("xmin", "ymin"), ("left", "top"), ("cx", "cy"), ("xcenter", "ycenter"))
    },
}
_CORNER_NAMES = ("xmin", "ymin", "xmax", "ymax", "bboxx1", "bboxy1", "bboxx2", "bboxy2")
_CLASS_NAMES = (*LABEL_NAMES, "gtlabels", "gtclasses", "categoryids", "classnames")
_CROWD_NAMES = ("iscrowd", "crowd", "ignore")
_ANGLE_NAMES = ("angle", "angles", "rotation")
_NO_CLASS_NAMES = (*SIDE_NAMES, *PATH_NAMES, *_CROWD_NAMES, *_ANGLE_NAMES, "area", "difficult", "numkeypoints")


def short_name(name: str) -> str:
    """`bbox` for `objects.bbox`, and `mask` for `mask.png`."""
    return bare(re.sub(r"\.(png|tiff?|bmp|path)\Z", "", name).rpartition(".")[2])


_NAMES_OF_MOVING_KINDS = {
    name for kind in KINDS.values() if issubclass(kind, Annotation) and kind.follows_pixels for name in kind.usual_names
} - set(VAGUE_MASK_NAMES)


@functools.lru_cache(256)  # it is asked for every batch
def is_spatial(name: str, shape: tuple[int, ...]) -> bool:
    """Whether a sample's numbers are named or shaped as a mask, boxes or keypoints are."""
    if len(shape) > 1 and (sorted(shape)[-2] > 2 or (2 <= shape[-1] <= WIDEST_OBJECT and max(shape) > 2)):
        return True
    names = {short_name(name), re.split(r"[\W_]", name.lower())[-1]}
    if names.intersection(BOX_NAMES):
        return tuple(shape[-1:]) in ((4,), (5,), (6,))
    if names.intersection(_NAMES_OF_MOVING_KINDS):
        return len(shape) > 1  # and so no attention mask
    return bool(names.intersection(_CORNER_NAMES) or (shape and names.intersection(KEYPOINT_NAMES)))


def spatial_label(names: Sequence[str], label: Kind | None) -> str | None:
    """Which of the fields that a label of floats was read from says where something lies."""
    if not isinstance(label, Floats):
        return None
    short = set(map(short_name, names))
    pairs = [name for name in short if re.sub(r"\Ax|x\Z", "y", name) in short - {name}]  # as nose_x and nose_y
    if len(pairs) > 1 or any(short.issuperset(four) for four in _COORDINATES):
        return names[0]
    return next((name for name in names if is_spatial(name, label.shape)), None)


def _with_inner_fields(field: Field) -> list[Field]:
    names = dict.fromkeys(name for example in field.examples for name in flattened({field.name: example}))
    inner = [name for name in names if name != field.name]
    rows = [flattened({field.name: example}) for example in field.examples[:20]]
    return [field._replace(name=name, examples=[row.get(name) for row in rows]) for name in inner] or [field]


class AnnotationFields:
    """Chooses among the fields, other than the image's, of the records that `place` names."""

    def __init__(self, fields: Sequence[Field], place: str, label_column: object) -> None:
        usable = [field for field in fields if field.holds != "nothing usable"]
        self._fields = [inner for field in usable for inner in _with_inner_fields(field)]
        self._place = place
        self._label_column = label_column

    def column_of(self, kind: type[Annotation]) -> Field:
        """The field of a kind that has only one."""
        names = [*kind.usual_names, *LABEL_NAMES]
        files = [field for field in self._fields if field.holds == "images"]
        if kind.stored_as == "files":
            return self._the_label(kind, [*names, "png"], files or self._fields)
        values = [field for field in self._fields if field.holds != "images"]
        members = [field for field in values if field.is_member and short_name(field.name) in kind.usual_names]
        return self._the_label(kind, names, members or values)

    def objects(self, options: SourceOptions) -> ObjectFields:
        kind = options.label_type
        points = _first(KEYPOINT_NAMES, self._fields) if kind == Keypoints.name else None
        outlines = _first(_OUTLINE_NAMES, self._fields) if kind == Instances.name else None
        if kind == Instances.name and not outlines:
            raise self._refuse("outlines", "Call their column polygons, or masks if they are bitmaps.")
        boxes, named_format = ([], "xyxy") if outlines else self._boxes(is_needed=points is None)
        if not (box_format := options.box_format or named_format):
            raise ConfigError(
                f"{self._place} does not state how the boxes in {boxes[0]!r} are written. Pass box_format (in YAML, "
                "stored_box_format): 'xywh' as in COCO, 'xyxy' as in VOC, 'yxyx', or from 0 to 1, 'cxcywh' or 'xyxyn'."
            )
        # Beside `objects.bbox`, a field `label` is the whole image's.
        group = [*boxes, *(field.name for field in (points, outlines) if field)][0].rpartition(".")[0]
        beside = [field for field in self._fields if field.name.rpartition(".")[0] == group and field.name not in boxes]
        classes = self._asked() or _first(_CLASS_NAMES, beside)
        if classes is None and (others := [field for field in beside if _may_name_objects(field)]):
            advice = "Name it as label_column, or pass label_column=False if all objects are of one class."
            if self._label_column is not False:
                raise self._refuse(f"the objects' classes, unless it is {others[0].name!r}", advice)
        keypoints = None
        if kind == Keypoints.name and not (keypoints := _first(KEYPOINT_NAMES, beside)):
            raise self._refuse("keypoints", "Call their column keypoints.")
        outer = [field for field in self._fields if "." not in field.name and field.name not in boxes]
        size = [field.name for side in ("height", "width") if (field := _first([side, f"image{side}"], outer))]
        return ObjectFields(
            boxes,
            classes=_name(classes),
            keypoints=_name(keypoints),
            crowd=[field.name for field in beside if short_name(field.name) in _CROWD_NAMES],
            difficult=_name(_first(("difficult",), beside)),
            box_format=box_format,
            class_names=(classes.class_names or classes.named_categories(options.class_map)) if classes else None,
            angle=None if outlines else _name(_first(_ANGLE_NAMES, self._fields)),
            size=size if len(size) == 2 else (),
            outlines=_name(outlines),
            are_bitmaps=bool(outlines and short_name(outlines.name) in _BITMAP_NAMES),
        )

    def refuse_unread(self, labels: Sequence[Field]) -> None:
        """Where no `label_type` was given, stops if the only target is a mask or boxes. `labels` would be read."""
        is_a_class = bool(labels) and all(map(_may_be_a_class, labels))
        if is_a_class or self._label_column is not None:
            return
        files = [field for field in self._fields if field.holds == "images"]
        large = [field for field in self._fields if _holds_many_numbers(field) and not _holds_lists_of_names(field)]
        found = {
            "keypoints": _first(KEYPOINT_NAMES, large),
            "boxes": _first(BOX_NAMES, large) or next(iter(self._coordinates()[0]), None),
            "mask": _first(MASK_NAMES, large) or _first([*VAGUE_MASK_NAMES, *LABEL_NAMES], files),
        }
        for kind, field in found.items():
            if field:
                raise ConfigError(
                    f"{self._place} has {field.name!r}, which must follow the image's crops and flips. Pass "
                    f"label_type={kind!r}. To read another column or none, pass label_column."
                )

    def coordinate_names(self) -> list[str]:
        return [field.name for field in self._coordinates()[0]]

    def _boxes(self, is_needed: bool) -> tuple[list[str], str | None]:
        if field := _first(BOX_NAMES, self._fields):
            # These are torchvision's and ours. `bbox` is written in several ways.
            is_corners = field.name in ("boxes", "label.boxes", "target.boxes")
            return [field.name], "xyxy" if is_corners else None
        fields, box_format = self._coordinates()
        if not fields and not is_needed:
            return [], "xyxy"
        if not fields and (field := _first(["annotation"], self._fields)):  # MindCV's name
            return [field.name], None
        if not fields:
            raise self._refuse("boxes", "Call their column boxes, or give the columns xmin, ymin, xmax and ymax.")
        return [field.name for field in fields], box_format

    def _coordinates(self) -> tuple[list[Field], str | None]:
        # An object's own come first, since a bare `width` may be the image's.
        candidates = sorted(self._fields, key=lambda field: "." not in field.name)
        for names, box_format in _COORDINATES.items():
            fields = [field for name in names if (field := _first([f"bbox{name}", f"box{name}", name], candidates))]
            if len(fields) == len(names):
                return fields, box_format
        return [], None

    def _the_label(self, kind: type[Annotation], names: Sequence[str], candidates: list[Field]) -> Field:
        if field := self._asked() or _first(names, candidates):
            return field
        if len(candidates) == 1:
            return candidates[0]
        raise self._refuse(kind.summary.partition(" of ")[0], "Name it as label_column.")

    def _asked(self) -> Field | None:
        if not self._label_column:
            return None
        wanted = str(self._label_column)
        exact = [field for field in self._fields if field.name == wanted]
        if field := next(iter(exact), None) or _first([short_name(wanted)], self._fields):
            return field
        raise self._refuse(f"label_column={self._label_column!r}", "Name one of them.")

    def _refuse(self, what: str, advice: str) -> ConfigError:
        names = listing((repr(field.name) for field in self._fields), 12)
        return ConfigError(f"{self._place} shows no column of {what} (it has: {names}). {advice}")


def _first(names: Iterable[str], fields: Sequence[Field]) -> Field | None:
    return next((field for name in names for field in fields if short_name(field.name) == name), None)


def _name(field: Field | None) -> str | None:
    return field.name if field else None


def _may_be_a_class(field: Field) -> bool:
    """Whether it may be the whole image's class. A list beside boxes has the class of each."""
    return not (_holds_many_numbers(field) or short_name(field.name) in _CORNER_NAMES or field.name.endswith(".path"))


def _holds_lists_of_names(field: Field) -> bool:
    lists = [example for example in field.examples[:20] if isinstance(example, list | tuple)]
    return any(isinstance(item, str) for example in lists for item in example)


def _holds_many_numbers(field: Field) -> bool:
    """As a list, an array, an image or an image's path. A column `mask` of yes and no does not."""

    def holds_many(value: Any) -> bool:
        if isinstance(value, str):
            return bool(NAMES_IMAGE.search(value)) or len(re.findall(r"[\s,\[(]-?\d", f" {value}")) >= 4
        return not isinstance(value, numbers.Number | None)

    return field.holds != "values" or any(map(holds_many, field.examples[:20]))


def _may_name_objects(field: Field) -> bool:
    return short_name(field.name) not in (*_NO_CLASS_NAMES, *BOX_NAMES, *KEYPOINT_NAMES, *MASK_NAMES, *_OUTLINE_NAMES)

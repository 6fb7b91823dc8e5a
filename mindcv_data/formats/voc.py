"""Pascal VOC's boxes: an XML file for each image."""

import functools
import os
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..base.errors import ConfigError
from ..columns.class_map import ClassMap
from ..columns.object_reading import ObjectFormat
from ..columns.object_table import RawObjects, as_angle, rotated_sides
from ..files.text import as_text, check_encoding
from .annotated_files import AnnotatedFiles, StatedObjects, read_lines
from .request import Request

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MOST_XML_BYTES = 2**26
_DECLARATION = re.compile(rb"""<\?xml[^>]* encoding=["']([\w.-]+)""")  # Python's parser lacks GBK and its like


class VocRecords(AnnotatedFiles):
    """The files of all the splits are read, so that each has the same classes."""

    def objects(self) -> StatedObjects:
        own = self.objects_in_all_splits(functools.partial(_read_xml, self.request), "voc 2")
        return StatedObjects(own, ObjectFormat("boxes", "xyxy"), is_typed=False, class_map=self.classes)


def _read_xml(request: Request, path: str) -> RawObjects:
    with request.disk.open(path) as file:
        if file.seek(0, os.SEEK_END) > _MOST_XML_BYTES:
            raise ConfigError(f"{path} is over the limit of 64 MiB. Give each image an XML file of its own.")
        file.seek(0)
        declaration = _DECLARATION.search(file.read(200))
        declared = declaration and check_encoding(f"the encoding of {path}", declaration[1].decode())
        file.seek(0)
        with as_text(file, path, request.options.encoding or declared) as text:
            content = text.read().strip()
    try:
        root = ElementTree.fromstring(content)
        # The `part` of an object, such as a hand, has a box too.
        objects = root.findall("object")
        return RawObjects(
            boxes=list(map(_box, objects)),
            classes=[(one.findtext("name") or "").strip() or None for one in objects],
            difficult=[(one.findtext("difficult") or "").strip() for one in objects],
            size=(_side(root, "height"), _side(root, "width")),
        )
    except (ElementTree.ParseError, ValueError, OverflowError) as error:
        raise ConfigError(f"{path} is no VOC annotation: {error}. Correct it.") from None


def _side(root: ElementTree.Element, name: str) -> int:
    return int(float((root.findtext(f"size/{name}") or "").strip() or 0))


def _box(element: ElementTree.Element) -> list[float]:
    """VOC counts pixels from 1, and includes both ends. Many tools write a 0, which stays at the edge."""
    texts = [element.findtext(f"bndbox/{name}") for name in _CORNERS]
    if not all(texts):
        raise ValueError(f"an object has no bndbox with {', '.join(_CORNERS)}")
    left, top, right, bottom = (float(str(text)) for text in texts)
    corners = np.array([[_before(left), _before(top)], [right, bottom]])
    # CVAT writes a box before it is turned.
    if degrees := as_angle(element.findtext("attributes/attribute[name='rotation']/value")):
        corners = corners.mean(axis=0) + [[-0.5], [0.5]] * rotated_sides(corners[1] - corners[0], degrees)
    return corners.ravel().tolist()


def _before(first: float) -> float:
    if 0 <= first < 1:
        return 0
    return first - 1


def read_label_map(request: Request, path: str) -> tuple[ClassMap, dict[Any, int]]:
    """CVAT's list of classes, and the label of each colour. A line is `name:red,green,blue:parts:actions`."""
    names: list[str] = []
    colours: dict[Any, int] = {}
    for number, line in read_lines(request, path):
        if line.startswith("#"):
            continue
        found = re.fullmatch(r"(.+?)(?::\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*)?(?::[^:]*){0,3}", line)
        assert found
        if found[2] and colours.setdefault(tuple(map(int, found.groups()[1:])), len(names)) != len(names):
            raise ConfigError(f"{path}, line {number}: {found[1]!r} has another class's colour. Give each its own.")
        names.append(found[1].strip())
    return ClassMap.in_given_order(names, path), colours

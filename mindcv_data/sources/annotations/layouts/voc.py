"""Pascal VOC: an XML file of boxes for each image, and masks with a palette."""

import functools
import os
import re
from xml.etree import ElementTree

import numpy as np

from ....base.errors import ConfigError, MissingSplitError
from ....columns.class_map import ClassMap
from ....columns.labels.reader import LabelHints
from ....columns.object_reading import ListedObjects, ObjectFormat, number_classes
from ....columns.object_table import RawObjects, as_angle, rotated_sides
from ....columns.schema import LABEL
from ....files.text import as_text, check_encoding
from ...annotated import AnnotatedSource
from ...base import Source
from ...listing import is_image_name, subfolders
from ...request import Request
from ...splits.names import split_in_name
from . import folders
from .folders import Offers
from .mask_folders import CLASS_FILES, open_masks

_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MOST_XML_BYTES = 2**26
_DECLARATION = re.compile(rb"""<\?xml[^>]* encoding=["']([\w.-]+)""")  # Python's parser lacks GBK and its like


def find(request: Request) -> Offers:
    return _find_boxes(request) | _find_masks(request)


def _find_masks(request: Request) -> Offers:
    images = folders.child(request.disk, request.root, "jpegimages")
    names = ["segmentationclass", "segmentationclassaug"]
    masks = folders.child(request.disk, request.root, *(names[::-1] if "aug" in request.split.lower() else names))
    if images is None or masks is None:
        return {}
    return {"mask": functools.partial(_open_masks, request, images, masks)}


def _find_boxes(request: Request) -> Offers:
    disk = request.disk
    if images := folders.child(disk, request.root, "jpegimages"):
        places = [folders.ImageFolder(*os.path.split(images))]
    else:
        places = list(filter(None, [folders.image_folder(request)]))
    for place in places:
        for annotations in place.twin(disk, "annotations", "labels", "xml", "xmls"):
            if folders.first_file(disk, annotations, _is_xml, depth=0):
                is_undivided = place.parent == request.root and not place.rest
                return {"boxes": functools.partial(_open_boxes, request, place.path, annotations, is_undivided)}
    for folder in filter(None, [*(place.path for place in places), folders.flat_folder(request)]):
        if folders.files_beside_images(disk, folder, "xml"):
            is_undivided = not split_in_name(os.path.relpath(folder, request.root))
            return {"boxes": functools.partial(_open_boxes, request, folder, folder, is_undivided)}
    return {}


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _listed(request: Request, task: str) -> str | None:
    listed = folders.split_list(request, task)
    if listed is None and not folders.is_everything(request.split):
        raise MissingSplitError(
            f"no split {request.split!r} in {request.root}: there is no ImageSets/{task}/{request.split}.txt. Pass "
            "split='' for all the images, and carve out splits with split_dataset()."
        )
    return listed


def _open_masks(request: Request, images: str, masks: str) -> Source:
    classes = folders.read_class_names(request, [request.root], CLASS_FILES)
    # People give their own sets VOC's folder names, but hardly its file names.
    first = os.path.basename(folders.first_file(request.disk, masks, is_image_name) or "")
    if classes is None and re.fullmatch(r"20(0[7-9]|1[0-2])_\d{6}\.png", first):
        classes = ClassMap.in_given_order(_CLASSES, "Pascal VOC")
    return open_masks(request, images, masks, _listed(request, "Segmentation"), classes)


def _open_boxes(request: Request, images_folder: str, folder: str, is_undivided: bool) -> Source:
    options = request.options
    disk = request.disk
    images = folders.images_of_split(request, images_folder, _listed(request, "Main") if is_undivided else None)
    own = folders.index_by_stem(folders.files_under(disk, folder, ["xml"]), folder)
    advice = "Add it, as <annotation/> if it has no objects"
    names = folders.partners(images, images_folder, own, folder, "XML file", advice)
    # All the splits' files, so that each split has the same classes.
    paths = [os.path.join(folder, name) for name in own.values()]
    for other in _folders_of_other_splits(request, folder):
        paths += [os.path.join(other, name) for name in folders.files_under(disk, other, ["xml"])]
    paths.sort()
    table = folders.read_object_files(request, paths, functools.partial(_read_xml, request), "voc 2")
    stated = folders.read_class_names(request, [request.root], [*CLASS_FILES, "label_list.txt"])
    class_map = stated if options.class_map is None else options.class_map
    hints = LabelHints(folder, len(table), is_typed=False, class_map=class_map, encoding=options.encoding)
    reader, table = number_classes(table, hints, paths.__getitem__)
    numbers = {path: number for number, path in enumerate(paths)}
    table = table.of_images(np.array([numbers[os.path.join(folder, name)] for name in names]))
    locate = functools.partial(folders.path_in, folder, names)
    objects = ListedObjects(table, reader.class_map, ObjectFormat("boxes", "xyxy"), options, locate)
    return AnnotatedSource(folders.named_files(disk, images_folder, images), {LABEL: objects})


def _folders_of_other_splits(request: Request, folder: str) -> list[str]:
    parts = os.path.relpath(folder, request.root).split("/")
    at = next((at for at, part in enumerate(parts) if split_in_name(part)), None)
    if at is None:
        return []
    parent = os.path.join(request.root, *parts[:at])
    others = [name for name in subfolders(request.disk, parent) if split_in_name(name) and name != parts[at]]
    return list(filter(request.disk.is_folder, (os.path.join(parent, name, *parts[at + 1 :]) for name in others)))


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

"""What people call their columns. These lists are closed: data with other names gets an argument."""

import re

from ..images.formats import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES

# Names are compared without case, spaces and `_`. The surest comes first.
PATH_NAMES = (
    *("filepath", "imagepath", "imgpath", "path", "filepaths", "filename", "imagefile", "imagename", "imgname"),
    *("fname", "file", "image", "img", "images", "imageid", "imgid", "imageindex", "fileid", "idcode", "id", "name"),
)
PIXEL_NAMES = ("image", "img", "data", "x", "jpg", "jpeg", "png", "imagebytes")
LABEL_NAMES = (
    *("label", "labels", "class", "classes", "cls", "classname", "classid", "labelid", "labelname", "finelabel"),
    *("target", "targets", "category", "categories", "categoryid", "tags", "y", "predictionstring"),
)
IMAGE_SUFFIX = rf"\.(?i:{'|'.join(sorted(IMAGE_SUFFIXES | UNREADABLE_SUFFIXES))})"
NAMES_IMAGE = re.compile(IMAGE_SUFFIX + r"\s*\Z")


def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())

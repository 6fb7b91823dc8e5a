"""A caption in a text file beside each image."""

import functools
import os

from ...base.split_names import split_in_name
from ...columns.kinds.text import Text
from ...formats.annotated_files import AnnotatedFiles
from ...formats.listing import is_image_name, subfolders
from ...formats.request import Request
from . import folders
from .folders import Offers
from .pairing import Pairing, pair


def find(request: Request) -> Offers:
    """Looks only when it is asked to, since a text file may be anything."""
    is_asked_for = request.options.label_type == "text" or request.options.format == "captions"
    if not is_asked_for:
        return {}
    disk = request.disk
    images = folders.image_folder(request) if request.options.label_column else None
    if images and images.stated_twin:
        return {"text": functools.partial(_open, request, images.path, images.stated_twin, images.is_undivided)}
    folder = folders.folder_of_split(disk, request.root, request.split)
    if folder is None and not any(map(split_in_name, subfolders(disk, request.root))):
        folder = request.root if folders.has_split(request) else None
    image = folder and folders.first_file(disk, folder, is_image_name, depth=1)
    if not folder or not image:
        return {}
    if not any(folders.files_beside_images(disk, os.path.dirname(image), suffix) for suffix in Text.suffixes):
        return {}
    return {"text": functools.partial(_open, request, folder, folder, folder == request.root)}


def _open(request: Request, folder: str, captions: str, is_undivided: bool) -> AnnotatedFiles:
    parts = [folders.part_of(request, folder, captions, is_undivided)]
    return AnnotatedFiles(
        request, parts, functools.partial(pair, request, parts, Pairing("caption", Text.suffixes)), None
    )

"""A caption in a text file beside each image."""

import functools
import os

from ....columns.kinds.text import StoredCaptions
from ....columns.schema import LABEL
from ...annotated import AnnotatedSource, PairedSource
from ...base import Source
from ...listing import is_image_name, subfolders
from ...request import Request
from ...splits.names import split_in_name
from . import folders
from .folders import Offers


def find(request: Request) -> Offers:
    """Only when asked, since a text file may be anything."""
    is_asked_for = request.options.label_type == "text" or request.options.format == "captions"
    if not is_asked_for:
        return {}
    folder = folders.folder_of_split(request.disk, request.root, request.split)
    if folder is None and not any(map(split_in_name, subfolders(request.disk, request.root))):
        folder = request.root if folders.has_split(request) else None
    image = folder and folders.first_file(request.disk, folder, is_image_name, depth=1)
    if not folder or not image or not folders.files_beside_images(request.disk, os.path.dirname(image), "txt"):
        return {}
    return {"text": functools.partial(_open, request, folder)}


def _open(request: Request, folder: str) -> Source:
    disk = request.disk
    images = folders.images_of_split(request, folder, folders.split_list(request) if folder == request.root else None)
    found = folders.index_by_stem(folders.files_under(disk, folder, ["txt"]), folder)
    texts = folders.partners(images, folder, found, folder, "caption")
    paired = PairedSource(folders.named_files(disk, folder, images), folders.named_files(disk, folder, texts))
    return AnnotatedSource(paired, {LABEL: StoredCaptions(request.options.encoding)})

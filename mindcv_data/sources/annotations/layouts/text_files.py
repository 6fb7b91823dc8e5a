"""A caption in a text file beside each image."""

import functools

from ...base import Source
from ...request import Request
from ..captions import StoredCaptions
from ..source import AnnotatedSource, PairedSource
from . import folders
from .folders import Offers


def find(request: Request) -> Offers:
    """Only when asked, since a text file may be anything."""
    is_asked_for = request.options.label_type == "text" or request.options.format == "captions"
    folder = folders.flat_folder(request) if is_asked_for else None
    if folder is None or not folders.files_beside_images(request.disk, folder, "txt"):
        return {}
    return {"text": functools.partial(_open, request, folder)}


def _open(request: Request, folder: str) -> Source:
    disk = request.disk
    images = folders.images_of_split(request, folder, None)
    found = folders.index_by_stem(folders.files_under(disk, folder, ["txt"]), folder)
    texts = folders.partners(images, folder, found, folder, "caption")
    paired = PairedSource(folders.named_files(disk, folder, images), folders.named_files(disk, folder, texts))
    return AnnotatedSource(paired, StoredCaptions(request.options.encoding))

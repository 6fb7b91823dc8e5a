"""Second pictures, depth maps and the like: a file for each image, in a folder of their own."""

import functools
import os
from collections.abc import Container, Sequence

from ...base.errors import ConfigError, listing
from ...base.split_names import split_spellings
from ...columns.kind import Annotation
from ...columns.kinds import annotation_called
from ...formats.annotated_files import AnnotatedFiles
from ...formats.column_names import LABEL_NAMES
from ...formats.request import Request
from ...sources.named_files import NamedFiles
from . import folders
from .folders import ImageFolder, Offers
from .lists import Listings
from .pairing import Pairing, by_stem, pair, require_partners

_FACTORS = ("", "x2", "x3", "x4", "x8")  # as DIV2K ends the names of its small pictures


def find(request: Request) -> Offers:
    """Looks only when it is asked to. Masks have a layout of their own."""
    kind = annotation_called(request.options.label_type)
    images = folders.image_folder(request) if kind and kind.stored_as == "files" and not kind.has_classes else None
    if kind is None or images is None:
        return {}
    found = list(images.twin(request.disk, *kind.usual_names)) or list(images.twin(request.disk, *LABEL_NAMES))
    if len(found) > 1:
        raise ConfigError(f"the {kind.summary} could be in {' or '.join(found)}. Pass one folder as label_column.")
    return {kind.name: functools.partial(_open, request, images, found[0], kind)} if found else {}


def _open(request: Request, images: ImageFolder, partners: str, kind: type[Annotation]) -> AnnotatedFiles:
    parts = [folders.part_of(request, images.path, partners, images.is_undivided)]
    return AnnotatedFiles(request, parts, functools.partial(pair, request, parts, _pairing(kind)), None)


def _pairing(kind: type[Annotation]) -> Pairing:
    return Pairing(f"{kind.name} file", kind.suffixes, image_stem=_image_stem)


def _image_stem(own: str, images: Container[str]) -> str:
    return next((own + ending for ending in _FACTORS if own + ending in images), own)


def files_in_folder(request: Request, images: Sequence[str], name: str, kind: type[Annotation]) -> NamedFiles | None:
    """Each image's file in the folders of this name. None if the first image has none.

    The name stands in place of one folder on the way from the root to the images, or before one.
    """
    listings = Listings(request.disk)
    how = _pairing(kind)
    by_folder: dict[str, dict[str, str]] = {}
    partners = []
    for path in images:
        parent, file = os.path.split(path)
        key = folders.stem(file)
        if parent not in by_folder:
            found = {one: by_stem(listings, one, listings.images(parent), how) for one in _near(request, parent, name)}
            fitting = [folder for folder, files in found.items() if key in files]
            if len(fitting) > 1:
                raise ConfigError(f"the {how.what} of {path} could be in {listing(fitting)}. Name one in columns.")
            by_folder[parent] = max(found.values(), key=lambda files: (key in files, len(files)))
        partners.append(by_folder[parent].get(key))
        if not partners[0]:
            return None
    require_partners(images, partners, how, name)
    return NamedFiles.in_folder(request.disk, "/", list(filter(None, partners)))


def _near(request: Request, images: str, name: str) -> set[str]:
    steps = os.path.relpath(images, request.root).split("/")
    names = {name.replace(folders.SPLIT, word) for word in split_spellings(request.split)} or {name}
    places = [(steps[:at], steps[at + replaced :]) for at in range(len(steps) + 1) for replaced in (0, 1)]
    paths = (os.path.join(request.root, *above, own, *below) for own in names for above, below in [*places, ([], [])])
    return set(map(os.path.normpath, paths)) - {images}

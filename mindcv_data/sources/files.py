"""Image files in folders or archives, with labels from the folders, from a table, or none."""

import itertools
import os
from collections.abc import Iterator

from ..errors import DataError, DatasetNotFoundError, MissingSplitError, did_you_mean
from ..names import local_path, split_kind
from .base import Source
from .folder import open_folder, open_unlabelled
from .layout import locate_split, match_split, require_root, split_archive, unwrapped
from .public import GROUND_TRUTH, devkit_table, inner_root, open_public
from .request import Request
from .scan import subfolders
from .tables.source import open_rows
from .tables.table import open_table
from .tree import Tree


class UnusableSplitError(MissingSplitError):
    """An archive that is named for a split lies among other splits' folders, and cannot be read as one."""


def open_files(request: Request) -> Source:
    name, given, split, options = request
    tree = Tree(options.cache_folder, options.inflate_tar)
    require_root(tree, given, name)
    root = unwrapped(tree, given)
    request = request._replace(
        root=inner_root(tree, root) if split and not match_split(root, split, name, tree) else root
    )
    if options.labels is False:
        return open_unlabelled(tree, request)
    if options.labels is not None:
        return _open_with_table(tree, request, [request.root, root, given])
    try:
        return open_public(tree, request) or open_folder(tree, request)
    except DataError as error:
        is_packed = split and not match_split(root, split, name, tree) and split_archive(tree, root, split)
        if is_packed and any(map(split_kind, subfolders(root, tree))):
            raise UnusableSplitError(str(error)) from None
        raise


def _open_with_table(tree: Tree, request: Request, roots: list[str]) -> Source:
    options = request.options
    options.allow_only("a table", "labels", "class_map", "image_column", "label_column", "label_type")
    path = _find_table(tree, request, roots)
    if os.path.basename(path) == GROUND_TRUTH:
        table = devkit_table(tree, path)
    else:
        table = open_table(tree, path, options.image_column, options.label_column)
    return open_rows(tree, table, request, [*roots, os.path.dirname(path)])


def _find_table(tree: Tree, request: Request, roots: list[str]) -> str:
    _, root, split, options = request
    in_working_directory, name = local_path("labels", options.labels), os.path.expanduser(str(options.labels))

    def places() -> Iterator[str]:
        yield from roots
        yield from filter(None, [locate_split(tree, root, split)])
        yield from map(os.path.dirname, filter(None, [tree.archive_of(root)]))

    for path in itertools.chain((os.path.join(place, name) for place in places()), [in_working_directory]):
        if tree.is_file(path := os.path.normpath(path)):
            return path
    raise DatasetNotFoundError(
        f"there is no table {name} in {root} or in the working directory. Check its path."
        + did_you_mean(name, (entry.name for entry in tree.entries(root) if not entry.is_dir()))
    )

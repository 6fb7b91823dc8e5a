"""The labels of ImageNet's val, as its devkit has them."""

import os
import re

from ..base.errors import ConfigError, CorruptDataError
from ..columns.class_map import is_numeral
from .records import Format
from .request import Request
from .tables import ListedTable, Row, Table
from .text_files import TextFile

GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"


def devkit_table(path: str, request: Request) -> Table:
    """Line n has the class of image n, as a number in the devkit's own order, which `meta.mat` explains."""
    from scipy.io import loadmat  # type: ignore[import-untyped]  # slow to import

    meta = os.path.join(os.path.dirname(path), "meta.mat")
    if not request.disk.is_file(meta):
        raise ConfigError(f"{path} numbers the classes in the devkit's own order. Put the devkit's meta.mat beside it.")
    with request.disk.open(meta) as file:
        try:
            synsets = loadmat(file, squeeze_me=True, variable_names=["synsets"])["synsets"]
            wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
        except Exception as error:  # a damaged file can raise anything
            raise CorruptDataError(f"{meta} is not the devkit's ({error!r}). Get it again.") from None
    rows: list[Row] = []
    for number, (line, text) in enumerate(TextFile(request.disk, path, None).lines(), 1):
        if not is_numeral(text) or int(text) not in wnids:
            raise CorruptDataError(f"{path}, line {line}: {text[:40]!r} is no class of {meta}. Get the devkit again.")
        rows.append((line, [f"ILSVRC2012_val_{number:08}", wnids[int(text)]]))
    return ListedTable(path, ["path", "label"], rows)


FORMAT = Format("imagenet_devkit", re.compile(re.escape(GROUND_TRUTH) + "$"), open_table=devkit_table)

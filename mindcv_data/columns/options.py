"""The options that say how to read masks, boxes and keypoints."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import checks
from ..base.names import local_path
from ..base.options import Options, option
from ..files.archives import ArchiveOptions
from ..files.downloads.catalogue import get_dataset_download_root
from ..files.local import LocalFiles
from ..files.text import check_encoding
from .class_map import ClassMap

ClassMapLike = Sequence[str] | Mapping[Any, int] | str | os.PathLike[str] | ClassMap

# A final `n`, and cxcywh, count from 0 to 1. The others count pixels.
BOX_FORMATS = ("xyxy", "yxyx", "xywh", "cxcywh", "xyxyn")


def _names(name: str, value: object) -> list[str]:
    if not isinstance(value, list | tuple) or not value or not all(isinstance(item, str) for item in value):
        raise checks.refuse(name, value, "a list of names, such as ['nose', 'left_eye', 'right_eye']")
    return list(value)


def _pairs(name: str, value: Any) -> list[tuple[int | str, ...]]:
    pairs = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise checks.refuse(name, value, "pairs of keypoints by place or by name, such as [(1, 2)], or [] for none")
    return [tuple(point if isinstance(point, str) else checks.whole(name, point) for point in pair) for pair in pairs]


@dataclass(frozen=True)
class AnnotationOptions(Options):
    """How a kind is to read its column. Most apply to only some kinds."""

    cache_dir: str | os.PathLike[str] | None = option(form="path")
    encoding: str | None = option(None, check_encoding, key="text_encoding", form="text")
    inflate_tar: bool = option(False, checks.flag)
    class_map: ClassMapLike | None = option(form="path or values")
    ignore_label: int | None = option(None, checks.whole, -(2**31), 2**31 - 1)
    box_format: str | None = option(None, checks.choice, BOX_FORMATS, key="stored_box_format")
    keypoint_names: Sequence[str] | None = option(None, _names, form="texts")
    flip_pairs: Sequence[Sequence[int | str]] | None = option(None, _pairs)
    drawn_on: str | None = option(None, checks.choice, ("upright", "stored"))

    @property
    def cache_folder(self) -> str:
        if self.cache_dir is None:
            return get_dataset_download_root()
        return local_path("cache_dir", self.cache_dir)

    def local_files(self) -> LocalFiles:
        return LocalFiles(archives=ArchiveOptions(self.cache_folder, self.inflate_tar, self.encoding))

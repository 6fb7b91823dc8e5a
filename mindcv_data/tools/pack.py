"""Write one split as shuffled shards."""

import os
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import simplejpeg

from .. import checks
from ..ms.attachment import require_attachment
from ..sampling.draws import Draws, derive_key
from ..sampling.permutation import shuffled_range
from ..sampling.selection import Selection
from ..sources.base import Reader
from ..sources.schema import CLASS_COLUMN, IMAGE, LABEL, Sample
from ..sources.shards.encodings import encode_pixels
from ..sources.shards.sidecar import Roster
from ..sources.shards.writer import MOST_SHARD_BYTES, ShardWriter
from ..storage.compression import parse_compression
from ..transforms.decode import Decode
from ..transforms.geometry import ResizeCenterCrop
from .destination import check_destination, staged
from .walk import walk

if TYPE_CHECKING:
    from ..ms.datasets import Dataset


def pack_dataset(
    dataset: "Dataset",
    out: str | os.PathLike[str],
    *,
    short_side: int | None = None,
    quality: int = 90,
    shard_size: int | str = "64MiB",
    compression: str | None = None,
    overwrite: bool = False,
    num_parallel_workers: int | None = None,
) -> None:
    """Write the whole dataset, shuffled once, as MDS shards in the folder `out`, such as `packed/train`.

    Every image is decoded, so a bad one is named now. Ids and all targets are kept.

    Args:
        dataset: One of ours, before any `map`.
        out: The split's folder.
        short_side, quality: Larger images are shrunk to this short side, as JPEG files of this quality. Other files
            keep their bytes.
        shard_size: Bytes, or a size such as `64MiB`.
        compression: `gz`, `bz2` or `zstd`, with an optional `:level`.
        overwrite: Replaces shards that are there.
        num_parallel_workers: Threads.

    Example:
        >>> pack_dataset(create_dataset(root="pets"), "packed/train", short_side=256)
    """
    selection = require_attachment(dataset, "pack_dataset").selection
    pack(selection, out, short_side, quality, shard_size, compression, overwrite, num_parallel_workers)


def pack(
    selection: Selection,
    out: Any,
    short_side: int | None,
    quality: int,
    shard_size: int | str,
    compression: str | None,
    overwrite: bool,
    workers: int | None,
) -> None:
    side = None if short_side is None else checks.whole("short_side", short_side, 1)
    quality = checks.whole("quality", quality, 1, 100)
    size_limit = checks.whole("shard_size", checks.byte_size("shard_size", shard_size), 1, MOST_SHARD_BYTES)
    if compression is not None:
        parse_compression(compression)
    folder = check_destination(out, checks.flag("overwrite", overwrite))
    source = selection.source
    indices, reader = _shuffled(selection)
    first = next(walk(source, indices[:1], lambda _index, sample: sample[IMAGE], "packing", 1))
    encoding = "ndarray" if first.ndim > 1 else "png" if first[:4].tobytes() == b"\x89PNG" and not side else "jpeg"

    def work(_index: int, sample: Sample) -> tuple[bytes, tuple[int, ...], Sample]:
        return *_stored(sample[IMAGE], encoding, side, quality), sample

    with staged(folder) as staging:
        writer = ShardWriter(staging, encoding, source.schema[1:], size_limit, compression)
        shapes: set[tuple[int, ...]] = set()
        classes = np.empty(len(indices), np.int32) if source.label == CLASS_COLUMN else None
        counts = np.zeros(source.stated_classes() or 0, np.int64)
        for row, (data, shape, sample) in enumerate(walk(source, indices, work, "packing", workers, reader=reader)):
            writer.add(data, sample)
            if classes is not None:
                classes[row] = sample[LABEL]
            elif source.label and source.label.kind == "multilabel":
                counts += sample[LABEL].astype(np.int64)
            if len(shapes) < 2:
                shapes.add(shape)
        writer.finish(
            Roster(source.ids(indices), classes),
            class_names=source.class_names and list(source.class_names),
            class_counts=(counts if classes is None else np.bincount(classes, minlength=len(counts))).tolist(),
            image_shape=shapes.pop() if len(shapes) == 1 else None,
        )


def _shuffled(selection: Selection) -> tuple[np.ndarray, Reader | None]:
    if selection.source.reads_anywhere:
        return selection.indices(shuffled_range(len(selection), derive_key("pack"))), Reader(selection.source.read)
    # A full shuffle would fetch or inflate a whole block for every sample.
    plan = selection.replanned(shuffle=True, repeats=1, seed=0).plan
    return selection.indices(plan.samples(0, np.arange(len(selection)))), None


def _stored(image: np.ndarray, encoding: str, short_side: int | None, quality: int) -> tuple[bytes, tuple[int, ...]]:
    """What to store for an image, and its shape once decoded."""
    decode = Decode(channels=1 if image.shape[2:] == (1,) else 3)
    picture = decode.picture(image)
    shortest = min(picture.height, picture.width)
    if short_side and shortest > short_side:
        height, width = (round(side * short_side / shortest) for side in (picture.height, picture.width))
        resize = ResizeCenterCrop((height, width), 1.0, True, "bicubic", True)
        pixels = np.ascontiguousarray(resize.run(decode.accept(picture), Draws(0)))
        if encoding != "ndarray" and decode.channels == 3:
            return simplejpeg.encode_jpeg(pixels, quality, "RGB", "420"), pixels.shape
    else:
        pixels = decode.run(picture, Draws(0))
        if encoding != "ndarray" and image.ndim == 1:
            return image.tobytes(), pixels.shape
    data = encode_pixels(pixels) if encoding == "ndarray" else cv2.imencode(".png", pixels[:, :, ::-1])[1].tobytes()
    return data, pixels.shape

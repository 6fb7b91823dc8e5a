"""Write splits as shuffled shards."""

import contextlib
import io
import itertools
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, NamedTuple

import cv2
import msgpack
import numpy as np
import simplejpeg
from PIL import Image

from .. import kernel
from ..base import checks
from ..base.errors import ConfigError
from ..base.options import Options, option
from ..batching.depth_check import check_source_depth
from ..columns.kind import Annotation, losing_by_shrinking
from ..columns.schema import IMAGE, LABEL, Sample, original_of
from ..files.compression import parse_compression
from ..formats.shards.encodings import encode_pixels
from ..formats.shards.sidecar import Roster
from ..formats.shards.writer import MOST_SHARD_BYTES, ShardWriter
from ..images.depth import ValueRange
from ..images.picture import Picture
from ..ms.attachment import require_attachment
from ..sampling.draws import Draws, derive_key
from ..sampling.permutation import shuffled_range
from ..sampling.selection import Selection
from ..sources.base import Reader, original_size, original_value, resized
from ..transforms.chain import compile_chain
from ..transforms.decode import Decode
from ..transforms.geometry import ResizeCenterCrop
from ..transforms.options import TransformOptions
from .destination import Destination
from .walk import walk

if TYPE_CHECKING:
    from ..ms.datasets import Dataset

_USUAL_SHARD_BYTES = 2**26
_ONE_SHARD_BYTES = 2**22  # a split up to this size stays in one shard, which is shuffled whole
_AIMED_SHARDS = 160  # the shuffle is at its widest from 128, and the split's size is only an estimate
_MEASURED_SAMPLES = 256
_LONGEST_JPEG_SIDE = 65_500
_SMALLEST_MARKED = 2**13  # a smaller file gains little from marks, which take up to 512 bytes


def _shard_size(name: str, value: object) -> int:
    return checks.whole(name, checks.byte_size(name, value), 1, MOST_SHARD_BYTES)


def _compression(name: str, value: str) -> str:
    parse_compression(value)
    return value


@dataclass(frozen=True)
class PackOptions(Options):
    """How images are stored in shards."""

    short_side: int | None = option(None, checks.whole, 1)
    quality: int = option(90, checks.whole, 1, 100)
    shard_size: int | None = option(None, _shard_size)
    compression: str | None = option(None, _compression)
    encoding: str = option("file", checks.choice, ("file", "raw"))
    value_range: ValueRange | None = option(None, TransformOptions.declarations()["value_range"].check)
    exif_transpose: bool = option(True, checks.flag)


class _Stored(NamedTuple):
    """A sample as it goes into a shard."""

    image: bytes
    shape: tuple[int, ...]  # once decoded
    targets: Sample  # with an annotation as its bytes
    classes: np.ndarray  # that the label shows
    marks: bytes
    original_size: tuple[int, ...]  # zeros, unless the image has been shrunk


def pack_dataset(
    dataset: "Dataset",
    out: str | os.PathLike[str],
    *,
    short_side: int | None = None,
    quality: int = 90,
    shard_size: int | str | None = None,
    compression: str | None = None,
    overwrite: bool = False,
    num_parallel_workers: int | None = None,
    encoding: str = "file",
    value_range: ValueRange | None = None,
) -> None:
    """Write the whole dataset, shuffled once, as MDS shards in the folder `out`, such as `packed/train`.

    Every image is decoded, so a bad one is named now. Ids and all targets are kept. Whenever it is stopped, the folder
    opens as all the old shards or all the new ones.

    Args:
        dataset: One of ours, before any `map`.
        out: The split's folder.
        short_side: Larger images are shrunk to this short side, as JPEG files. Other files keep their bytes.
            The original sizes and masks are kept too, for scoring.
        quality: Of those JPEG files.
        shard_size: Bytes, or a size such as `64MiB`. None picks one that shuffles well.
        compression: `gz`, `bz2` or `zstd`, with an optional `:level`.
        overwrite: Replaces shards that are there.
        num_parallel_workers: Threads.
        encoding: `raw` stores decoded pixels, which load faster and take more room.
        value_range: The stored values that mean black and white in images deeper than 8 bits.

    Example:
        >>> pack_dataset(create_dataset(root="pets"), "packed/train", short_side=256)
    """
    options = PackOptions.among(locals())
    overwrite = checks.flag("overwrite", overwrite)
    selection = require_attachment(dataset, "pack_dataset").selection
    destination = Destination(out, is_split=True)
    request = f"{selection.fingerprint} {options}"
    if destination.recover() != request or overwrite:
        with destination.replacing([""], [], overwrite, request) as staged:
            write_splits({"": selection}, staged, options, num_parallel_workers)


def write_splits(
    splits: Mapping[str, Selection], folders: Mapping[str, str], options: PackOptions, workers: int | None
) -> None:
    if not options.exif_transpose and any(one.source.targets.follow_pixels for one in splits.values()):
        raise ConfigError("masks and boxes are fitted to the upright image. Leave exif_transpose on.")
    if options.value_range is None:
        for selection in splits.values():
            check_source_depth(selection.source)
    for name, selection in splits.items():
        _Packer(selection, options, f"packing {name}".strip(), workers).write(folders[name])


class _Packer:
    """Writes one split as shards."""

    def __init__(self, selection: Selection, options: PackOptions, title: str, workers: int | None) -> None:
        self._selection = selection
        self._source = selection.source
        self._options = options
        self._title = title
        self._workers = workers
        self._encoding = "ndarray"
        self._earlier_sizes = self._source.storage.original_sizes()  # where the source is shards that were shrunk
        may_be_shrunk = bool(options.short_side) or self._earlier_sizes is not None
        self._with_originals = losing_by_shrinking(self._source.targets.schema) if may_be_shrunk else []

    def write(self, folder: str) -> None:
        source = self._source
        options = self._options
        indices = self._order()
        if options.encoding != "raw":
            first = next(walk(source, indices[:1], lambda _index, sample: sample[IMAGE], self._title, 1))
            is_png = first[:4].tobytes() == b"\x89PNG" and not options.short_side
            self._encoding = "ndarray" if first.ndim > 1 else "png" if is_png else "jpeg"
        shapes: set[tuple[int, ...]] = set()
        label = source.targets.label
        classes = np.empty(len(indices), np.int32) if label and label.has_one_class else None
        counts = np.zeros(source.targets.stated_classes() or 0, np.int64)
        original_sizes = np.zeros((len(indices), 2), np.int32)
        with self._in_order(indices, folder) as samples:
            if options.shard_size:
                size = options.shard_size
            else:
                size, samples = _fit_shards(samples, len(indices))
            # Pixels load faster than SHA-256 can check them.
            hashes = ["sha256", "xxh3_64"] if options.encoding == "raw" else ["sha256"]
            writer = ShardWriter(
                folder, self._encoding, source.targets.schema, size, options.compression, hashes, self._with_originals
            )
            for row, (image, shape, targets, shown, marks, original) in enumerate(samples):
                writer.add(image, targets, marks)
                original_sizes[row] = original
                if len(shown):
                    counts = np.pad(counts, (0, max(shown.max() + 1 - len(counts), 0)))
                    counts[shown] += 1
                if classes is not None:
                    classes[row] = targets[LABEL]
                if len(shapes) < 2:
                    shapes.add(shape)
        is_shrunk = None if source.storage.lacks_original_sizes else bool(original_sizes.any())
        writer.finish(
            Roster(source.ids(indices), classes, original_sizes if is_shrunk else None, source.origins()[indices]),
            is_shrunk=is_shrunk,
            class_names=source.targets.class_names and list(source.targets.class_names),
            class_counts=counts.tolist(),
            image_shape=shapes.pop() if len(shapes) == 1 else None,
        )

    @property
    def _keeps_blocks(self) -> bool:
        """Shards that must be fetched or inflated are shuffled by blocks, having been mixed when written."""
        return not self._source.storage.reads_anywhere and self._source.storage.was_shuffled

    def _order(self) -> np.ndarray:
        selection = self._selection
        if not self._keeps_blocks:
            return selection.indices(shuffled_range(len(selection), derive_key("pack")))
        plan = selection.unweighted().replanned(shuffle=True, repeats=1, seed=0).plan
        return selection.indices(plan.samples(0, np.arange(len(selection))))

    @contextlib.contextmanager
    def _in_order(self, indices: np.ndarray, folder: str) -> Iterator[Iterator[_Stored]]:
        source = self._source
        turns = np.argsort(indices, kind="stable")
        direct = source.storage.reads_anywhere or self._keeps_blocks
        reader = Reader(source.read) if source.storage.reads_anywhere else None
        read = indices if direct else indices[turns]
        with contextlib.closing(walk(source, read, self._store, self._title, self._workers, reader=reader)) as samples:
            if direct:
                yield samples
                return
            # A full shuffle would read a whole block for every sample, so they wait in a nameless file.
            with tempfile.TemporaryFile(dir=folder) as spool:
                yield _reordered(samples, turns, spool)

    def _store(self, index: int, sample: Sample) -> _Stored:
        image = sample[IMAGE]
        options = self._options
        decode = Decode(1 if image.shape[2:] == (1,) else 3, options.exif_transpose, options.value_range)
        picture = decode.picture(image)
        shrinks = bool(options.short_side and min(picture.height, picture.width) > options.short_side)
        if shrinks:
            pixels = self._shrunk(decode, picture)
        else:
            pixels = decode.run(picture, Draws(0))
        if self._encoding == "ndarray":
            data = encode_pixels(pixels)
        elif image.ndim == 1 and not shrinks:
            data = image.tobytes()
        else:
            data = _as_file(pixels, options.quality if shrinks else None)
        earlier = original = original_size(self._earlier_sizes, index)
        if shrinks and not original:
            original = picture.height, picture.width
        height, width = pixels.shape[:2]
        targets = {}
        shown = np.empty(0, np.int32)
        for column, kind in self._source.targets.schema.items():
            value = sample[column]
            if isinstance(kind, Annotation):
                value = kind.with_decoder(value, replace(decode, channels=3).opened)
                kind.decode_whole(value)
            targets[column] = value = resized(value, kind, (picture.height, picture.width), (height, width))
            if column == LABEL:
                shown = kind.classes_in(value)
            if isinstance(kind, Annotation):
                targets[column] = kind.encode(value)
                if column in self._with_originals:
                    kept = kind.encode(original_value(sample, column, kind, earlier)) if original else b""
                    targets[original_of(column)] = kept
        return _Stored(data, pixels.shape, targets, shown, _marks_of(data), original or (0, 0))

    def _shrunk(self, decode: Decode, picture: Picture) -> np.ndarray:
        sides = (picture.height, picture.width)
        wanted = self._options.short_side or 1
        height, width = (round(side * wanted / min(sides)) for side in sides)
        resize = ResizeCenterCrop((height, width), 1.0, True, "bicubic", True)
        return np.ascontiguousarray(compile_chain([decode, resize]).run(picture, 0))


def _reordered(samples: Iterator[_Stored], turns: np.ndarray, spool: IO[bytes]) -> Iterator[_Stored]:
    """Each sample in its turn."""
    spans = np.empty((len(turns), 2), np.int64)
    for turn, sample in zip(turns, samples, strict=True):
        spans[turn] = spool.tell(), spool.write(msgpack.packb(sample, default=lambda array: array.tolist()))
    for start, size in spans.tolist():
        spool.seek(start)
        image, shape, targets, classes, marks, original = msgpack.unpackb(spool.read(size))
        yield _Stored(image, tuple(shape), targets, np.array(classes, np.int32), marks, original)


def _marks_of(image: bytes) -> bytes:
    if kernel.absence or len(image) < _SMALLEST_MARKED:
        return b""
    return kernel.native.marks(np.frombuffer(image, np.uint8))


def _as_file(pixels: np.ndarray, quality: int | None) -> bytes:
    """JPEG if it has a quality and JPEG can hold it, else PNG."""
    if max(pixels.shape) > _LONGEST_JPEG_SIDE:  # OpenCV's PNG writer has a limit too
        Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0]).save(file := io.BytesIO(), "PNG")
        return file.getvalue()
    if quality and pixels.shape[2] == 3:
        return simplejpeg.encode_jpeg(pixels, quality, "RGB", "420")
    return cv2.imencode(".png", pixels[:, :, ::-1])[1].tobytes()


def _fit_shards(samples: Iterator[_Stored], count: int) -> tuple[int, Iterator[_Stored]]:
    """A shard size that shuffles well, judged by the first samples, and all the samples again."""
    first = []
    size = 0
    for sample in samples:
        first.append(sample)
        size += len(sample.image) + sum(np.asarray(value).nbytes for value in sample.targets.values())
        if len(first) == _MEASURED_SAMPLES or size > _USUAL_SHARD_BYTES:
            break
    total = size * count // len(first)
    if total <= _ONE_SHARD_BYTES:
        fitted = _USUAL_SHARD_BYTES
    else:
        fitted = min(total // _AIMED_SHARDS, _USUAL_SHARD_BYTES)
    return fitted, itertools.chain(first, samples)

"""A Source whose label is a mask, some objects or some captions."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.bars import progress_bar
from ...base.errors import UnreadableImageError
from ..base import Fingerprint, LeftOut, Read, Reader, Source, Storage, digest, spread
from ..labels.classes import ClassMap
from ..schema import IMAGE, LABEL, ORIGINAL_LABEL, AnnotationFacts, Column, MultiHot, Sample, Values
from ..targets import Targets
from .values import classes_in, digest_of

_FINGERPRINTED_SAMPLES = 16


class Annotations(ABC):
    """Reads one kind of annotation."""

    column: Column
    class_map: ClassMap | None = None
    facts = AnnotationFacts()
    left_out: LeftOut | None = None

    @abstractmethod
    def read(self, index: int, image: np.ndarray, stored: Any) -> Any:
        """A sample's label, checked and fitted to its upright image. `stored` is what came with the image, if any."""

    def read_as_stated(self, index: int, image: np.ndarray, stored: Any) -> Any:
        """The label with the file's own numbers, by which a saved state knows the data."""
        return self.read(index, image, stored)

    def read_original(self, stored: Any) -> Any:
        """A label that was kept as it was before `pack` shrank its image."""
        raise NotImplementedError

    def classes_present(self) -> MultiHot | None:
        """For each sample, if that is known without reading them all."""
        return None

    def digest(self) -> str:
        """Of whatever a few samples cannot stand for."""
        return ""


class AnnotatedSource(Source):
    """The samples of another source, with annotations as their labels.

    A sample whose annotation is wrong counts as unreadable, so that `verify` lists it and `on_error` covers it.
    """

    def __init__(self, stored: Source, annotations: Annotations, ids: Sequence[Any] | None = None) -> None:
        self._stored = stored
        self._annotations = annotations
        self._ids = ids
        present = annotations.classes_present()
        self.targets = Targets(
            [annotations.column, *(column for column in stored.targets.columns if column.name != LABEL)],
            {} if present is None else {LABEL: present},
            load=self._load,
            class_map=annotations.class_map,
            side_columns=stored.targets.side_columns,
            needs_download=present is None and any(store.cached for store in stored.storage.stores),
            facts=annotations.facts,
        )

    @property
    def storage(self) -> Storage:
        stored = self._stored.storage
        left_out = LeftOut.of_all(stored.left_out, self._annotations.left_out)
        return replace(stored, array=None, native_reader=Storage.native_reader, left_out=left_out)

    def __len__(self) -> int:
        return len(self._stored)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self._read(self._stored.read, indices)

    def reader(self, order: np.ndarray) -> Reader:
        read, close = self._stored.reader(order)
        return Reader(functools.partial(self._read, read), close)

    def ids(self, indices: np.ndarray) -> list[Any]:
        if self._ids is None:
            return self._stored.ids(indices)
        return [self._ids[index] for index in indices.tolist()]

    def locate(self, index: int) -> str:
        return self._stored.locate(index)

    def fingerprint(self) -> Fingerprint:
        stored = self._stored.fingerprint()
        parts = [stored.data, self.targets.kind, self._annotations.digest()]
        if self.storage.reads_anywhere:  # or else each would cost a block
            indices = spread(len(self), _FINGERPRINTED_SAMPLES)
            annotated = functools.partial(self._annotated, self._annotations.read_as_stated)
            samples = map(annotated, indices, self._stored.read(indices))
            parts += [digest_of(sample[LABEL]) for sample in samples if LABEL in sample]
        return stored._replace(data=digest(ascii(parts).encode()))

    def _read(self, read: Read, indices: Sequence[int]) -> list[Sample]:
        return list(map(functools.partial(self._annotated, self._annotations.read), indices, read(indices)))

    def _annotated(self, read_label: Callable[[int, np.ndarray, Any], Any], index: int, sample: Sample) -> Sample:
        image = sample[IMAGE]
        if isinstance(image, UnreadableImageError):
            return {IMAGE: image}
        if ORIGINAL_LABEL in sample:
            sample = sample | {
                ORIGINAL_LABEL: functools.partial(self._annotations.read_original, sample[ORIGINAL_LABEL])
            }
        try:
            return sample | {LABEL: read_label(index, image, sample.get(LABEL))}
        except UnreadableImageError as error:
            return {IMAGE: error.with_traceback(None)}

    def _load(self, name: str) -> Values:
        if name != LABEL:
            return self._stored.targets.values(name)
        present = list(self._classes_of_each())
        classes = np.concatenate(present)
        width = self.targets.stated_classes() or int(classes.max(initial=0)) + 1
        return MultiHot(np.array(list(map(len, present))), classes, width)

    def _classes_of_each(self) -> Iterator[np.ndarray]:
        """A sample that cannot be read has none."""
        reader = self.reader(np.arange(len(self)))
        with contextlib.closing(reader), progress_bar("reading labels", len(self)) as bar:
            for index in range(len(self)):
                (sample,) = reader.read([index])
                yield classes_in(sample.get(LABEL), self.targets.facts)
                bar.update()


class PairedSource(Source):
    """Images, each with the file at the same index of another source as its stored label."""

    def __init__(self, images: Source, files: Source) -> None:
        self.targets = images.targets
        self._images = images
        self._files = files

    @property
    def storage(self) -> Storage:
        storage = self._images.storage
        return replace(storage, stores=[*storage.stores, *self._files.storage.stores])

    def __len__(self) -> int:
        return len(self._images)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self._read(self._images.read, self._files.read, indices)

    def reader(self, order: np.ndarray) -> Reader:
        images = self._images.reader(order)
        files = self._files.reader(order)

        def close() -> None:
            images.close()
            files.close()

        return Reader(functools.partial(self._read, images.read, files.read), close)

    def ids(self, indices: np.ndarray) -> list[Any]:
        return self._images.ids(indices)

    def locate(self, index: int) -> str:
        return self._images.locate(index)

    def locate_label(self, index: int) -> str:
        return self._files.locate(index)

    def fingerprint(self) -> Fingerprint:
        images = self._images.fingerprint()
        return images._replace(data=digest((images.data + self._files.fingerprint().data).encode()))

    def _read(self, read_images: Read, read_files: Read, indices: Sequence[int]) -> list[Sample]:
        pairs = zip(read_images(indices), read_files(indices), strict=True)
        return [sample | {LABEL: file[IMAGE]} for sample, file in pairs]

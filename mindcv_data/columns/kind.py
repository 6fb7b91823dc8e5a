"""What every kind of column does. Sources, batching and the tools ask this, and never which kind they have."""

import io
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from PIL import Image

from ..base.errors import ConfigError
from ..images.formats import IMAGE_SUFFIXES
from ..images.header import Header
from ..images.stored_values import values_of_pillow
from ..steps.base import IDENTITY, Size, Step, Undecoded
from .digests import digest
from .options import AnnotationOptions
from .reading import ColumnReader, LoadedColumn, Stored

Arrays = dict[str, Any]  # the columns that users see, by name
Choose = Callable[[int], int]  # picks one of so many: at random in training, and else the first
Decoder = Callable[[np.ndarray], Undecoded]  # opens a file's bytes, or pixels, as the row's image is opened
NameOf = Callable[[int], str]  # gives a class's name


class Collating(NamedTuple):
    """What a loader was asked to make of a row's targets."""

    most_in_a_row: Callable[[int], int] = lambda most: most  # objects, from the most that one image has
    relabel: Callable[[np.ndarray], np.ndarray] | None = None  # the user's `target_transform`
    pad_boxes: int | None = None
    box_format: str | None = None
    on_overflow: str | None = None
    mask_format: str | None = None
    mask_stride: int | None = None


class Canvas(Protocol):
    """An image of a preview, on which targets are drawn in the colours of their classes."""

    def shade(self, labels: np.ndarray, ignore_label: int) -> None: ...

    def shade_object(self, covered: np.ndarray, label: int) -> None: ...

    def box(self, corners: Sequence[float], label: int) -> None: ...

    def point(self, x: float, y: float, label: int) -> None: ...

    def show_beside(self, pixels: np.ndarray) -> None:
        """Adds a panel. The pixels are a second picture as a batch has it, or else height x width levels of grey."""


@dataclass(frozen=True)
class Kind:
    """A kind of column. Unless it is an Annotation, every sample's value is an array of one type and shape.

    Its fields are what a loader must know before it has read any sample, and `pack` stores them as JSON.
    """

    dtype: str = "float32"
    shape: tuple[int, ...] = ()

    name: ClassVar[str]  # as `label_type` takes it
    summary: ClassVar[str]  # for messages, where `{classes}` stands for their number
    options: ClassVar[tuple[str, ...]] = ()  # those of AnnotationOptions and Collating that it has a use for
    has_classes: ClassVar[bool] = False
    has_one_class: ClassVar[bool] = False  # in each sample
    has_one_truth: ClassVar[bool] = True  # so two copies of an image must agree
    varies: ClassVar[bool] = False  # in shape, from sample to sample
    follows_pixels: ClassVar[bool] = False
    # Whether a table's cells are its values or name its files, or its objects are spread over several columns.
    stored_as: ClassVar[Literal["cells", "files", "objects"]] = "cells"

    # A sample's own value

    def untouched(self, column: str, value: Any) -> Arrays:
        """The value as `info.target` gives it."""
        return {column: np.array(value, self.dtype)}

    def digest(self, value: Any) -> str:
        return digest(np.array(value, np.float64, ndmin=1))

    # Classes

    @property
    def class_count(self) -> int | None:
        """The number of classes, if the shape tells it."""
        return None

    @property
    def void_labels(self) -> tuple[int, ...]:
        """The numbers that may stand among the labels and are no class."""
        return ()

    def classes_in(self, value: Any) -> np.ndarray:
        return np.empty(0, np.int32)

    def renumbered(self, class_count: int) -> "Kind":
        """This kind, once its classes are numbered in another way."""
        return self

    # Joining datasets

    def shared_with(self, other: Any, number: int) -> "Kind":
        """The kind of a column that joins this one to that of the dataset `number`, which has the same name."""
        if other != self:
            raise ConfigError(
                f"dataset 0 has a column of {self.dtype} and shape {self.shape}, and dataset {number} one of "
                f"{other.dtype} and shape {other.shape}. Give them the same kind of target."
            )
        return self

    def adopted(self, value: Any, own: Any, new_labels: np.ndarray | None) -> Any:
        """A value of the kind `own` as one of this kind. `new_labels` has the label that each of its labels becomes."""
        return value

    # On its way into a batch

    def batch_names(self, column: str, wanted: Collating) -> list[str]:
        """The names of the arrays that a batch has for this column."""
        return [column]

    def start(self, value: Any, choose: Choose) -> Any:
        """A sample's value as a row has it before any step."""
        return np.array(value, self.dtype)

    def arrays(self, column: str, value: Any) -> Arrays:
        """A row's value as a user's function sees it, without any padding."""
        return {column: value}

    def empty(self, rows: int) -> np.ndarray:
        """Room for so many rows' values, of a kind that does not follow the pixels."""
        return np.empty((rows, *self.shape), self.dtype)

    # In a preview

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        """Draws one row of a batch on its image."""

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        """The lines below an image, from its row of the batch's `label`."""
        return []


@dataclass(frozen=True)
class Annotation(Kind):
    """A kind whose values differ in shape, or must be fitted to their images. Only `label_type` asks for one.

    A new one needs `name`, `summary` and `load`. If it says where things lie, it also sets `follows_pixels` and has
    `apply`, for which a value for each pixel can use MovingMask. `encode` and `decode` suit any array. An option of
    its own is a field of AnnotationOptions or of LoaderOptions, which it names in `options`.
    """

    varies = True
    usual_names: ClassVar[tuple[str, ...]] = ()  # of its column, in lower case and without `_`; the surest is first
    suffixes: ClassVar[Collection[str]] = IMAGE_SUFFIXES  # of its files
    encoding: ClassVar[str] = "bytes"  # what MDS calls the bytes of `encode`

    # Reading

    @classmethod
    def reader(cls, stored: Stored, options: AnnotationOptions) -> ColumnReader:
        """Override it in place of `load` to check or to learn something of the whole column first."""
        return LoadedColumn(cls(), stored)

    def with_options(self, options: AnnotationOptions) -> "Annotation":
        """This kind as the data states it, with what the user has added."""
        return self

    def load(self, stored: Any, header: Header) -> Any:
        """A sample's value for its upright image. A ValueError says what is wrong with it.

        A cell comes as a number, a text or a list, also where a table has printed that, and a gap as None.
        A file comes as an array of its bytes, and a user's own array as StoredValues;
        `images.stored_values.stored_values` takes both.
        """
        raise NotImplementedError

    @staticmethod
    def take_pillow(image: Image.Image) -> Any:
        """What `load` is to get for a user's Pillow image."""
        return values_of_pillow(image)

    def start(self, value: Any, choose: Choose) -> Any:
        return value

    def arrays(self, column: str, value: Any) -> Arrays:
        return {column: np.asarray(value, self.dtype)}

    def picture_in(self, value: Any) -> np.ndarray | None:
        """The file or the pixels of a value that is decoded as the image is."""
        return None

    def decode_whole(self, value: Any) -> None:
        """Decodes whatever a loader leaves for later, so that any damage shows."""

    def with_decoder(self, value: Any, decoder: Decoder) -> Any:
        """Such a value, once it is known how the image is decoded."""
        return value

    # Following the pixels

    def size_of(self, value: Any) -> Size | None:
        """The size of a row's image, if its value knows that. It saves a look at the file."""
        return None

    def apply(self, value: Any, matrix: np.ndarray, size: Size) -> Any:
        """The value after a step that takes each point (x, y, 1) by this matrix into an image of this size."""
        raise NotImplementedError

    def follow(self, value: Any, step: Step, size: Size) -> Any:
        """The value after any step, whose result has this size. Override it if the matrix does not say enough."""
        matrix = step.matrix()
        return value if matrix is IDENTITY else self.apply(value, matrix, size)

    def check_image(self, value: Any, image: np.ndarray) -> None:
        """Stops if the value no longer fits the image that a function of the image alone has made."""

    def join(self, tiles: Sequence[Any], corners: Sequence[tuple[int, int]], size: Size) -> Any:
        """The value of a mosaic of this size, whose tiles have their tops and lefts at these places."""
        raise ConfigError(f"a mosaic cannot join targets of the kind {self.name!r}. Pass mosaic_prob=0.")

    def blend(self, first: Any, second: Any) -> Any:
        """The value of two images that are laid over each other."""
        raise ConfigError(f"a blend of two images has no one {self.name}. Pass blend_prob=0.")

    def taken_back(self, column: str, returned: Arrays, before: Any, size: Size) -> Any:
        """Takes a row's value out of what a user's function returned. None if that is no longer of this kind."""
        return returned.pop(column, None)

    def collate(self, column: str, value: Any, wanted: Collating) -> Arrays:
        """A row's arrays after all steps, in shapes that are the same for every row."""
        array = np.asarray(self.arrays(column, value)[column])
        return {column: wanted.relabel(array) if wanted.relabel else array}

    def check_room(self, wanted: Collating) -> None:
        """Stops if some sample of the dataset is known not to fit a batch."""

    # Packing

    def resized(self, value: Any, matrix: np.ndarray, size: Size) -> Any:
        """A sample's value for its whole image at another size. Override it if `apply` drops or clips anything."""
        return self.apply(value, matrix, size)

    def encode(self, value: Any) -> bytes:
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return file.getvalue()

    def decode(self, stored: Any, size: Size | None) -> Any:
        """Undoes `encode`, for an image of this size if that is known. JSON comes parsed, and all else as an array."""
        return np.load(io.BytesIO(stored), allow_pickle=False)


Schema = dict[str, Kind]  # the columns beside the image


def losing_by_shrinking(schema: Schema) -> list[str]:
    """The columns with a value for each pixel, whose originals `pack` keeps beside shrunk images."""
    return [column for column, kind in schema.items() if kind.stored_as == "files"]

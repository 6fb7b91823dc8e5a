"""The loader: a MindSpore dataset of whole batches that knows where its caller is."""

import contextlib
import copy
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any

import mindspore as ms
import mindspore.dataset as ds
import numpy as np

from .. import checks
from ..errors import ConfigError, DataWarning
from ..loader.collation import Batch
from ..loader.cursor import Cursor, LoaderIterator, Row
from ..loader.meter import Stats
from ..loader.options import LoaderOptions
from ..loader.runner import Batches
from ..sampling.info import DatasetInfo
from ..sampling.schedule import Bookmark
from ..sampling.state import dump_state, parse_state
from . import batches_of, private
from .attachment import attachment_of
from .engine import DerivedBatches, Feed, plain_batches
from .foreign import ForeignBatches
from .habits import Lookout
from .resident import ResidentBatches
from .sink import DeviceQueue, SinkFollower


def make_loader(dataset: ds.Dataset, options: LoaderOptions) -> "Loader":
    if not isinstance(dataset, ds.Dataset):
        raise checks.refuse("dataset", dataset, "a MindSpore dataset, such as create_dataset or from_samples returns")
    private.follow_core_binding()
    attachment = attachment_of(dataset)
    if attachment is None or callable(options.batch_size):
        foreign = ForeignBatches(dataset, options)
        cursor = Cursor(max((sampler.epoch for sampler in foreign.samplers), default=0))
        return Loader(foreign, cursor, getattr(dataset, "info", None))
    cursor = Cursor(attachment.sampler.epoch)
    attachment.followers.add(cursor)
    return Loader(batches_of(attachment.selection, options, attachment.decode), cursor, dataset.info)


class Loader(ds.GeneratorDataset):
    """Each finished pass moves to the next epoch, and an abandoned one starts again."""

    def __init__(self, batches: Batches, cursor: Cursor, info: DatasetInfo | None) -> None:
        super().__init__(_unparsed, batches.columns, shuffle=False, python_multiprocessing=False)
        self._batches, self._cursor, self.info = batches, cursor, info
        self._col_names, self._lookout = list(batches.columns), Lookout()
        self._follower: SinkFollower | None = None
        self._init_step = 0
        self._direct = batches  # for our own iterators; the engine always takes the host's

    def __copy__(self) -> "Loader":
        """It starts where this one is, and goes its own way."""
        return Loader(self._batches, copy.copy(self._cursor), self.info)

    def __reduce__(self) -> tuple[Any, ...]:
        return Loader, (self._batches, self._cursor, self.info)

    # Epochs and state

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next one. Naming the current epoch keeps a place that was restored inside it."""
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed to the caller, as plain JSON. It is the same on all ranks."""
        if self._cursor.blind:
            raise ConfigError("under data_sink the loader cannot count steps. Keep the count, and use set_init_step.")
        return dump_state(self._cursor.reached, self._batches.timeline.identity())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the next sample, with any world size, batch size and worker count."""
        self._cursor.move_to(parse_state(state, self._batches.timeline.identity()))

    def set_init_step(self, init_step: int) -> None:
        """Go on after this many steps, counted from the start of epoch 0."""
        self._batches.timeline.identity()  # refuses a dataset whose order we do not know
        self._init_step = checks.whole("init_step", init_step)
        self._cursor.move_to(self._batches.timeline.advance(Bookmark(), self._init_step))

    def get_init_step(self) -> int:
        # The loader has skipped these itself, so the engine must not.
        return (
            0
            if private.locals_of("iterators.__init__", "datasets.send", "dataset_helper.__init__")
            else self._init_step
        )

    def _order_setting(self) -> tuple[object, ...]:
        return self._batches.options.is_training, self._cursor.start, self._cursor.settings

    def _before_pass(self) -> None:
        private.follow_core_binding()
        trainer = private.locals_of("model._train")
        if (
            trainer
            and trainer["initial_epoch"]
            and trainer["train_dataset"] is self
            and not self._cursor.settings
            and self._cursor.start == Bookmark()
        ):
            warnings.warn(
                f"initial_epoch={trainer['initial_epoch']} does not move the data, so epoch 0 is replayed. Call "
                "loader.set_epoch(initial_epoch) first.",
                DataWarning,
                stacklevel=1,
            )

    def stats(self, *, reset: bool = False) -> Stats:
        """Is the job waiting for data? `wait_share` is the share of the time inside passes that it spent waiting.

        The figures are this rank's, since the loader was made or last reset. In sink mode they are those of the
        device's queue, which waits before the device does.
        """
        found = self._cursor.meter.stats()
        if reset:
            self._cursor.meter.reset()
        return found

    def to(self, device: str) -> "Loader":
        """Keep the set on `"Ascend"`, `"GPU"` or `"CPU"`, and crop, flip and normalise there. Returns this loader.

        Batches and state stay the same. Any other random operation is refused.
        """
        self._direct = ResidentBatches(self._batches, device)
        return self

    # Iterators

    def __iter__(self) -> Iterator[Any]:
        self._before_pass()
        return map(_as_tensors, self._cursor.one_pass(self._direct))

    def create_tuple_iterator(
        self,
        columns: Sequence[str] | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> LoaderIterator[Any]:
        """`do_copy` has no effect, since a batch is never overwritten while anything refers to it."""
        names = self._col_names if columns is None else [columns] if isinstance(columns, str) else columns
        places = [self._col_names.index(checks.choice("columns", name, self._col_names)) for name in names]
        convert = _as_arrays if output_numpy else _as_tensors
        return self._iterator(num_epochs, lambda batch: convert([batch[place] for place in places]))

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> LoaderIterator[Any]:
        names, convert = self._col_names, _as_arrays if output_numpy else _as_tensors
        return self._iterator(num_epochs, lambda batch: dict(zip(names, convert(batch), strict=True)))

    def _iterator(self, epochs: int | None, convert: Callable[[Batch], Row]) -> LoaderIterator[Row]:
        epochs = -1 if epochs in (None, -1) else checks.whole("num_epochs", epochs, 1)
        self._before_pass()
        return LoaderIterator(self._direct, self._cursor, epochs, convert)

    # Questions, none of which moves the loader

    def get_dataset_size(self) -> int:
        """The steps of a whole epoch, also when the next pass is only the rest of one."""
        return self._batches.timeline.steps()

    def get_batch_size(self) -> int:
        size = self._batches.options.batch_size
        return -1 if callable(size) else size

    def get_repeat_count(self) -> int:
        return 1

    def num_classes(self) -> int | None:
        mixup = self._batches.mixup
        return mixup.num_classes if mixup else self.info.num_classes if self.info else None

    def get_class_indexing(self) -> dict[str, int]:
        return self.info.class_indexing if self.info else {}

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        return [list(shape) for shape, _ in self._first_batch]

    def output_types(self) -> list[np.dtype]:
        return [dtype for _, dtype in self._first_batch]

    @functools.cached_property
    def _first_batch(self) -> list[tuple[tuple[int, ...], np.dtype]]:
        place = self._cursor.start
        if place.offset and not self._batches.timeline.advance(place, 1).offset:
            place = place.next_epoch()  # the last batch may be short
        with contextlib.closing(self._batches.peek(place)) as stream:
            return [(column.shape, column.dtype) for column in next(stream, ((), None))[0]]

    # Further operations

    def map(self, *args: Any, **kwargs: Any) -> "Loader":
        return self._derived(methodcaller("map", *args, **kwargs))

    def project(self, *args: Any, **kwargs: Any) -> "Loader":
        return self._derived(methodcaller("project", *args, **kwargs))

    def rename(self, *args: Any, **kwargs: Any) -> "Loader":
        return self._derived(methodcaller("rename", *args, **kwargs))

    def _derived(self, operation: methodcaller) -> "Loader":
        return Loader(DerivedBatches(self._batches, operation), self._cursor, self.info)

    def use_sampler(self, new_sampler: object) -> None:
        raise ConfigError("a loader's order is its dataset's. Give the sampler to the dataset, before create_loader.")

    add_sampler = use_sampler

    # The engine: sink mode, and operations such as `repeat`

    def device_que(self, *args: Any, **kwargs: Any) -> Any:
        self._before_pass()
        return DeviceQueue(self, *args, **kwargs)

    def _follow_sink(self, consumer: private.Consumer) -> None:
        if not (self._follower and self._follower.refilling):
            self._follower = SinkFollower(self._batches, self._cursor, consumer)

    def parse(self, children: Any = None) -> Any:
        # The engine calls this on its own copy.
        place, options = self._cursor.start, self._batches.options
        place = place._replace(epoch=place.epoch + self._lookout.epochs_passed)
        epoch = functools.partial(plain_batches, self._batches, meter=self._follower.meter if self._follower else None)
        self.source = _WholeEpochs(epoch, place, self.get_dataset_size()) if place.offset else Feed(epoch, place)
        may_drop_a_batch = options.on_error == "replace" and not (options.is_training or options.pad_eval)
        self.source_len = -1 if may_drop_a_batch else self.get_dataset_size() or -1
        return super().parse(children)


def _unparsed() -> Iterator[Batch]:
    raise AssertionError("Loader.parse replaces this source")


def _as_arrays(batch: Sequence[Any]) -> list[np.ndarray]:
    return [column.asnumpy() if isinstance(column, ms.Tensor) else column for column in batch]


def _as_tensors(batch: Sequence[Any]) -> list[ms.Tensor]:
    return list(map(_as_tensor, batch))


def _as_tensor(column: Any) -> ms.Tensor:
    if isinstance(column, ms.Tensor):
        return column
    shareable = column.dtype.kind in "biuf" and column.ndim
    return ms.Tensor.from_numpy(np.ascontiguousarray(column)) if shareable else ms.Tensor(column)


class _WholeEpochs:
    """The engine wants epochs of one length, so after a resume in mid-epoch its epochs straddle ours."""

    def __init__(self, epoch: Callable[[Bookmark], Iterator[Batch]], place: Bookmark, steps: int) -> None:
        places = itertools.chain([place], map(Bookmark, itertools.count(place.epoch + 1)))
        self._stream, self._steps = itertools.chain.from_iterable(map(epoch, places)), steps

    def __call__(self) -> Iterator[Batch]:
        yield from itertools.islice(self._stream, self._steps)

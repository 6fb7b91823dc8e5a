"""The loader: a MindSpore dataset of whole batches that knows where its caller is."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

import mindspore as ms
import mindspore.dataset as ds
import numpy as np

from ..base import checks
from ..base.errors import ConfigError, listing
from ..base.launcher import Sharding
from ..batching.batches import Batches
from ..batching.collation import Batch
from ..batching.cursor import Cursor, LoaderIterator, Row
from ..batching.meter import Stats
from ..batching.options import LoaderOptions
from ..batching.own_batches import OwnBatches
from ..batching.rank_samples import RankSamples
from ..sampling.info import DatasetInfo
from ..sampling.schedule import Position
from ..sampling.state import dump_state, parse_state
from ..transforms.chain import operations_in
from ..transforms.modes import is_training_list
from . import stack, tree
from .attachment import attachment_of
from .batches import batches_of
from .cores import follow_core_binding
from .engine import DerivedBatches, Feed, plain_batches
from .foreign import ForeignBatches
from .iterator_hook import IteratorHook
from .operations import without_native_randomness
from .randomness import refuse_equal_calls, refuse_equal_copies
from .resident import ResidentBatches
from .samplers import EpochSampler
from .sink import DeviceQueue


def make_loader(dataset: ds.Dataset, options: LoaderOptions) -> "Loader":
    if not isinstance(dataset, ds.Dataset):
        raise checks.refuse("dataset", dataset, "a MindSpore dataset, such as create_dataset or from_samples returns")
    follow_core_binding()
    shardings = tree.shardings(dataset)
    if any((sharding.num_shards or 1) > 1 for sharding in shardings):
        options = replace(options, transform=without_native_randomness(options.transform))
    if ms.get_auto_parallel_context("parallel_mode") == "data_parallel":  # any other mode may yet be changed
        for sharding in shardings:
            sharding.check(options.is_training)
    if not options.is_training and not is_training_list(options.transform):
        _refuse_own_numbering(dataset)
    attachment = attachment_of(dataset)
    samplers = [owner for owner in tree.owners(dataset) if isinstance(owner, EpochSampler)]
    cursor = Cursor()
    if any(sampler.settings or sampler.epoch for sampler in samplers):
        cursor.set_epoch(max(sampler.epoch for sampler in samplers))
    if attachment is None or callable(options.batch_size):
        return Loader(ForeignBatches(dataset, options), cursor, getattr(dataset, "info", None))
    attachment.followers.add(cursor)
    return Loader(batches_of(attachment.selection, options, attachment.decode), cursor, dataset.info)


def _refuse_own_numbering(dataset: ds.Dataset) -> None:
    """An evaluation cannot know how training numbered its classes. The parts of one dataset share a numbering."""
    for leaf in tree.leaves(dataset):
        selection = leaf.info._selection if isinstance(getattr(leaf, "info", None), DatasetInfo) else None
        if selection and selection.source.targets.is_numbered_alone and not selection.is_part:
            raise ConfigError(
                f"this dataset numbered its own classes ({listing(selection.source.targets.class_names or (), 4)}), so "
                "its labels differ from training's if it lacks one. Make it with class_map=train.info.class_names, or "
                "with class_map='sorted' if it has them all. To train on it, pass is_training=True to create_loader."
            )


class Loader(ds.GeneratorDataset):
    """A MindSpore dataset of whole batches. Each finished pass moves it to the next epoch."""

    def __init__(self, batches: Batches, cursor: Cursor, info: DatasetInfo | None) -> None:
        super().__init__(_unparsed, batches.columns, shuffle=False, python_multiprocessing=False)
        self.info: DatasetInfo | None = info
        """What the dataset holds; None for a dataset that does not say."""
        self._batches = batches
        self._direct = batches  # for our own iterators; the engine always takes the host's
        self._cursor = cursor
        self._col_names = list(batches.columns)
        self._iterator_hook = IteratorHook()
        self._init_step = 0

    def __copy__(self) -> "Loader":
        """It starts where this one is, and goes its own way."""
        return Loader(self._batches, copy.copy(self._cursor), self.info)

    def __reduce__(self) -> tuple[Any, ...]:
        return Loader, (self._batches, self._cursor, self.info)

    def __repr__(self) -> str:
        options = self._batches.options
        purpose = "training" if options.is_training else "evaluation"
        size = "varying size" if callable(options.batch_size) else options.batch_size
        facts = [f"{purpose} batches of {size} ({', '.join(self._col_names)})", f"epoch {self._cursor.start.epoch}"]
        if isinstance(self.info, DatasetInfo):
            facts.append(self.info._selection.describe())
        return f"<Loader: {'; '.join(facts)}>"

    # Epochs and state

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next one. Naming the current epoch keeps a place that was restored inside it."""
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed to the caller, as plain JSON. It is the same on all ranks."""
        self._cursor.require_count()
        return dump_state(self._cursor.reached, self._batches.timeline.identity())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the next sample, with any world size, batch size and worker count."""
        self._cursor.move_to(parse_state(state, self._batches.timeline.identity()))
        self._cursor.has_loaded_state = True

    def set_init_step(self, init_step: int) -> None:
        """Go on after this many steps, counted from the start of epoch 0."""
        self._batches.timeline.identity()  # refuses a dataset whose order we do not know
        if (recovery := stack.mindspore_caller()) is not None:
            self._recover_at(self._step_of_recovery(recovery))
            return
        self._init_step = checks.whole("init_step", init_step)
        self._cursor.move_to(self._batches.timeline.advance(Position(), self._init_step))

    def get_init_step(self) -> int:
        """The step that you last gave to `set_init_step`, or 0."""
        # The loader has skipped these itself, so the engine must not.
        if stack.mindspore_caller() is None:
            return self._init_step
        return 0

    def _step_of_recovery(self, call: stack.Locals) -> int:
        """`TrainFaultTolerance` passes only the epoch, or only the step within it, though it knows both."""
        if not call.keys() >= {"org_epoch", "org_step", "dataset_sink_mode", "sink_size", "train_dataset"}:
            raise stack.unsupported("it calls set_init_step without the epoch and the step")
        return int(call["org_epoch"]) * stack.steps_of_an_epoch(call) + int(call["org_step"])

    def _recover_at(self, step: int) -> None:
        self._cursor.move_to(self._batches.timeline.advance(Position(), step))
        self._cursor.steps_of_run = step

    def _order(self) -> tree.Order:
        cursor = self._cursor
        has_moved = cursor.settings or cursor.start != Position()
        setting = (cursor.start, cursor.settings) if has_moved else None
        return tree.Order(self._batches.timeline.varies(), self._batches.options.is_training, setting)

    @property
    def sharding(self) -> Sharding:
        stated = [sharding for sharding in self._batches.timeline.shardings() if sharding.num_shards]
        return max(stated, default=Sharding(1))

    def _before_pass(self) -> None:
        follow_core_binding()
        call = stack.training_call(self)
        for sharding in self._batches.timeline.shardings():
            sharding.check(self._batches.options.is_training or call is not None)
        _check_randomness(self._batches)
        timeline = self._batches.timeline
        if isinstance(timeline, RankSamples) and not self._cursor.has_loaded_state:
            timeline.check_class_spread()
        if call and call["initial_epoch"] and not self._cursor.settings:
            steps = call["initial_epoch"] * stack.steps_of_an_epoch(call)
            self._cursor.begin_at(self._batches.timeline.advance(Position(), steps))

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
        """Batches as lists. `do_copy` has no effect, since a batch is never overwritten while anything refers to it."""
        if columns is None:
            columns = self._col_names
        names = [columns] if isinstance(columns, str) else columns
        places = [self._col_names.index(checks.choice("columns", name, self._col_names)) for name in names]
        convert = _as_arrays if output_numpy else _as_tensors
        return self._iterator(num_epochs, lambda batch: convert([batch[place] for place in places]))

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> LoaderIterator[Any]:
        """Batches as dicts, by column name. `do_copy` has no effect."""
        names = self._col_names
        convert = _as_arrays if output_numpy else _as_tensors
        return self._iterator(num_epochs, lambda batch: dict(zip(names, convert(batch), strict=True)))

    def _iterator(self, epochs: int | None, convert: Callable[[Batch], Row]) -> LoaderIterator[Row]:
        if epochs in (None, -1):
            epochs = -1
        else:
            epochs = checks.whole("num_epochs", epochs, 1)
        self._before_pass()
        cursor = copy.copy(self._cursor) if stack.is_building() else self._cursor
        return LoaderIterator(self._direct, cursor, epochs, convert)

    # Questions, none of which moves the loader

    def get_dataset_size(self) -> int:
        """The steps of a whole epoch, also when the next pass is only the rest of one."""
        return self._batches.timeline.steps()

    def get_batch_size(self) -> int:
        """The rows of a full batch on this rank, or -1 where `batch_size` is a function."""
        size = self._batches.options.batch_size
        return -1 if callable(size) else size

    def get_repeat_count(self) -> int:
        return 1

    def num_classes(self) -> int | None:
        """With mixing, the length of a label's row; otherwise the dataset's number of classes, if known."""
        mixup = self._batches.mixup
        if mixup:
            return mixup.num_classes
        return self.info.num_classes if self.info else None

    def get_class_indexing(self) -> dict[str, int]:
        """From each class's name to its label."""
        return self.info.class_indexing if self.info else {}

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        """Each column's shape in a batch. Asking does not move the loader."""
        return [list(shape) for shape, _ in self._first_batch]

    def output_types(self) -> list[np.dtype]:
        """Each column's type. Asking does not move the loader."""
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
        """MindSpore's `map`, on whole batches. The result shares this loader's epoch and state."""
        return self._derived(methodcaller("map", *args, **kwargs))

    def project(self, *args: Any, **kwargs: Any) -> "Loader":
        """MindSpore's `project`. The result shares this loader's epoch and state."""
        return self._derived(methodcaller("project", *args, **kwargs))

    def rename(self, *args: Any, **kwargs: Any) -> "Loader":
        """MindSpore's `rename`. The result shares this loader's epoch and state."""
        return self._derived(methodcaller("rename", *args, **kwargs))

    def _derived(self, operation: methodcaller) -> "Loader":
        return Loader(DerivedBatches(self._batches, operation), self._cursor, self.info)

    def use_sampler(self, new_sampler: object) -> None:
        raise ConfigError("a loader's order is its dataset's. Give the sampler to the dataset, before create_loader.")

    add_sampler = use_sampler

    # The engine: sink mode, and operations such as `repeat`

    def device_que(
        self, send_epoch_end: bool = True, create_data_info_queue: bool = False, queue_name: str = ""
    ) -> DeviceQueue:
        return DeviceQueue(self, send_epoch_end, create_data_info_queue, queue_name)

    def parse(self, children: Any = None) -> Any:
        # The engine calls this on its own copy.
        place = self._cursor.start_of_next_pass()
        options = self._batches.options
        place = place._replace(epoch=place.epoch + self._iterator_hook.epochs_passed)
        epoch = functools.partial(plain_batches, self._batches, meter=self._cursor.meter)
        self.source: Callable[[], Iterator[Batch]]
        if place.offset:
            self.source = _WholeEpochs(epoch, place, self.get_dataset_size())
        else:
            self.source = Feed(epoch, place)
        may_drop_a_batch = options.on_error == "replace" and not (options.is_training or options.pad_eval)
        self.source_len = -1 if may_drop_a_batch else self.get_dataset_size() or -1
        return super().parse(children)


def _check_randomness(batches: Batches) -> None:
    """The script may set its seed after it has made the loader, so this is asked before each pass."""
    if isinstance(batches, DerivedBatches):
        _check_randomness(batches.inner)
    elif isinstance(batches, OwnBatches):
        refuse_equal_calls(batches.maker.program.ops)
    if batches.timeline.spreads_copies():
        refuse_equal_copies(operations_in(batches.options.transform))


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
    if shareable:
        return ms.from_numpy(np.ascontiguousarray(column))
    return ms.Tensor(column)


class _WholeEpochs:
    """The engine wants epochs of one length, so after a resume in mid-epoch its epochs straddle ours."""

    def __init__(self, epoch: Callable[[Position], Iterator[Batch]], place: Position, steps: int) -> None:
        places = itertools.chain([place], map(Position, itertools.count(place.epoch + 1)))
        self._stream = itertools.chain.from_iterable(map(epoch, places))
        self._steps = steps

    def __call__(self) -> Iterator[Batch]:
        yield from itertools.islice(self._stream, self._steps)

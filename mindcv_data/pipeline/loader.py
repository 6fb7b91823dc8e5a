"""The loader: a MindSpore dataset of whole batches that knows where its caller is."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import mindspore as ms
import mindspore.dataset as ds
import numpy as np

from .. import checks
from ..errors import ConfigError
from ..sampling.schedule import Place
from ..sampling.selection import DatasetInfo
from ..sampling.state import dump_state, parse_state
from .batches import Batch, Batches
from .engine import DerivedBatches, Feed, plain_batches
from .iterator import LoaderIterator, one_pass
from .progress import Progress


class Loader(ds.GeneratorDataset):
    """Each finished pass moves to the next epoch, and an abandoned one starts again."""

    def __init__(self, batches: Batches, progress: Progress, info: DatasetInfo | None) -> None:
        super().__init__(_unparsed, batches.columns, shuffle=False, python_multiprocessing=False)
        self._batches, self._progress, self.info = batches, progress, info
        self._col_names = list(batches.columns)

    # Epochs and state

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next one. Naming the current epoch keeps a place that was restored inside it."""
        self._progress.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed to the caller, as plain JSON. It is the same on all ranks."""
        if self._progress.sunk:
            raise ConfigError("in sink mode the loader cannot see which batches were used. Save with LoaderCheckpoint.")
        return dump_state(self._progress.reached, self._batches.identity())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the next sample, with any world size, batch size and worker count."""
        self._progress.move_to(parse_state(state, self._batches.identity()))

    def set_init_step(self, init_step: int) -> None:
        """Go on after this many steps, counted from the start of epoch 0."""
        self._batches.identity()  # refuses a dataset whose order we do not know
        self._progress.move_to(self._batches.advance(Place(), checks.whole("init_step", init_step)))

    # Iterators

    def __iter__(self) -> Iterator[Any]:
        return map(_as_tensors, one_pass(self._batches, self._progress))

    def create_tuple_iterator(
        self,
        columns: Sequence[str] | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> LoaderIterator:
        """`do_copy` has no effect, since a batch is never overwritten while anything refers to it."""
        names = self._col_names if columns is None else [columns] if isinstance(columns, str) else columns
        places = [self._col_names.index(checks.choice("columns", name, self._col_names)) for name in names]
        convert = list if output_numpy else _as_tensors
        return self._iterator(num_epochs, lambda batch: convert([batch[place] for place in places]))

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> LoaderIterator:
        names, convert = self._col_names, list if output_numpy else _as_tensors
        return self._iterator(num_epochs, lambda batch: dict(zip(names, convert(batch), strict=True)))

    def _iterator(self, epochs: int | None, convert: Callable[[Batch], Any]) -> LoaderIterator:
        epochs = -1 if epochs in (None, -1) else checks.whole("num_epochs", epochs, 1)
        return LoaderIterator(self._batches, self._progress, epochs, convert)

    # Questions, none of which moves the loader

    def get_dataset_size(self) -> int:
        """The steps of a whole epoch, also when the next pass is only the rest of one."""
        return self._batches.steps()

    def get_batch_size(self) -> int:
        size = self._batches.settings.batch_size
        return -1 if callable(size) else size

    def get_repeat_count(self) -> int:
        return 1

    def num_classes(self) -> int | None:
        mixup = self._batches.settings.mixup
        return mixup.num_classes if mixup else self.info.num_classes if self.info else None

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        return [list(shape) for shape, _ in self._first_batch]

    def output_types(self) -> list[np.dtype]:
        return [dtype for _, dtype in self._first_batch]

    @functools.cached_property
    def _first_batch(self) -> list[tuple[tuple[int, ...], np.dtype]]:
        place = self._progress.start
        if place.offset and not self._batches.advance(place, 1).offset:
            place = place.next_epoch()  # the last batch may be short
        with contextlib.closing(self._batches.peek(place)) as stream:
            return [(column.shape, column.dtype) for column in next(stream, ((), None))[0]]

    # Further operations

    def map(self, *args: Any, **kwargs: Any) -> "Loader":
        return self._derived(lambda dataset: dataset.map(*args, **kwargs))

    def project(self, *args: Any, **kwargs: Any) -> "Loader":
        return self._derived(lambda dataset: dataset.project(*args, **kwargs))

    def rename(self, *args: Any, **kwargs: Any) -> "Loader":
        return self._derived(lambda dataset: dataset.rename(*args, **kwargs))

    def _derived(self, operation: Callable[[Any], Any]) -> "Loader":
        return Loader(DerivedBatches(self._batches, operation), self._progress, self.info)

    def device_que(self, *args: Any, **kwargs: Any) -> Any:
        self._progress.sunk = True
        return super().device_que(*args, **kwargs)

    def parse(self, children: Any = None) -> Any:
        # The engine calls this on its own copy, for sink mode and for operations such as `repeat`.
        place, settings = self._progress.start, self._batches.settings
        if place.offset:
            self.source: Callable[[], Iterator[Batch]] = _WholeEpochs(self._batches, place)
        else:
            self.source = Feed(functools.partial(plain_batches, self._batches), place)
        may_drop_a_batch = settings.replace_bad and not (settings.training or settings.pad_eval)
        self.source_len = -1 if may_drop_a_batch else self.get_dataset_size() or -1
        return super().parse(children)


def _unparsed() -> Iterator[Batch]:
    raise AssertionError("Loader.parse replaces this source")


def _as_tensors(batch: Sequence[np.ndarray]) -> list[Any]:
    return [
        ms.Tensor.from_numpy(np.ascontiguousarray(c)) if c.dtype.kind in "biuf" and c.ndim else ms.Tensor(c)
        for c in batch
    ]


class _WholeEpochs:
    """The engine wants epochs of one length, so after a resume in mid-epoch its epochs straddle ours."""

    def __init__(self, batches: Batches, place: Place) -> None:
        places = itertools.chain([place], map(Place, itertools.count(place.epoch + 1)))
        self._stream = itertools.chain.from_iterable(plain_batches(batches, start) for start in places)
        self._steps = batches.steps()

    def __call__(self) -> Iterator[Batch]:
        yield from itertools.islice(self._stream, self._steps)

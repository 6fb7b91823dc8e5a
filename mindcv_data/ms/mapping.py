"""A Program as MindSpore's own `map` and `batch`, for operations that only its engine can run."""

import contextlib
import functools
import itertools
from collections.abc import Iterator

import mindspore.dataset as ds
import numpy as np

from ..errors import ConfigError
from ..loader.collation import INDEX, Batch, Collation
from ..loader.options import LoaderOptions
from ..loader.supply import READ_FAULTS, Failure, Rows, Supply
from ..sampling.schedule import Bookmark
from ..sources.base import read_one
from ..sources.schema import IMAGE, Sample
from ..threads import ordered_map
from ..transforms.decode import Decode
from ..transforms.program import Chain, Op, Program, batch_dtype, is_mindspore_op
from .engine import EngineBatches, Feed, Row

KEY_COLUMN = "mindcv_data_key"  # carries a sample's draws to our operations
_VALID_COLUMN = "mindcv_data_valid"


def _view_columns(program: Program) -> list[str]:
    return [IMAGE, *(f"mindcv_data_view{number}" for number in range(1, len(program.views)))]


def map_and_batch(dataset: ds.Dataset, program: Program, options: LoaderOptions, drop_remainder: bool) -> ds.Dataset:
    def mapped(dataset: ds.Dataset, chain: Chain, column: str, view: int) -> ds.Dataset:
        for ours, group in itertools.groupby(
            chain.steps, lambda step: step.is_ours if step.stream is not None else None
        ):
            steps = list(group)
            how = {"num_parallel_workers": options.workers}
            how["python_multiprocessing"] = options.python_multiprocessing and not ours
            if any(is_mindspore_op(step.op) for step in steps):
                dataset = dataset.map([_own_stream(step.op, view) for step in steps], column, **how)
            else:
                dataset = dataset.map(functools.partial(_run_keyed, Chain(steps)), [column, KEY_COLUMN], **how)
        return dataset

    dataset, columns = mapped(dataset, program.shared, IMAGE, 0), _view_columns(program)
    for column in columns[1:]:
        dataset = dataset.map(ds.transforms.Duplicate(), [IMAGE], [IMAGE, column], num_parallel_workers=1)
    for number, (view, column) in enumerate(zip(program.views, columns, strict=True)):
        dataset = mapped(dataset, view.chain, column, number)
    return dataset.batch(options.batch_size, drop_remainder, num_parallel_workers=1)


def _run_keyed(chain: Chain, image: np.ndarray, key: np.ndarray) -> Batch:
    if isinstance(chain.ops[0], Decode):
        chain.ops[0].watch_depth(image)
    return np.ascontiguousarray(chain.run(image, int(key))), key


def _own_stream(op: Op, view: int) -> Op:
    """Every `map` gets the same seed, so without this the augmented views would be equal."""
    in_cpp = getattr(getattr(op, "implementation", None), "name", "") == "C"
    return ds.transforms.RandomChoice([op] * (10 + view)) if view and in_cpp else op


def collate_row(program: Program, collation: Collation, row: Row, epoch: int) -> Batch | None:
    keys, made = row.pop(KEY_COLUMN), [row.pop(column) for column in _view_columns(program)]
    for column in program.columns:
        parts = [images for view, images in zip(program.views, made, strict=True) if view.column == column]
        images = np.concatenate(parts) if len(parts) > 1 or collation.mixup else parts[0]
        last_ops = [op for view in program.views if view.column == column for op in view.chain.ops[-1:]]
        row[column] = images if any(map(is_mindspore_op, last_ops)) else images.astype(batch_dtype(images), copy=False)
    return collation(row, row.pop(_VALID_COLUMN, np.ones(len(keys), bool)), epoch, int(keys[0]))


class MappedBatches(EngineBatches):
    """One of our datasets. Our threads read it and run the program's first steps, as far as those are ours."""

    def __init__(self, supply: Supply, program: Program, collation: Collation) -> None:
        super().__init__(supply, supply.options, collation.columns, collation.mixup)
        self._supply, self._collation = supply, collation
        self._leading, self._rest = program.split()
        if supply.options.on_error == "replace" and not program.decoder:
            raise ConfigError("on_error='replace' needs a list that starts as those of create_transforms do.")

    def build(self, start: Bookmark) -> tuple[ds.Dataset, Feed]:
        feed = Feed(functools.partial(_samples, self._supply, self._leading), start)
        columns = [column.name for column in self._supply.selection.source.schema]
        columns += [*[INDEX] * self.options.with_index, _VALID_COLUMN, KEY_COLUMN]
        return map_and_batch(feed.dataset(columns), self._rest, self.options, False), feed

    def batch(self, row: Row, epoch: int) -> Batch | None:
        return collate_row(self._rest, self._collation, row, epoch)


def _samples(supply: Supply, leading: Chain, start: Bookmark) -> Iterator[Batch]:
    rows, source, options = Rows(supply, start), supply.selection.source, supply.options
    keys, valid = rows.keys(slice(None)), rows.valid(slice(None))

    def prepare(row: int) -> tuple[Batch, list[Failure]]:
        def run(own: int, sample: Sample) -> Batch:
            image = np.array(leading.run(sample[IMAGE], int(keys[row])))
            targets = (np.array(sample[column.name], column.dtype) for column in source.schema[1:])
            return image, *targets, *[np.array(own, np.int32)] * options.with_index

        failed: list[Failure] = []
        try:
            columns = run(rows.own[row], rows.read(int(rows.indices[row])))
        except READ_FAULTS as error:
            columns, failed = rows.substitute(row, error, lambda own, index: run(own, read_one(source.read, index)))
        return (*columns, np.array(valid[row] and not failed), np.array(keys[row])), failed

    done = ordered_map(prepare, range(len(rows)), options.workers, 16 * options.workers, rows.close)
    with contextlib.closing(done):
        for columns, failed in done:
            rows.report(failed)
            yield columns

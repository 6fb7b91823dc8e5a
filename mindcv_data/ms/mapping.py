"""A Program as MindSpore's own `map` and `batch`, for operations that only its engine can run."""

import contextlib
import functools
import itertools
from collections.abc import Iterator

import mindspore.dataset as ds
import numpy as np

from ..base.errors import ConfigError
from ..base.threads import ordered_map
from ..batching.collation import INDEX, Batch, Collation
from ..batching.failures import Failure, Failures
from ..batching.options import LoaderOptions
from ..batching.rank_samples import RankSamples
from ..batching.rows import Rows
from ..columns.schema import IMAGE
from ..sampling.schedule import Position
from ..sources.base import Read, read_one
from ..steps.running import READ_FAULTS, batch_dtype
from ..transforms.chain import Chain, Op
from ..transforms.decode import Decode
from ..transforms.program import Program
from ..transforms.traits import is_in_cpp, is_mindspore_op, random_mindspore_op
from .engine import EngineBatches, Feed, Row

KEY_COLUMN = "mindcv_data_key"  # carries a sample's draws to our operations
_VALID_COLUMN = "mindcv_data_valid"


def _view_columns(program: Program) -> list[str]:
    return [IMAGE, *(f"mindcv_data_view{number}" for number in range(1, len(program.views)))]


def map_and_batch(dataset: ds.Dataset, program: Program, options: LoaderOptions, drop_remainder: bool) -> ds.Dataset:
    columns = _view_columns(program)
    dataset = _mapped(dataset, program.shared, IMAGE, 0, options)
    for column in columns[1:]:
        dataset = dataset.map(ds.transforms.Duplicate(), [IMAGE], [IMAGE, column], num_parallel_workers=1)
    for number, (view, column) in enumerate(zip(program.views, columns, strict=True)):
        dataset = _mapped(dataset, view.chain, column, number, options)
    return dataset.batch(options.batch_size, drop_remainder, num_parallel_workers=1)


def _mapped(dataset: ds.Dataset, chain: Chain, column: str, view: int, options: LoaderOptions) -> ds.Dataset:
    """A `map` for each run of our operations, of seeded functions, or of anything else."""
    for _, group in itertools.groupby(chain.stages, lambda stage: (stage.stream is None, stage.is_ours)):
        stages = list(group)
        how = {
            "num_parallel_workers": options.workers,
            "python_multiprocessing": options.python_multiprocessing and not stages[0].is_ours,
        }
        if any(is_mindspore_op(stage.op) for stage in stages):
            dataset = dataset.map([_own_stream(stage.op, view) for stage in stages], column, **how)
        else:
            dataset = dataset.map(functools.partial(_run_keyed, Chain(stages)), [column, KEY_COLUMN], **how)
    return dataset


def _run_keyed(chain: Chain, image: np.ndarray, key: np.ndarray) -> Batch:
    if isinstance(chain.ops[0], Decode):
        chain.ops[0].watch_depth(image)
    return np.ascontiguousarray(chain.run(image, int(key))), key


def _own_stream(op: Op, view: int) -> Op:
    """Every `map` gets the same seed, so without this the augmented views would be equal."""
    if view and random_mindspore_op(op) and is_in_cpp(op):
        return ds.transforms.RandomChoice([op] * (10 + view))
    return op


def collate_row(program: Program, collation: Collation, row: Row, epoch: int) -> Batch | None:
    keys = row.pop(KEY_COLUMN)
    made = [row.pop(column) for column in _view_columns(program)]
    for column in program.columns:
        parts = [images for view, images in zip(program.views, made, strict=True) if view.column == column]
        if len(parts) > 1 or collation.mixup:
            images = np.concatenate(parts)
        else:
            images = parts[0]
        last_ops = [op for view in program.views if view.column == column for op in view.chain.ops[-1:]]
        if any(map(is_mindspore_op, last_ops)):
            row[column] = images
        else:
            row[column] = images.astype(batch_dtype(images), copy=False)
    return collation(row, row.pop(_VALID_COLUMN, np.ones(len(keys), bool)), epoch, int(keys[0]))


class MappedBatches(EngineBatches):
    """One of our datasets. Our threads read it and run the program's first steps, as far as those are ours."""

    def __init__(self, rank_samples: RankSamples, program: Program, collation: Collation) -> None:
        super().__init__(rank_samples, rank_samples.options, collation.columns, collation.mixup)
        self._rank_samples = rank_samples
        self._collation = collation
        self._leading, self._rest = program.split()
        if rank_samples.options.on_error == "replace" and not program.decoder:
            raise ConfigError("on_error='replace' needs a list that starts as those of create_transforms do.")

    def build(self, start: Position) -> tuple[ds.Dataset, Feed]:
        feed = Feed(functools.partial(_samples, self._rank_samples, self._leading), start)
        columns = [IMAGE, *self._rank_samples.selection.source.targets.schema]
        columns += [*[INDEX] * self.options.with_index, _VALID_COLUMN, KEY_COLUMN]
        return map_and_batch(feed.dataset(columns), self._rest, self.options, False), feed

    def batch(self, row: Row, epoch: int) -> Batch | None:
        return collate_row(self._rest, self._collation, row, epoch)


def _samples(rank_samples: RankSamples, leading: Chain, start: Position) -> Iterator[Batch]:
    rows = rank_samples.rows(start)
    reader = rank_samples.reader(rows.source_indices)
    failures = Failures(rank_samples)
    source = rank_samples.selection.source
    options = rank_samples.options
    keys = rows.keys()
    valid = rank_samples.valid(rows)

    def columns_of(key: int, read: Read, row: Rows) -> Batch:
        sample = read_one(read, row.source_indices.item())
        columns = [np.array(leading.run(sample[IMAGE], key))]
        columns += [np.array(sample[column], kind.dtype) for column, kind in source.targets.schema.items()]
        if options.with_index:
            columns.append(np.array(row.dataset_indices.item(), np.int32))
        return tuple(columns)

    def prepare(number: int) -> tuple[Batch, list[Failure]]:
        row = rows[number : number + 1]
        key = keys.item(number)
        failed: list[Failure] = []
        try:
            columns = columns_of(key, reader.read, row)
        except READ_FAULTS as error:
            columns, failed = failures.substitute(row, error, functools.partial(columns_of, key, source.read))
        return (*columns, np.array(valid[number] and not failed), np.array(keys[number])), failed

    done = ordered_map(prepare, range(len(rows)), options.workers, 16 * options.workers, reader.close)
    with contextlib.closing(done):
        for columns, failed in done:
            failures.report(failed)
            yield columns

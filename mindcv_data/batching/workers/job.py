"""A loader's BatchMaker, made ready for another process."""

import inspect
import io
import os
import pickle
import sys
from typing import Any, NamedTuple

import cloudpickle
import xxhash

from ...base.checks import show_bytes
from ...base.host import data_cores
from ..making import BatchMaker
from .channel import References
from .messages import Surroundings

_MOST_BYTES = 2**29
# Ours, those that our own objects are built on, and those whose objects are only data.
_PLAIN_PACKAGES = {"mindcv_data", "cloudpickle", "msgspec", "numpy", "pandas", "polars", "pyarrow"}
_PLAIN_PACKAGES |= sys.stdlib_module_names - {"__main__"}
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Or else glibc gives a task's memory back to the system, and the next task pays a page fault for every 4 kB of it.
_KEPT_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
_NO_WORKERS_OF_ITS_OWN = {"MINDCV_DATA_WORKERS": "threads"}  # for a loader inside a user's class


class UsersCode(Exception):
    """The job has a class or a function that is not ours, and nobody has asked to run those in processes."""


class Job(NamedTuple):
    """`data` is the pickle of the BatchMaker, and then of whether it has code of the user's."""

    surroundings: Surroundings
    data: memoryview
    files: list[Any]
    identity: int | None  # equal for jobs that one crew can serve. A user's code has none, as it may keep state


def pack_job(maker: BatchMaker) -> Job:
    """It is packed for each pass, so that whatever the script has changed since arrives."""
    out = _LimitedBytes()
    references = References(set())
    packer = _JobPacker(out, references)
    packer.allows_users_code = maker.options.python_multiprocessing
    packer.has_users_code = not maker.program.all_ours or bool(maker.collation.label_ops)
    packer.dump((maker, _Verdict()))
    environment = _KEPT_HEAP | os.environ | _ONE_THREAD | _NO_WORKERS_OF_ITS_OWN
    surroundings = Surroundings(list(map(str, sys.path)), os.getcwd(), environment, sorted(data_cores()))
    identity = xxhash.xxh3_64_intdigest(out.getbuffer(), xxhash.xxh3_64_intdigest(ascii(surroundings).encode()))
    return Job(surroundings, out.getbuffer(), references.files, None if packer.has_users_code else identity)


class _Verdict:
    """Is pickled as whether all that came before it had code of the user's."""


class _JobPacker(cloudpickle.Pickler):
    """Notices what is neither ours nor plain data, before that is pickled. What cannot be imported goes by value."""

    allows_users_code = False
    has_users_code = False

    def __init__(self, out: io.BytesIO, references: References) -> None:
        super().__init__(out, pickle.HIGHEST_PROTOCOL)
        self._reducers = references.reducers

    def reducer_override(self, value: Any) -> Any:
        if reduce := self._reducers.get(type(value)):
            return reduce(value)
        if isinstance(value, _Verdict):
            return bool, (self.has_users_code,)
        code = value if inspect.isclass(value) or inspect.isroutine(value) else type(value)
        if (getattr(code, "__module__", None) or "builtins").partition(".")[0] not in _PLAIN_PACKAGES:
            if not self.allows_users_code:
                raise UsersCode
            self.has_users_code = True
        return super().reducer_override(value)


class _LimitedBytes(io.BytesIO):
    """Refuses an array that is too large before it is copied."""

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise MemoryError(f"they would need a copy of over {show_bytes(_MOST_BYTES)} that this process holds")
        return super().write(data)

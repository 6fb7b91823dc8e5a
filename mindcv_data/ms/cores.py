"""Puts our workers on the cores that `ms.runtime.set_cpu_affinity` gave to the data."""

import functools
import os
from collections.abc import Iterator

import mindspore as ms
import mindspore.dataset as ds
import numpy as np

from ..base.host import reserve_data_cores


def follow_core_binding() -> None:
    if ms._c_expression.RuntimeConf.get_instance().is_thread_bind_core_configured():
        reserve_data_cores(_engine_cores())


@functools.cache
def _engine_cores() -> set[int]:
    """The binding is set once and cannot be read back, so ask one of the engine's threads where it runs."""

    def cores() -> Iterator[tuple[np.ndarray]]:
        yield (np.array(list(os.sched_getaffinity(0))),)

    probe = ds.GeneratorDataset(cores, ["cores"], shuffle=False).create_tuple_iterator(num_epochs=1, output_numpy=True)
    return {int(core) for (row,) in probe for core in row}

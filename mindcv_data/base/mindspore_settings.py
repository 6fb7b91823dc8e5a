"""What the user's script has told MindSpore: its seed, its ranks and its parallel layout.

This is the one module outside `ms/` that knows MindSpore. It only reads, and never imports it: a script that has not
imported MindSpore has set nothing.
"""

import gc
import sys
from collections.abc import Callable
from typing import Any

_UNSEEDED = 5489


def mindspore_seed() -> int | None:
    dataset = sys.modules.get("mindspore.dataset")
    if dataset is None or dataset.config.get_seed() == _UNSEEDED:
        return None
    return int(dataset.config.get_seed())


def is_initialised() -> bool:
    communication = sys.modules.get("mindspore.communication")
    return communication is not None and bool(communication.GlobalComm.INITED)


def size_and_rank() -> tuple[int, int]:
    """Once it is initialised."""
    communication = sys.modules["mindspore.communication"]
    return communication.get_group_size(), communication.get_rank()


def parallel_settings() -> list[tuple[int, Any]]:
    """The pipeline's stages and the dataset strategy, from MindSpore's context and from each `AutoParallel`."""
    mindspore = sys.modules.get("mindspore")
    if mindspore is None:
        return []
    settings = [(cell._pipeline_stages, cell._dataset_strategy_config) for cell in auto_parallel_cells()]
    setting = mindspore.get_auto_parallel_context
    if setting("parallel_mode") != "data_parallel":
        strategy = setting("dataset_strategy")
        if not strategy and setting("full_batch"):  # MindSpore cuts the inputs by a strategy, if there are both
            strategy = "full_batch"
        settings.append((setting("pipeline_stages"), strategy))
    return settings


def auto_parallel_cells() -> list[Any]:
    """An `AutoParallel` keeps its settings to itself until it compiles, so only the garbage collector can find it."""
    module = sys.modules.get("mindspore.parallel.auto_parallel")
    if module is None:
        return []
    return _instances(module.AutoParallel)


def dataset_repeats_to_the_right() -> bool:
    """Whether neighbouring ranks share a batch. A script says so on an operator of its network, and nowhere else."""
    module = sys.modules.get("mindspore.ops.operations.comm_ops")
    if module is None:
        return False
    return bool(_instances(module._VirtualDataset, lambda found: found.attrs.get("repeat_dim_direct") == "right"))


def _instances(kind: type, is_wanted: Callable[[Any], bool] = lambda found: True) -> list[Any]:
    """The objects of this class that the script still holds."""
    kinds = (kind, *kind.__subclasses__())

    def search() -> list[Any]:
        return [found for found in gc.get_referrers(*kinds) if type(found) in kinds and is_wanted(found)]

    if search():
        gc.collect()  # one that the script has dropped says nothing
        return search()
    return []

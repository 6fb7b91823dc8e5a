"""What the user's script has told MindSpore: its seed, its ranks and its parallel layout.

This is the one module outside `ms/` that knows MindSpore. It only reads, and never imports it: a script that has not
imported MindSpore has set nothing.
"""

import gc
import sys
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
        if setting("full_batch"):
            strategy = "full_batch"
        else:
            strategy = setting("dataset_strategy")
        settings.append((setting("pipeline_stages"), strategy))
    return settings


def auto_parallel_cells() -> list[Any]:
    """An `AutoParallel` keeps its settings to itself until it compiles, so only the garbage collector can find it."""
    module = sys.modules.get("mindspore.parallel.auto_parallel")
    if module is None:
        return []
    kinds = (module.AutoParallel, *module.AutoParallel.__subclasses__())

    def instances() -> list[Any]:
        return [cell for cell in gc.get_referrers(*kinds) if type(cell) in kinds]

    if instances():
        gc.collect()  # one that the script has dropped says nothing
        return instances()
    return []

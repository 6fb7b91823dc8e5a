"""A `Model.train` callback that keeps the weights and the loader's place in one file."""

import json
import os

import mindspore as ms

from .. import checks
from ..errors import ConfigError, DatasetNotFoundError, listing
from ..launcher import is_first_rank
from ..names import local_path
from ..sampling.state import dump_state
from .loader import Loader

_STATE_KEY = "mindcv_data_state"


class LoaderCheckpoint(ms.train.Callback):
    """Saves `path` after each epoch and every `every_steps` steps, from rank 0.

    It is an ordinary MindSpore checkpoint of the network and the optimiser, with the loader's state inside, and it is
    replaced in one rename, so the two cannot disagree. The place comes from the trainer's step count, not from the
    loader, which in sink mode runs ahead.

    Example:
        >>> checkpoint = LoaderCheckpoint(loader, "ckpt/run.ckpt", every_steps=500)
        >>> first = checkpoint.restore(network, optimizer) if os.path.exists(checkpoint.path) else 0
        >>> model.train(90, loader, [checkpoint], initial_epoch=first)
    """

    def __init__(self, loader: Loader, path: str | os.PathLike[str], *, every_steps: int | None = None) -> None:
        super().__init__()
        if not isinstance(loader, Loader):
            raise checks.refuse("loader", loader, "what create_loader returned")
        self._loader, self.path = loader, local_path("path", path)
        if not self.path.endswith(".ckpt"):
            raise checks.refuse("path", self.path, "a file name that ends in .ckpt")
        self._every = None if every_steps is None else checks.whole("every_steps", every_steps, 1)
        self._identity = loader._batches.timeline.identity()
        self._start, self._first_step, self._saved_steps = loader._cursor.start, 0, 0

    def restore(self, *cells: ms.nn.Cell) -> int:
        """Load the file into the loader and into these cells, usually the network and the optimiser.

        Returns the epoch to pass to `Model.train` as `initial_epoch`.
        """
        if not os.path.isfile(self.path):
            raise DatasetNotFoundError(f"there is no checkpoint at {self.path}. Check the path, or start afresh.")
        saved = ms.load_checkpoint(self.path)
        if _STATE_KEY not in saved:
            raise ConfigError(f"{self.path} holds no loader state. Give a file that LoaderCheckpoint wrote.")
        state = json.loads(saved.pop(_STATE_KEY))
        # A table of learning rates is a setting and not a state: the script's own stays, so a run can be made longer.
        wanted = [
            p for cell in cells for p in cell.get_parameters() if not (p.name.startswith("learning_rate") and p.ndim)
        ]
        if unfit := [p.name for p in wanted if p.name not in saved or saved[p.name].shape != p.shape]:
            raise ConfigError(
                f"{self.path} lacks {listing(unfit)}, or has other shapes. Build the same network and optimiser."
            )
        self._loader.load_state_dict(state)
        for parameter in wanted:
            parameter.set_data(saved[parameter.name])
        return int(state["epoch"])

    def on_train_begin(self, run_context: ms.train.RunContext) -> None:
        self._start, self._saved_steps = self._loader._cursor.start, 0
        self._first_step = run_context.original_args().cur_step_num or 0

    def on_train_step_end(self, run_context: ms.train.RunContext) -> None:
        if self._every and self._steps(run_context) // self._every > self._saved_steps // self._every:
            self._save(run_context)

    def on_train_epoch_end(self, run_context: ms.train.RunContext) -> None:
        if self._steps(run_context) > self._saved_steps:
            self._save(run_context)

    def _steps(self, run_context: ms.train.RunContext) -> int:
        return int(run_context.original_args().cur_step_num - self._first_step)

    def _save(self, run_context: ms.train.RunContext) -> None:
        self._saved_steps = self._steps(run_context)
        if not is_first_rank():
            return
        state = dump_state(self._loader._batches.timeline.advance(self._start, self._saved_steps), self._identity)
        partial = f"{self.path.removesuffix('.ckpt')}.partial.ckpt"
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        ms.save_checkpoint(
            run_context.original_args().train_network, partial, append_dict={_STATE_KEY: json.dumps(state)}
        )
        with open(partial, "rb") as file:
            os.fsync(file.fileno())
        os.replace(partial, self.path)

"""A `Model.train` callback that keeps the weights and the loader's place in one file."""

import json
import os

import mindspore as ms

from ..base import checks, durable
from ..base.errors import ConfigError, DatasetNotFoundError, listing
from ..base.launcher import current_world, is_first_rank, parallel_layout
from ..base.mindspore_settings import auto_parallel_cells
from ..base.names import local_path
from ..sampling.state import dump_state
from .loader import Loader

_STATE_KEY = "mindcv_data_state"


class LoaderCheckpoint(ms.train.Callback):
    """Saves `path` after each epoch and every `every_steps` steps, from rank 0.

    It is an ordinary MindSpore checkpoint of the network and the optimiser, with the loader's state inside, and it is
    replaced in one rename, so the two cannot disagree.

    Args:
        loader: The training loader, as `create_loader` returned it.
        path: A local file whose name ends in `.ckpt`.
        every_steps: None saves only after each epoch.

    Example:
        >>> checkpoint = LoaderCheckpoint(loader, "ckpt/run.ckpt", every_steps=500)
        >>> first = checkpoint.restore(network, optimizer) if os.path.exists(checkpoint.path) else 0
        >>> if first < 90:
        ...     model.train(90, loader, [checkpoint], initial_epoch=first)
    """

    def __init__(self, loader: Loader, path: str | os.PathLike[str], *, every_steps: int | None = None) -> None:
        super().__init__()
        if not isinstance(loader, Loader):
            raise checks.refuse("loader", loader, "what create_loader returned")
        self._loader = loader
        self.path = local_path("path", path)
        if not self.path.endswith(".ckpt"):
            raise checks.refuse("path", self.path, "a file name that ends in .ckpt")
        if every_steps is None:
            self._every = None
        else:
            self._every = checks.whole("every_steps", every_steps, 1)
        self._identity = loader._batches.timeline.identity()
        self._start = loader._cursor.start
        self._first_step = 0
        self._saved_steps = 0
        self._sink_size = -1
        self._restored_for = (-1, -1)  # the latter: a sink size, and the cursor's moves then

    def restore(self, *cells: ms.nn.Cell, sink_size: int | None = None) -> int:
        """Load the file into the loader and into these cells, usually the network and the optimiser.

        Returns what to pass to `Model.train` as `initial_epoch`. That counts sinks, so give `sink_size` if it is not
        that of the saved run; -1 stands for whole epochs, with or without sink mode.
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
        if sink_size is None:
            size = state.get("sink_size", -1)
        else:
            size = checks.whole("sink_size", sink_size, -1) or -1
        timeline = self._loader._batches.timeline
        cursor = self._loader._cursor
        self._restored_for = (size, cursor.moves)
        if size in (-1, timeline.steps()):
            return cursor.start.epoch
        cursor.steps_of_run = (cursor.start.epoch + 1) * timeline.steps() - timeline.steps_left(cursor.start)
        return cursor.steps_of_run // size

    def on_train_begin(self, run_context: ms.train.RunContext) -> None:
        trainer = run_context.original_args()
        steps = len(self._loader)
        self._start = self._loader._cursor.start_of_next_pass()
        self._saved_steps = 0
        if getattr(trainer, "dataset_sink_mode", False):
            size = trainer.sink_size
        else:
            size = -1
            # LossMonitor and ModelCheckpoint work out the step within the epoch from this count.
            steps_done = steps - self._loader._batches.timeline.steps_left(self._start)
            trainer.cur_step_num = trainer.cur_step_num or steps_done
        self._first_step = trainer.cur_step_num or 0
        self._sink_size = -1 if size == steps else size
        restored, moves = self._restored_for
        if moves == self._loader._cursor.moves and restored not in (self._sink_size, size if size > 0 else steps):
            raise ConfigError(
                f"restore counted the steps done in sinks of {restored}, and this run has sink_size={self._sink_size} "
                f"(-1 is whole epochs). Call restore(..., sink_size={self._sink_size})."
            )
        self._restored_for = (-1, -1)

    def on_train_epoch_begin(self, run_context: ms.train.RunContext) -> None:
        """Two of MindSpore's callbacks add a count of their own to `cur_step_num`. No step may be in both."""
        trainer = run_context.original_args()
        in_this_epoch = trainer.cur_step_num % trainer.batch_num
        steps_done = (trainer.cur_epoch_num - 1) * trainer.batch_num + in_this_epoch
        uncounted = steps_done - trainer.cur_step_num
        for callback in trainer.list_callback:
            if isinstance(callback, ms.train.TrainFaultTolerance):
                callback.initial_step = uncounted  # after a fault, the run and the loader go back to the sum
            elif in_this_epoch and getattr(callback, "_append_step_num", None) == steps_done:
                callback._append_step_num = uncounted  # ModelCheckpoint saves the sum as `step_num`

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
        trainer = run_context.original_args()
        cursor = self._loader._cursor
        if current_world().size > 1 and _has_split_parameters(trainer.train_network):
            raise ConfigError(
                "LoaderCheckpoint saves from rank 0, and here the ranks hold different parameters. Save those with "
                "MindSpore's ModelCheckpoint, and loader.state_dict() beside them."
            )
        if not is_first_rank():
            return
        followed = getattr(getattr(trainer, "train_dataset", None), "_cursor", None) is cursor
        if followed:
            place = cursor.reached
        else:
            place = self._loader._batches.timeline.advance(self._start, self._saved_steps)
        state = dump_state(place, self._identity) | ({"sink_size": self._sink_size} if self._sink_size > 0 else {})
        partial = f"{self.path.removesuffix('.ckpt')}.partial.ckpt"
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        ms.save_checkpoint(trainer.train_network, partial, append_dict={_STATE_KEY: json.dumps(state)})
        durable.sync(partial)
        durable.rename(partial, self.path)


def _has_split_parameters(network: ms.nn.Cell) -> bool:
    """Whether ranks hold different parts of the network, or may."""
    setting = ms.get_auto_parallel_context
    layout = parallel_layout()
    if layout and layout.stages > 1:
        return True
    if setting("parallel_mode") not in ("semi_auto_parallel", "auto_parallel") and not auto_parallel_cells():
        return False
    layouts = network.parameter_layout_dict.values()  # devices, the axis of each dimension, ..., the optimiser's group
    return not layouts or any(
        layout[5] or any(axis != -1 and (isinstance(axis, list) or layout[0][-1 - axis] > 1) for axis in layout[1])
        for layout in layouts
    )

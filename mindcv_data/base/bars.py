"""Progress bars: on stderr, on rank 0 only, and only on a terminal."""

from tqdm import tqdm

from .errors import printable
from .launcher import is_first_rank


class _Bar(tqdm):
    """A progress bar that starts no thread."""

    monitor_interval = 0  # tqdm's monitor thread would outlive the bar


def progress_bar(title: str, total: int | None, unit: str = "img") -> tqdm:
    hidden = None if is_first_rank() else True  # None: tqdm hides the bar off a terminal
    return _Bar(desc=printable(title), total=total, unit=unit, unit_scale=unit == "B", disable=hidden, leave=False)

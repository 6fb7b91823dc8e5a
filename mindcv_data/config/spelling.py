"""Which of a file's other keys are misspelt data keys."""

import re
import warnings
from collections.abc import Iterable

from ..errors import ConfigError, DataWarning, printable
from .keys import KEYS

# A near miss of one of these is an error. The list never grows: a file that loads must go on loading, so a near miss of
# any other key only warns.
FIRST_KEYS = frozenset(
    """dataset data_dir val_data_dir train_split val_split test_split val_fraction test_fraction stratify
    dataset_download mirrors class_map class_indexing extensions cache_dir cache_limit storage_options image_column
    label_column shuffle eval_shuffle num_samples aug_repeats seed distribute num_shards shard_id image_resize
    auto_augment aug_splits scale ratio hflip vflip color_jitter re_prob re_scale re_ratio re_value re_mode re_count
    re_max_attempts crop_pct crop_mode interpolation antialias mean std in_channels exif_transpose backend dtype
    batch_size drop_remainder num_classes num_parallel_workers python_multiprocessing in_memory pad_eval on_error mixup
    cutmix cutmix_prob switch_prob mixup_mode cutmix_minmax mixup_smoothing mixup_off_epoch""".split()  # noqa: SIM905
)
_PYTHON_NAMES = {
    "root": "data_dir",
    "split": "train_split",
    "download": "dataset_download",
    "num_aug_repeats": "aug_repeats",
    "separate": "aug_splits",
}
_MINDCV_LOOKALIKES = ("data_url", "train_url")  # ModelArts's keys


def check_spelling(names: Iterable[str]) -> None:
    keys = [(key, _bare(key), _letters(_bare(key))) for key in sorted(KEYS, key=lambda key: key not in FIRST_KEYS)]
    for name in (name for name in names if name not in KEYS and name not in _MINDCV_LOOKALIKES):
        bare = _bare(str(name))
        letters = _letters(bare)
        near = [(key, word) for key, word, used in keys if (letters ^ used).bit_count() <= 4]
        misses = (key for edits in (0, 1, 2) for key, word in near if _is_slip(bare, word, edits))
        meant = _PYTHON_NAMES.get(name) or next(misses, None)
        if meant in FIRST_KEYS:
            raise ConfigError(f"{name!r} is no key. Did you mean {meant!r}?")
        if meant:
            warnings.warn(printable(f"{name!r} is no data key. Did you mean {meant!r}?"), DataWarning, stacklevel=1)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _letters(word: str) -> int:
    return sum(1 << ord(letter) % 64 for letter in set(word))


def _is_slip(typed: str, key: str, edits: int) -> bool:
    if edits > (2 if len(typed) > 8 else 1) or not _within(typed, key, edits):
        return False
    # One letter makes another word of a short one: `type`, `speed`, `sgd`, `scaler`.
    inside = len(key) == 5 >= len(typed) and (typed[0], typed[-1]) == (key[0], key[-1])
    return len(key) > 5 or inside or sorted(typed) == sorted(key)


def _within(first: str, second: str, edits: int) -> bool:
    """Whether adding, dropping, changing or swapping so many letters makes one the other."""
    if not edits or abs(len(first) - len(second)) > edits:
        return first == second
    same = next((at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return True
    a, b = first[same:], second[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *([(a[2:], b[2:])] if a[:2] == b[:2][::-1] else [])]
    return any(_within(*rest, edits - 1) for rest in rests)

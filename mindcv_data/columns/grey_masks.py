"""Looks through some masks to see whether 255 is a class, and not the label of ignored pixels."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..base.errors import ConfigError, UnreadableImageError, listing
from ..files.indexes import Parts, kept_index
from ..images.stored_values import stored_values
from .digests import digest, spread
from .moving_mask import USUAL_IGNORE_LABEL
from .options import AnnotationOptions
from .reading import Stored

_PROBED_MASKS = 16
_MOST_PROBED_MASKS = 2000
_ALWAYS_DECODED_MASKS = 32  # enough for most sets, which then need no cache
_FEWEST_CACHED_MASKS = 64
_DARKEST_GREY = 50  # a set that numbers its classes has some below this


def refuse_levels_of_grey(stored: Stored, options: AnnotationOptions) -> None:
    """Masks that were drawn in black and white, taken at their values, would have their foreground ignored."""
    seen = set(itertools.chain.from_iterable(_probed_values(stored, options)))
    has_soft_edges = USUAL_IGNORE_LABEL - 1 in seen
    if USUAL_IGNORE_LABEL in seen and (min(seen) >= _DARKEST_GREY or has_soft_edges):
        raise ConfigError(
            f"the masks of {stored.locate(0)} and others hold {listing([0, *sorted(seen)])}, and 255 would be ignored. "
            "If it is a class, give each value its label, as class_map={0: 0, 255: 1}. If not, pass ignore_label=255."
        )


def _probed_values(stored: Stored, options: AnnotationOptions) -> list[list[int]]:
    """The values in each of a few masks that are not blank. In a medical set, it can take long to find those."""
    indices = list(range(min(stored.samples, _MOST_PROBED_MASKS)))
    if stored.reads_anywhere:
        indices = list(
            dict.fromkeys([*spread(stored.samples, _PROBED_MASKS), *spread(stored.samples, _MOST_PROBED_MASKS)])
        )
    first = indices[:_ALWAYS_DECODED_MASKS]
    rest = indices[_ALWAYS_DECODED_MASKS:]
    found = list(itertools.islice(_values_that_are_not_blank(stored, first), _PROBED_MASKS))
    lacking = _PROBED_MASKS - len(found)

    def search() -> list[list[int]]:
        return list(itertools.islice(_values_that_are_not_blank(stored, rest), lacking))

    if not lacking or len(rest) < _FEWEST_CACHED_MASKS:
        return found + search()
    return found + _cached(stored, options, indices, search)


def _values_that_are_not_blank(stored: Stored, indices: Sequence[int]) -> Iterator[list[int]]:
    """The values other than 0 in one mask after another. Blank files are mostly equal, and are then decoded once."""
    blank_files: set[str] = set()
    for index in indices:
        with contextlib.suppress(UnreadableImageError):  # which is reported when it is used
            mask = stored.peek(index)
            file = digest(mask) if isinstance(mask, np.ndarray) and mask.ndim == 1 else None
            if file in blank_files:
                continue
            values = stored_values(mask).values
            if values.ndim == 3 and values.shape[2] in (2, 4):
                values = values[:, :, :-1]
            if values.any():
                yield np.unique(values[values != 0]).tolist()
            elif file:
                blank_files.add(file)


def _cached(
    stored: Stored, options: AnnotationOptions, indices: Sequence[int], search: Callable[[], list[list[int]]]
) -> list[list[int]]:
    """What `search` finds in these masks. For files on a disk, that is kept until one of them changes."""
    paths = list(map(stored.locate_file, indices)) if stored.locate_file else []
    stamps = list(map(options.local_files().stamp, paths))
    if not paths or not all(stamps):  # they lie in memory, in a container, or on a server
        return search()

    def build() -> Parts:
        return {"values": json.dumps(search()).encode()}

    key = "mask values", paths
    state = digest(ascii(stamps).encode())
    parts = kept_index(options.cache_folder, key, state, build, f"the values of {paths[0]} and other masks")
    return json.loads(parts["values"])

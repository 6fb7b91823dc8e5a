"""Opens masks."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...base.errors import ConfigError, UnreadableImageError, listing
from ...columns.digests import digest, spread
from ...columns.kinds.mask import USUAL_IGNORE_LABEL
from ...columns.mask_reading import (
    _ALWAYS_DECODED_MASKS,
    _DARKEST_GREY,
    _FEWEST_CACHED_MASKS,
    _MOST_PROBED_MASKS,
    _PROBED_MASKS,
    Masks,
    stored_values,
)
from ...columns.schema import LABEL
from ..annotated import AnnotatedSource
from ..base import Source


def masked_source(stored: Source, masks: Masks) -> AnnotatedSource:
    """`stored` has each mask as its label, as `stored_values` takes it."""
    if not masks.is_explained:
        _refuse_levels_of_grey(stored, masks)
    return AnnotatedSource(stored, {LABEL: masks})


def _refuse_levels_of_grey(stored: Source, masks: Masks) -> None:
    """Masks that were drawn in black and white, taken at their values, would have their foreground ignored."""
    seen = set(itertools.chain.from_iterable(_probed_values(stored, masks)))
    has_soft_edges = USUAL_IGNORE_LABEL - 1 in seen
    if USUAL_IGNORE_LABEL in seen and (min(seen) >= _DARKEST_GREY or has_soft_edges):
        raise ConfigError(
            f"the masks of {stored.locate(0)} and others hold {listing([0, *sorted(seen)])}, and 255 would be ignored. "
            "If it is a class, give each value its label, as class_map={0: 0, 255: 1}. If not, pass ignore_label=255."
        )


def _probed_values(stored: Source, masks: Masks) -> list[list[int]]:
    """The values in each of a few masks that are not blank. In a medical set, it can take long to find those."""
    indices = list(range(min(len(stored), _MOST_PROBED_MASKS)))
    if stored.storage.reads_anywhere:
        indices = list(dict.fromkeys([*spread(len(stored), _PROBED_MASKS), *spread(len(stored), _MOST_PROBED_MASKS)]))
    first = indices[:_ALWAYS_DECODED_MASKS]
    rest = indices[_ALWAYS_DECODED_MASKS:]
    found = list(itertools.islice(_values_that_are_not_blank(stored, first), _PROBED_MASKS))
    lacking = _PROBED_MASKS - len(found)

    def search() -> list[list[int]]:
        return list(itertools.islice(_values_that_are_not_blank(stored, rest), lacking))

    if not lacking or len(rest) < _FEWEST_CACHED_MASKS:
        return found + search()
    return found + masks.cached(indices, search)


def _values_that_are_not_blank(stored: Source, indices: Sequence[int]) -> Iterator[list[int]]:
    """The values other than 0 in one mask after another. Blank files are mostly equal, and are then decoded once."""
    blank_files: set[str] = set()
    for index in indices:
        with contextlib.suppress(KeyError, UnreadableImageError):  # which is reported when it is used
            mask = stored.read([index])[0][LABEL]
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

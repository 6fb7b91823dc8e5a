"""Deal whole groups of samples, such as patients, to the parts of a split, keeping each class in proportion.

All of it is in whole numbers, so that every machine comes to the same split.
"""

import numpy as np

from .draws import derive_key, keys_at

_SCALE = 2**24  # a whole class
_MOST_EXCHANGED = 400  # groups that are looked at again once all have a part
_EFFORT = 3000  # there are this many attempts over the number of groups
_MOST_ATTEMPTS = 40
_NOISE_BITS = 8  # spreads that differ by less are equal but for rounding


def deal_groups(groups: np.ndarray, labels: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """The part of each group. Groups and labels are numbered from 0 without gaps."""
    count = groups.max() + 1
    classes = labels.max() + 1
    # The number of samples is balanced as one more class.
    cells, sizes = np.unique(
        np.concatenate([labels, [classes] * len(labels)]) + np.tile(groups, 2) * (classes + 1), return_counts=True
    )
    owners, columns = np.divmod(cells, classes + 1)
    amounts = np.maximum(1, sizes * _SCALE // np.bincount(columns, sizes).astype(np.int64)[columns])
    starts = np.searchsorted(owners, np.arange(count + 1))
    rows = [slice(*bounds) for bounds in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)]
    wanted = np.rint(shares[:, None] / shares.sum() * np.bincount(columns, amounts)).astype(np.int64)
    bulk = np.add.reduceat(amounts * amounts, starts[:-1])
    variety = (classes * np.add.reduceat(sizes * sizes * (columns < classes), starts[:-1])) - sizes[starts[1:] - 1] ** 2
    attempts: list[tuple[int, int, int, int, np.ndarray]] = []

    def record(parts: np.ndarray, excess: np.ndarray) -> None:
        spread = _spread(excess)
        attempts.append(
            (-len(np.unique(parts)), spread[:-1].sum() >> _NOISE_BITS, spread[-1], len(attempts), parts.copy())
        )

    for attempt in range(min(_MOST_ATTEMPTS, 1 + _EFFORT // count)):
        luck = keys_at(derive_key("groups", seed, attempt), np.arange(count))
        # The second attempt takes the most one-sided groups first, and the later ones try their luck.
        if not attempt:
            order = np.lexsort((luck, -bulk))
        else:
            order = np.argsort(-variety if attempt == 1 else luck, kind="stable")
        parts = np.empty(count, np.int64)
        excess = -wanted
        for group in order.tolist():
            touched = columns[rows[group]]
            amount = amounts[rows[group]]
            if attempt != 1:
                costs = excess[:, touched] @ amount
            else:
                costs = _spreads_after(excess, wanted, touched, amount)
            parts[group] = part = np.argmin(costs)
            excess[part, touched] += amount
        record(parts, excess)
        chosen = np.argsort(luck)[:_MOST_EXCHANGED]
        contents = np.zeros((len(chosen), classes + 1), np.int64)
        for content, group in zip(contents, chosen.tolist(), strict=True):
            content[columns[rows[group]]] = amounts[rows[group]]
        for width in (classes + 1, classes):  # with the number of samples, and then for the classes alone
            before = parts[chosen]
            parts[chosen] = _exchange(contents[:, :width], before, excess[:, :width].copy())
            np.add.at(excess, parts[chosen], contents)
            np.subtract.at(excess, before, contents)
            record(parts, excess)
    return min(attempts)[-1]


def _spread(excess: np.ndarray) -> np.ndarray:
    """Of each class over the parts."""
    return np.rint(np.sqrt((excess * excess).sum(axis=-2))).astype(np.int64)


def _spreads_after(excess: np.ndarray, wanted: np.ndarray, touched: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """The class imbalance if this group joined each part. Size breaks ties."""
    assigned = (excess + wanted)[:, touched] + np.eye(len(excess), dtype=np.int64)[:, :, None] * amount
    due = assigned.sum(axis=1, keepdims=True) * wanted[:, touched] // wanted[:, touched].sum(axis=0)
    spreads = _spread(assigned - due)[:, :-1].sum(axis=1)
    return np.where(spreads - spreads.min() < 2**_NOISE_BITS, excess[:, -1], 2 * _SCALE)


def _exchange(contents: np.ndarray, parts: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Move one group or swap two for as long as that lessens the squares of `excess`."""
    count = len(parts)
    # A move is a swap with an empty group, of which each part gets one.
    contents = np.concatenate([contents, np.zeros_like(excess)])
    parts = np.append(parts, np.arange(len(excess)))
    products = contents @ contents.T
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    pulls = contents @ excess.T
    for _ in range(4 * count):
        change = pulls[:, parts] - pulls[np.arange(len(parts)), parts][:, None]
        change = np.where(parts[:, None] == parts, 0, change + change.T + distances)
        one, other = divmod(int(np.argmin(change)), len(parts))
        if change[one, other] >= 0:
            break
        for part, sign in ((parts[one], -1), (parts[other], 1)):
            excess[part] += sign * (contents[one] - contents[other])
            pulls[:, part] += sign * (products[one] - products[other])
        parts[one], parts[other] = parts[other], parts[one]
        parts[count:] = np.arange(len(excess))
    return parts[:count]

"""Puzzles that a model would be tested on after training on them."""

import numpy as np

from ravengen.arrays import Array
from ravengen.auditing.overlap import found_in
from ravengen.auditing.scan import Scan

# Two puzzles of the least varied configuration share a context about once in 10^11 pairs.
_CHANCE_OF_SAME_CONTEXT = 1e-11


def repeats(later: Scan, later_rows: Array, earlier: Scan, earlier_rows: Array) -> Array:
    """Pairs of rows, (2, repeats): a puzzle among `later_rows`, and its like among `earlier_rows`.

    The same context with other candidates counts too, unless chance explains how often it occurs.
    """
    whole = context = np.full(len(later_rows), -1)
    for ours, theirs in zip(later.keys, earlier.keys, strict=True):
        same_context = found_in(ours.context[later_rows], theirs.context[earlier_rows])
        same_whole = found_in(ours.whole[later_rows], theirs.whole[earlier_rows])
        context, whole = np.maximum(context, same_context), np.maximum(whole, same_whole)
    by_chance = _CHANCE_OF_SAME_CONTEXT * len(later_rows) * len(earlier_rows)
    found = (
        np.where(whole >= 0, whole, context)
        if np.count_nonzero(context >= 0) > by_chance
        else whole
    )
    return np.stack([later_rows[found >= 0], earlier_rows[found[found >= 0]]])


def across_splits(scan: Scan) -> Array:
    pairs = [
        repeats(scan, np.flatnonzero(scan.split == split), scan, np.flatnonzero(scan.split < split))
        for split in (1, 2)
    ]
    return np.concatenate(pairs, axis=1)


def tested_after_training(tested: Scan, trained: Scan) -> Array:
    return repeats(
        tested, np.flatnonzero(tested.split == 2), trained, np.flatnonzero(trained.split == 0)
    )

"""Custom limits can bring one context up in two splits. The later puzzle is then redrawn."""

from dataclasses import replace
from functools import partial

import numpy as np

from ravengen.arrays import Array
from ravengen.auditing.overlap import attribute_keys
from ravengen.dataset import BATCH
from ravengen.errors import RavenError
from ravengen.recipe import Recipe
from ravengen.sampling import sample_rows
from ravengen.workers import Workers

MAX_REDRAWN = 5000
_ROUNDS = 24


def with_separate_splits(recipe: Recipe, workers: Workers) -> Recipe:
    """The recipe with the redraws after which no context occurs in two splits."""
    recipe = replace(recipe, redrawn=())
    if not recipe.constraints:
        return recipe
    # Every twin counts, shown or not, so that no redraw depends on which one is the answer.
    whole = replace(recipe, twins=recipe.variant == "sealed")
    rows = np.arange(len(whole))
    config, index = whole.locate(rows)
    split, keys = whole.split_of(index), np.empty(len(rows), np.uint64)
    for _ in range(_ROUNDS):
        batches = np.array_split(rows, len(rows) // BATCH + 1)
        keys[rows] = np.concatenate(list(workers.map(partial(_context_keys, whole), batches)))
        seen = [(split == later) & np.isin(keys, keys[split < later]) for later in (1, 2)]
        firsts = np.unique(np.flatnonzero(seen[0] | seen[1]) // whole.family_size)
        if not len(firsts):
            return replace(recipe, redrawn=whole.redrawn)
        if len(whole.redrawn) + len(firsts) > MAX_REDRAWN:
            break
        firsts *= whole.family_size
        names = zip(
            config[firsts].tolist(), (index[firsts] // whole.family_size).tolist(), strict=True
        )
        whole = replace(whole, redrawn=(*whole.redrawn, *names))
        rows = (firsts[:, None] + np.arange(whole.family_size)).ravel()
    raise RavenError(
        "these rules and ranges allow so few puzzles that some would occur in two splits. "
        "Widen them, ask for fewer puzzles, or make one split with --val 0 --test 0"
    )


def _context_keys(recipe: Recipe, rows: Array) -> Array:
    return attribute_keys(sample_rows(recipe, rows)).context

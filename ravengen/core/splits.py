"""Narrow limits can bring one context up in two splits. The later puzzle is then redrawn."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from ravengen.core.arrays import Array, spans
from ravengen.core.hashing import attribute_keys
from ravengen.core.recipe import Recipe
from ravengen.core.sampling import sample_at
from ravengen.errors import RavenError
from ravengen.runtime.workers import Workers

MAX_REDRAWN = 5000
_ROUNDS = 24
# From this many repeats on, their rate is known to within a factor of two.
_ENOUGH_TO_JUDGE = 100
_TOO_FEW = (
    "these rules and ranges allow so few puzzles that some would occur in two splits. "
    "Widen them, ask for fewer puzzles, or make one split with --val 0 --test 0"
)


def with_separate_splits(recipe: Recipe, workers: Workers) -> Recipe:
    """The recipe with the redraws after which no context occurs in two splits."""
    recipe = replace(recipe, redrawn=())
    if 10 in (recipe.val, recipe.test, 10 - recipe.val - recipe.test):
        return recipe
    redraws: list[tuple[int, int, int]] = []
    for configuration in recipe.configurations:
        is_checked = recipe.generator_version > 1 or recipe.constraints
        if not (is_checked and recipe.family.may_repeat(configuration, recipe.constraints)):
            continue
        # Every twin counts, shown or not, so that no redraw depends on which one is the answer.
        whole = replace(recipe, twins=recipe.has_twins)
        config = recipe.spec.configurations.index(configuration)
        keys = _first_keys(whole, config, workers)
        for round_ in range(_ROUNDS):
            if not (numbers := _repeated(whole, keys)):
                break
            redraws += [(round_, config, number) for number in numbers]
            if len(redraws) > MAX_REDRAWN or round_ == _ROUNDS - 1:
                raise RavenError(_TOO_FEW)
            whole = replace(whole, redrawn=(*whole.redrawn, *((config, n) for n in numbers)))
            index = np.add.outer(np.multiply(numbers, whole.twin_count), range(whole.twin_count))
            keys[index.ravel()] = _context_keys(whole, config, index.ravel())
    return replace(recipe, redrawn=tuple(redraw[1:] for redraw in sorted(redraws)))


def _first_keys(recipe: Recipe, config: int, workers: Workers) -> Array:
    """The context keys of one configuration. A hopeless request is refused early on."""
    keys = np.empty(recipe.num_samples * recipe.twin_count, np.uint64)
    batches, judged = spans(range(len(keys)), recipe.spec.batch_size()), 0
    with closing(workers.map(partial(_context_keys, recipe, config), batches)) as parts:
        for batch, part in zip(batches, parts, strict=True):
            keys[batch.start : batch.stop] = part
            if batch.stop >= 2 * judged:
                judged, repeats = batch.stop, len(_repeated(recipe, keys[: batch.stop]))
                # The share of repeats only grows with the count.
                if repeats >= _ENOUGH_TO_JUDGE and repeats * len(keys) / judged > 2 * MAX_REDRAWN:
                    raise RavenError(_TOO_FEW)
    return keys


def _context_keys(recipe: Recipe, config: int, index: range | Array) -> Array:
    puzzles = sample_at(recipe, np.full(len(index), config), np.array(index))
    return attribute_keys(puzzles, noise=recipe.generator_version == 1).context


def _repeated(recipe: Recipe, keys: Array) -> list[int]:
    """The numbers of the puzzles whose context occurs in an earlier split."""
    split = np.resize(recipe.split_of(np.arange(10 * recipe.twin_count)), len(keys))
    found = np.zeros(len(keys), dtype=bool)
    for later in (1, 2):
        earlier, ours = keys[split < later], keys[split == later]
        earlier.sort()
        found[split == later] = earlier.searchsorted(ours, "right") > earlier.searchsorted(ours)
    numbers: list[int] = np.unique(np.flatnonzero(found) // recipe.twin_count).tolist()
    return numbers

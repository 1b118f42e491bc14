"""From a recipe to puzzles. Each is a pure function of its recipe, configuration and index."""

from collections import Counter

import numpy as np

from ravengen.core.arrays import Array, groups
from ravengen.core.family import Request
from ravengen.core.puzzles import Puzzles
from ravengen.core.recipe import Recipe
from ravengen.core.rng import Rng
from ravengen.core.spec import TEST
from ravengen.errors import RavenError

# Large enough to hide NumPy's overhead per call, small enough to stay in the cache.
_BATCH = 4000
_ATTEMPTS = 32
# When this many puzzles all fail, more attempts would only delay the refusal.
_HOPELESS = 100


def sample_rows(recipe: Recipe, rows: Array) -> Puzzles:
    """The puzzles at these rows of the recipe's dataset."""
    return sample_at(recipe, *recipe.locate(rows))


def sample_at(recipe: Recipe, config: Array, index: Array) -> Puzzles:
    """The puzzles with these configurations (as indices into the spec's) and indices."""
    puzzles = Puzzles.blank(recipe.spec, len(index))
    puzzles.config[:], puzzles.index[:], puzzles.split[:] = config, index, recipe.split_of(index)
    redraws = Counter(recipe.redrawn)
    in_test = (puzzles.split == TEST) & bool(recipe.constraints.holdout)
    for label, all_rows in groups(2 * puzzles.config.astype(np.intp) + in_test):
        number, held_out = label // 2, bool(label % 2)
        configuration = puzzles.configurations[number]
        # Equal parts, as a small remainder would cost nearly as many NumPy calls as a full batch.
        for rows in np.array_split(all_rows, max(round(len(all_rows) / _BATCH), 1)):
            drawn, twin = np.divmod(puzzles.index[rows], recipe.twin_count)
            rng = Rng.named(recipe.rng_name(configuration, held_out), drawn)
            if redraws:
                rng = rng.varied(np.array([redraws[number, k] for k in drawn.tolist()]))
            puzzles.target[rows] = target = _targets(recipe, rng, twin)
            _fill(puzzles, rows, Request(recipe, configuration, held_out, rng, target))
    return puzzles


def _targets(recipe: Recipe, rng: Rng, twin: Array) -> Array:
    """Uniform answers. Twins come in random order, so that no id or file name gives theirs."""
    candidates = recipe.spec.geometry.candidates
    if not recipe.twins:
        return rng.below("target", candidates)
    if recipe.generator_version == 1:
        return twin
    return rng.ranks("twins", np.ones((len(rng), candidates), bool))[np.arange(len(rng)), twin]


def _fill(puzzles: Puzzles, rows: Array, request: Request) -> None:
    """Puzzles whose rules left no room for their candidates are drawn afresh."""
    for _ in range(_ATTEMPTS):
        batch = puzzles[rows]
        found = puzzles.family.sample(request, batch)
        puzzles[rows] = batch
        if not (failed := np.flatnonzero(~found)).size:
            return
        if len(failed) == len(rows) >= _HOPELESS:
            break
        rows, request = rows[failed], request.take(failed)
        request = request._replace(rng=request.rng.fork("afresh"))
    raise RavenError(
        f"{request.configuration.title}: these rules and ranges leave too little room for "
        f"eight different {request.recipe.variant} candidates with one right answer; widen them"
    )

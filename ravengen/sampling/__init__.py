"""From a recipe to puzzles. Each is a pure function of its recipe, configuration and index."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from ravengen.arrays import Array, groups
from ravengen.errors import RavenError
from ravengen.grammar import SPLITS
from ravengen.puzzles import Puzzles
from ravengen.recipe import Recipe
from ravengen.sampling import fair, iraven, published, raven, sealed
from ravengen.sampling.drawn import Drawn, Request
from ravengen.stream import Stream
from ravengen.version import GENERATOR_VERSION

_SAMPLERS: dict[str, Callable[[Request], Drawn]] = {
    "raven": partial(published.draw_puzzles, raven.draw_candidates),
    "fair": partial(published.draw_puzzles, fair.draw_candidates),
    "iraven": partial(published.draw_puzzles, iraven.draw_candidates),
    "sealed": sealed.draw_puzzles,
}

# Large enough to hide NumPy's overhead per call, small enough to stay in the cache.
_BATCH = 2000
_ATTEMPTS = 32
# When this many puzzles all fail, more attempts would only delay the refusal.
_HOPELESS = 100


def sample_rows(recipe: Recipe, rows: Array) -> Puzzles:
    """The puzzles at these rows of the recipe's dataset."""
    return sample_at(recipe, *recipe.locate(rows))


def sample_at(recipe: Recipe, config: Array, index: Array) -> Puzzles:
    """The puzzles with these configurations (as indices into `recipe.catalogue`) and indices."""
    puzzles = Puzzles.blank(recipe.catalogue, len(index))
    puzzles.config[:], puzzles.index[:], puzzles.split[:] = config, index, recipe.split_of(index)
    redraws = Counter(recipe.redrawn)
    for number, all_rows in groups(puzzles.config):
        configuration = recipe.catalogue[number]
        name = f"ravengen {GENERATOR_VERSION}, seed {recipe.seed}, {configuration.name}"
        for start in range(0, len(all_rows), _BATCH):
            rows = all_rows[start : start + _BATCH]
            family, twin = np.divmod(puzzles.index[rows], recipe.family_size)
            stream = Stream.named(name, family)
            if redraws:
                stream = stream.varied(np.array([redraws[number, k] for k in family.tolist()]))
            target = twin if recipe.twins else stream.below("target", 8)
            in_test = puzzles.split[rows] == SPLITS.index("test")
            request = Request(configuration, recipe.constraints, in_test, stream, target)
            _fill(puzzles, rows, recipe.variant, request)
    puzzles.find_rule_params()
    return puzzles


def _fill(puzzles: Puzzles, rows: Array, variant: str, request: Request) -> None:
    """Rules that leave a small custom configuration no room for candidates are drawn afresh."""
    puzzles.target[rows] = request.target
    for _ in range(_ATTEMPTS):
        drawn = _SAMPLERS[variant](request)
        puzzles.changes[rows, :, : len(drawn.plans)] = drawn.changes
        for i, (plan, objects) in enumerate(zip(drawn.plans, drawn.objects, strict=True)):
            puzzles.cells[rows, :, i, : plan.slots] = objects
            puzzles.rules[rows, i] = plan.rules
            puzzles.layout_attr[rows, i] = plan.layout_attr
            puzzles.uniformity[rows, i] = plan.uniformity
        if not (failed := np.flatnonzero(~drawn.found)).size:
            return
        if len(failed) == len(rows) >= _HOPELESS:
            break
        rows = rows[failed]
        request = request._replace(
            in_test=request.in_test[failed],
            stream=request.stream[failed].fork("afresh"),
            target=request.target[failed],
        )
    raise RavenError(
        f"{request.configuration.title}: these rules and ranges leave too little room for "
        f"eight different {variant} candidates with one right answer; widen them"
    )

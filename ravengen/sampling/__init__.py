"""From a recipe to puzzles. Each is a pure function of its recipe, configuration and index."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ravengen.arrays import Array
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


def sample_rows(recipe: Recipe, rows: Array) -> Puzzles:
    """The puzzles at these rows of the recipe's dataset."""
    return sample_at(recipe, *recipe.locate(rows))


def sample_at(recipe: Recipe, config: Array, index: Array) -> Puzzles:
    """The puzzles with these configurations (as indices into `recipe.catalogue`) and indices."""
    puzzles = Puzzles.blank(recipe.catalogue, len(index))
    puzzles.config[:], puzzles.index[:], puzzles.split[:] = config, index, recipe.split_of(index)
    for configuration, all_rows in puzzles.by_configuration():
        name = f"ravengen {GENERATOR_VERSION}, seed {recipe.seed}, {configuration.name}"
        for start in range(0, len(all_rows), _BATCH):
            rows = all_rows[start : start + _BATCH]
            family, twin = np.divmod(puzzles.index[rows], recipe.family_size)
            stream = Stream.named(name, family)
            target = twin if recipe.twins else stream.below("target", 8)
            in_test = puzzles.split[rows] == SPLITS.index("test")
            request = Request(configuration, recipe.constraints, in_test, stream, target)
            drawn = _SAMPLERS[recipe.variant](request)
            if not drawn.found.all():
                raise RavenError(
                    f"{configuration.title}: these rules and ranges leave too little room for "
                    f"eight different {recipe.variant} candidates with one right answer; widen them"
                )
            puzzles.target[rows] = target
            puzzles.changes[rows, :, : len(drawn.plans)] = drawn.changes
            for i, (plan, objects) in enumerate(zip(drawn.plans, drawn.objects, strict=True)):
                puzzles.cells[rows, :, i, : plan.slots] = objects
                puzzles.rules[rows, i] = plan.rules
                puzzles.layout_attr[rows, i] = plan.layout_attr
                puzzles.uniformity[rows, i] = plan.uniformity
    puzzles.find_rule_params()
    return puzzles

"""How likely uncertain percepts are under a feature map, and what the map then expects."""

from functools import cache, cached_property
from math import comb
from typing import NamedTuple

import numpy as np

from baselines.three_stage.feature_maps import NINTH, FeatureMap, Kind, count_fillings
from baselines.three_stage.percepts import Percept
from ravengen.core.arrays import BIT_COUNT, BITS, Array, mask_of

# Each free cell is tried with this many of its likeliest values.
_BEAM = 4
_TINY = 1e-300
# A set is looked up in two halves, so that twelve slots need no table of 4,096 sets.
_HALF = 6


class View:
    """One rule group of some panels, in each kind of value that it can be seen as.

    A panel's levels are misread by one with `off_by_one_probability`, and altogether with
    `outlier_probability`. So a few misread panels weaken a map without ruling it out.
    """

    def __init__(
        self,
        percept: Percept,
        group: str,
        off_by_one_probability: float,
        outlier_probability: float,
    ) -> None:
        self.percept, self.group = percept, group
        self.off_by_one, self.outlier = off_by_one_probability, outlier_probability
        self.kinds: tuple[Kind, Kind] = ("levels", "sets" if group == "layout" else "bags")
        self.filled = percept.position > 0.5
        self._likeliest: dict[Kind, Array] = {}

    @cached_property
    def _levels(self) -> Array:
        return self.percept.levels[self.group]

    @cached_property
    def by_chance(self) -> Array:
        """(puzzles, panels): the likelihood if every slot or object was drawn on its own."""
        if self.group == "layout":
            return np.full(self.filled.shape[:2], 0.5**self.percept.slots)
        return (1 / self._levels.shape[-1]) ** self.filled.sum(axis=2)

    @cached_property
    def _position(self) -> Array:
        return self.percept.position.astype(np.float64).clip(1e-6, 1 - 1e-6)

    @cached_property
    def _half_sets(self) -> list[Array]:
        """For each half of the slots, (puzzles, panels, 2^slots): that just these are filled."""
        tables = []
        for half in np.split(self._position, [_HALF], axis=2):
            members = BITS[: 1 << half.shape[2], : half.shape[2]].T
            tables.append(np.exp(np.log(half) @ members + np.log1p(-half) @ ~members))
        return tables

    @cached_property
    def levels(self) -> Array:
        """(puzzles, panels, levels): that this is the count, or the level of every object."""
        if self.group == "layout":
            counts = self.percept.number + self.outlier / self.percept.slots
            return counts * (np.arange(counts.shape[-1]) > 0)

        # Objects of one shape look alike, so they are misread alike: all of them, or only some.
        puzzle, panel, slot = self.filled.nonzero()
        owner, beliefs = puzzle * self.filled.shape[1] + panel, self.percept.levels
        shape = beliefs["type"][self.filled].argmax(axis=1) if "type" in beliefs else 0 * slot
        order = np.lexsort((shape, owner))
        owner, shape = owner[order], shape[order]
        exact = self._levels[self.filled][order].astype(np.float64)
        firsts = np.flatnonzero(np.diff(owner, prepend=-1) | np.diff(shape, prepend=-1))
        near = _neighbours(exact)
        misread = (*near, *((levels + exact) / 2 for levels in near))
        by_shape = (1 - self.off_by_one) * _products(exact, firsts)
        by_shape += self.off_by_one / len(misread) * sum(_products(m, firsts) for m in misread)
        owners, starts = np.unique(owner[firsts], return_index=True)
        likelihood = np.ones((self.by_chance.size, exact.shape[1]))
        likelihood[owners] = _products(by_shape, starts)
        return likelihood.reshape(*self.by_chance.shape, -1) + self._outliers[..., None]

    @cached_property
    def _outliers(self) -> Array:
        return self.outlier * self.by_chance

    def value_count(self, kind: Kind) -> int:
        return 1 << self.percept.slots if kind == "sets" else self.levels.shape[2]

    def likelihood(self, kind: Kind, panels: Array | int, values: Array) -> Array:
        """That `panels` show these levels or sets. The first axis of `values` is the puzzle."""
        count, width = self.by_chance.shape
        places = width * np.arange(count).reshape(-1, *[1] * (values.ndim - 1)) + panels

        def look_up(table: Array, entries: Array) -> Array:
            return table.take(places * table.shape[2] + entries)

        if kind == "levels":
            return look_up(self.levels, values)
        low, high = self._half_sets
        exact = look_up(low, values & (1 << _HALF) - 1) * look_up(high, values >> _HALF)
        return exact + self._outliers.take(places)

    @cached_property
    def bags(self) -> "Bags":
        expected = self._levels @ np.arange(self._levels.shape[-1])
        order = np.where(self.filled, expected, np.inf).argsort(axis=2, kind="stable")
        order += np.arange(0, order.size, order.shape[2]).reshape(*order.shape[:2], 1)
        filled = self.filled.take(order)
        levels = self._levels.reshape(order.size, -1).take(order, axis=0)
        return Bags(levels * filled[..., None], filled)

    def bag_match(self, bag: "Bags", panels: slice) -> Array:
        """That each of these `panels` holds the same levels as `bag`, which is of one panel."""
        own = self.bags.of(panels)
        neither = ~bag.filled & ~own.filled
        same, near = (
            np.einsum("nsv,npsv->nps", levels[:, 0], own.levels).astype(np.float64) + neither
            for levels in (bag.levels, np.add(*_neighbours(bag.levels)) / 2)
        )
        return (
            same.prod(axis=2)
            + self.off_by_one * ((same + near) / 2).prod(axis=2)
            + self._outliers[:, panels]
        )

    def likeliest(self, kind: Kind) -> Array:
        """(puzzles, panels, a few): each panel's likeliest levels or sets."""
        if kind not in self._likeliest:
            self._likeliest[kind] = self._likeliest_sets() if kind == "sets" else _top(self.levels)
        return self._likeliest[kind]

    def _likeliest_sets(self) -> Array:
        """The likeliest four differ from the very likeliest only in its three least sure slots."""
        sureness = np.abs(np.log(self._position) - np.log1p(-self._position))
        unsure = sureness.argsort(axis=2)[..., : _BEAM - 1]
        flips = BITS[: 1 << unsure.shape[2], : unsure.shape[2]].T
        best = _top(-np.take_along_axis(sureness, unsure, axis=2) @ flips)
        return mask_of(self.filled)[..., None] ^ np.take_along_axis((1 << unsure) @ flips, best, 2)

    def grids(self, kind: Kind) -> Array:
        """The likeliest values, (panels, puzzles), of the puzzles that show this kind."""
        if self.group == "layout":
            sets = mask_of(self.filled).T
            return sets if kind == "sets" else BIT_COUNT[sets]
        levels = self._levels.argmax(axis=3)
        highest = np.where(self.filled, levels, 0).max(axis=2)
        uniform = ((levels == highest[..., None]) | ~self.filled).all(axis=(1, 2))
        return (
            highest[uniform].T
            if kind == "levels"
            else (self.filled * 16**levels).sum(axis=2)[~uniform].T
        )


def _neighbours(levels: Array) -> tuple[Array, Array]:
    up, down = np.zeros_like(levels), np.zeros_like(levels)
    up[..., 1:], down[..., :-1] = levels[..., :-1], levels[..., 1:]
    return up, down


def _top(scores: Array) -> Array:
    beam = min(_BEAM, scores.shape[2])
    return (-scores).argpartition(beam - 1, axis=2)[..., :beam]


def _products(rows: Array, starts: Array) -> Array:
    """The product of each run of `rows`, from one of `starts` to the next."""
    return rows if len(starts) == len(rows) else np.multiply.reduceat(rows, starts)


class Bags(NamedTuple):
    """Each panel's objects sorted by level, and then its empty slots."""

    levels: Array
    """(puzzles, panels, slots, levels)"""
    filled: Array

    def of(self, panels: slice) -> "Bags":
        return Bags(self.levels[:, panels], self.filled[:, panels])


class Distribution(NamedTuple):
    """Over levels or sets. Both arrays are (puzzles, a few), and a value may recur."""

    values: Array
    probabilities: Array

    def mode(self, row: int) -> int:
        return int(np.bincount(self.values[row], self.probabilities[row]).argmax())


class Expectation(NamedTuple):
    likelihood: Array
    """Of each puzzle's context under the map."""
    ninth: Distribution | Bags

    def fit(self, kind: Kind, candidates: View) -> Array:
        """(puzzles, candidates): that each is what was expected."""
        if isinstance(self.ninth, Bags):
            return candidates.bag_match(self.ninth, slice(None))
        values, probabilities = self.ninth
        panels = np.arange(candidates.filled.shape[1])[:, None]
        fits = candidates.likelihood(kind, panels, values[:, None])
        return np.einsum("nv,ncv->nc", probabilities, fits)


def expect(feature_map: FeatureMap, context: View) -> Expectation:
    """Sum over the grids that the map allows, each weighted by the percepts of the context."""
    kind, slots = feature_map.kind, context.percept.slots
    if kind == "bags":
        return _expect_bag(feature_map, context)
    likeliest, values = context.likeliest(kind), context.value_count(kind)
    likelihood = np.full(len(likeliest), 1 / max(count_fillings(feature_map, values, slots), 1))
    for cells, relations in feature_map.alike_parts:
        # Each array is (puzzles, parts, choices of the free cells' values).
        choices = _choices(likeliest.shape[2], cells.shape[1] - len(relations))
        grid = [likeliest[:, cells[:, i, None], choice] for i, choice in enumerate(choices)]
        weight = np.ones(grid[0].shape)
        for relation in relations:
            value = relation.apply([grid[place] for place in relation.sources], slots)
            grid.append(np.minimum(np.maximum(value, 0), values - 1))
            weight *= value == grid[-1]
        stacked, is_ninth = np.stack(grid, axis=1), cells.T == NINTH
        fits = context.likelihood(kind, np.where(is_ninth, 0, cells.T)[..., None], stacked)
        if context.group == "layout" and kind == "levels":
            # A count says nothing of which slots are filled, so its sets share its likelihood.
            fits /= _sets_by_count(slots).take(stacked)
        fits[:, is_ninth] = 1
        weight *= fits.prod(axis=1)
        totals = weight.sum(axis=2)
        likelihood *= totals.prod(axis=1)
        for place, part in zip(*is_ninth.nonzero(), strict=True):
            shares = weight[:, part] / (totals[:, part, None] + _TINY)
            ninth = Distribution(grid[place][:, part], shares)
    return Expectation(likelihood, ninth)


@cache
def _choices(options: int, cells: int) -> Array:
    """(cells, choices): every way to give each cell one of its options."""
    return np.indices([options] * cells).reshape(cells, -1)


@cache
def _sets_by_count(slots: int) -> Array:
    return np.array([comb(slots, count) for count in range(slots + 1)])


def _expect_bag(feature_map: FeatureMap, context: View) -> Expectation:
    likelihoods = context.by_chance.copy()
    *known, last = feature_map.relations
    for relation in known:
        source = context.bags.of(_just(relation.sources[0]))
        likelihoods[:, relation.cell] = context.bag_match(source, _just(relation.cell))[:, 0]
    return Expectation(likelihoods.prod(axis=1), context.bags.of(_just(last.sources[0])))


def _just(panel: int) -> slice:
    return slice(panel, panel + 1)

"""Relations between the cells of a grid of three rows, and the feature maps made of them.

A grid holds one of three kinds of value: "levels" (a type, size, color or count), "sets" of slots
as bit masks, or "bags", the levels of all of a panel's objects without their order.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from ravengen.core.arrays import Array

Kind = Literal["levels", "sets", "bags"]
Operation = Literal["step", "sum", "difference", "shift", "union", "minus"]
NINTH = 8
_STEPS, _OFFSETS = range(-9, 10), range(-3, 4)
_ORDINALS = ("first", "second", "third")


@dataclass(frozen=True)
class Relation:
    """`cell` follows from earlier cells. Cells count from 0, row by row."""

    cell: int
    operation: Operation
    sources: tuple[int, ...]
    constant: int = 0

    def apply(self, sources: list[Array], slots: int | Array) -> Array:
        a, b = sources[0], sources[-1]
        if self.operation == "shift":
            shift = self.constant % slots
            return (a << shift | a >> slots - shift) & (1 << slots) - 1
        if self.operation in ("union", "minus"):
            return a | b if self.operation == "union" else a & ~b
        others = sum(sources[1:])
        return (a - others if self.operation == "difference" else a + others) + self.constant

    def holds(self, grids: Array, slots: int | Array) -> Array:
        """`grids` is (cells, examples)."""
        return self.apply([grids[cell] for cell in self.sources], slots) == grids[self.cell]

    def formula(self, name: Callable[[int], str] = lambda cell: f"x{cell + 1}") -> str:
        joint = {"sum": " + ", "difference": " - ", "union": " or ", "minus": " without "}
        right = joint.get(self.operation, "").join(map(name, self.sources))
        if self.constant and self.operation == "shift":
            right += f" moved by {self.constant:+}"
        elif self.constant:
            right += f" {'-+'[self.constant > 0]} {abs(self.constant)}"
        return f"{name(self.cell)} = {right}"


@cache
def all_relations(kind: Kind) -> tuple[Relation, ...]:
    """The entries of the 9x9 and 9x9x9 tables."""
    operations: dict[Kind, dict[Operation, range]] = {
        "levels": {"step": _STEPS, "sum": _OFFSETS, "difference": _OFFSETS},
        "sets": {"shift": range(-4, 5), "union": range(1), "minus": range(1)},
        "bags": {"step": range(1)},
    }
    relations = [
        Relation(cells[-1], operation, cells[:-1], constant)
        for operation, constants in operations[kind].items()
        for cells in combinations(range(9), 2 if operation in ("step", "shift") else 3)
        for constant in constants
    ]
    return _simplest_first(relations)


def row_relations(columns: int) -> tuple[Relation, ...]:
    """For rows of any width: steps between neighbours, copies from the row above, and totals."""
    relations = []
    for top in range(0, 3 * columns, columns):
        *others, last = row = range(top, top + columns)
        relations += [Relation(cell + 1, "step", (cell,), k) for cell in others for k in _STEPS]
        if top:
            relations += [Relation(cell, "step", (i - columns,)) for cell in row for i in row]
        for constant in _OFFSETS:
            relations.append(Relation(last, "sum", tuple(others), constant))
            relations.append(Relation(last, "difference", tuple(others), constant))
    return _simplest_first(relations)


def _simplest_first(relations: Iterable[Relation]) -> tuple[Relation, ...]:
    return tuple(
        sorted(relations, key=lambda r: (len(r.sources), r.cell - r.sources[0], abs(r.constant)))
    )


class AlikeParts(NamedTuple):
    """Parts of a map that differ only in their cells, such as three rows under one rule."""

    cells: Array
    """(parts, cells), the free ones first."""
    relations: tuple[Relation, ...]
    """Between places in a row of `cells`."""


@dataclass(frozen=True)
class FeatureMap:
    """At most one relation per cell, in cell order. The other cells are free."""

    kind: Kind
    relations: tuple[Relation, ...]
    columns: int = 3

    @cached_property
    def parts(self) -> list[tuple[list[int], list[Relation]]]:
        """Groups of cells that depend only on each other: their free cells and their relations."""
        cells = range(3 * self.columns)
        label = list(cells)
        for relation in self.relations:
            joined = {label[cell] for cell in (relation.cell, *relation.sources)}
            label = [min(joined) if name in joined else name for name in label]
        derived = {relation.cell for relation in self.relations}
        return [
            (
                [cell for cell in cells if label[cell] == name and cell not in derived],
                [relation for relation in self.relations if label[relation.cell] == name],
            )
            for name in sorted(set(label))
        ]

    @cached_property
    def alike_parts(self) -> list[AlikeParts]:
        alike: dict[tuple[Relation, ...], list[list[int]]] = {}
        for free, relations in self.parts:
            cells = [*free, *(relation.cell for relation in relations)]
            between_places = tuple(
                replace(r, cell=cells.index(r.cell), sources=tuple(map(cells.index, r.sources)))
                for r in relations
            )
            alike.setdefault(between_places, []).append(cells)
        return [AlikeParts(np.array(cells), relations) for relations, cells in alike.items()]

    @cached_property
    def _row(self) -> list[Relation] | None:
        """The relations of the first row, if the other two repeat them."""
        rows = [
            [
                Relation(r.cell - top, r.operation, tuple(s - top for s in r.sources), r.constant)
                for r in self.relations
                if top <= r.cell < top + self.columns
            ]
            for top in range(0, 3 * self.columns, self.columns)
        ]
        return rows[0] if rows[0] == rows[1] == rows[2] else None

    @cached_property
    def pattern(self) -> str:
        """A name for its shape, for people to read. Solving never uses it."""
        copies = all(len(r.sources) == 1 and not r.constant for r in self.relations)
        if self._row is None:
            if not copies or len(self.parts) != self.columns:
                return "other"
            return "distribute three" if self.columns == 3 else "distribute"
        if any(len(relation.sources) > 1 for relation in self._row):
            return "arithmetic"
        return "constant" if copies else "progression"

    def in_words(self) -> str:
        """What it says of one row."""
        if self.pattern == "constant":
            return "stays the same"
        if self.pattern.startswith("distribute"):
            count = "three" if self.columns == 3 else self.columns
            return f"takes the same {count} values as the other rows, in another order"
        if self._row is None:
            return "follows " + ", ".join(relation.formula() for relation in self.relations)
        if self.pattern == "progression" and len({r.constant for r in self._row}) == 1:
            step = self._row[0].constant
            return f"{'moves' if self.kind == 'sets' else 'changes'} by {step:+} at each step"
        name = _ORDINALS.__getitem__ if self.columns == 3 else lambda cell: f"column {cell + 1}"
        return "follows " + ", ".join(relation.formula(name) for relation in self._row)


@cache
def count_fillings(feature_map: FeatureMap, values: int, slots: int) -> float:
    """How many grids of values under `values` the map allows."""
    if feature_map.kind == "sets":
        return float(values) ** sum(len(free) for free, _ in feature_map.parts)
    total = 1.0
    for free, relations in feature_map.parts:
        cells = dict(zip(free, np.indices([values] * len(free)), strict=True))
        for relation in relations:
            cells[relation.cell] = relation.apply([cells[cell] for cell in relation.sources], slots)
        total *= np.count_nonzero(np.all([(v >= 0) & (v < values) for v in cells.values()], axis=0))
    return total

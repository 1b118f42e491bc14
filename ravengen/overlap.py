"""Hashes that recognise a puzzle wherever it turns up, and however its candidates are ordered."""

from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ravengen.arrays import Array
from ravengen.grammar import ANGLES
from ravengen.puzzles import Puzzles
from ravengen.stream import mix

# By type, after how many steps of 45 degrees a shape looks the same again.
TURNS_TO_REPEAT = np.array([len(ANGLES), 8, 2, 8, 4, 1], dtype=np.int8)
UNKNOWN = 0
# Two puzzles of the least varied configuration share a context about once in 10^11 pairs.
_CHANCE_OF_SAME_CONTEXT = 1e-11


class Keys(NamedTuple):
    """One hash per puzzle, or `UNKNOWN`."""

    context: Array
    candidates: Array

    @classmethod
    def of_panels(cls, panels: Array) -> "Keys":
        """From a hash of each panel: (puzzles, 16)."""
        in_order = mix(panels[:, :8] + np.arange(8, dtype=np.uint64))
        return cls(in_order.sum(axis=1), mix(panels[:, 8:].copy()).sum(axis=1))

    @property
    def whole(self) -> Array:
        return mix(self.context.copy()) + self.candidates


def key_table(puzzles: Puzzles, hashes: Array) -> Array:
    """(puzzles, 4): the two keys by pixels, from each panel's hash, then the two by attributes."""
    return np.stack([*Keys.of_panels(hashes), *attribute_keys(puzzles)], axis=1)


def attribute_keys(puzzles: Puzzles) -> Keys:
    """Keys that hold across renderers and sizes. Angles that look alike count as one."""
    panels = np.zeros((len(puzzles), 16), dtype=np.uint64)
    for configuration, rows in puzzles.by_configuration():
        parts = enumerate(configuration.components)
        objects = np.concatenate(
            [puzzles.cells[rows, :, i, : len(c.slots)] for i, c in parts], axis=2
        )
        objects[..., 3] &= TURNS_TO_REPEAT[objects[..., 0]] - 1
        words = objects.view("<u4")[..., 0].astype(np.uint64)
        salt = np.uint64(xxh3_64_intdigest(configuration.name.encode()))
        panels[rows] = mix(words + mix(np.arange(words.shape[2], dtype=np.uint64) + salt)).sum(
            axis=2
        )
    return Keys(*(key * puzzles.has_attributes for key in Keys.of_panels(panels)))


def panel_hashes(image: Array) -> list[int]:
    return [xxh3_64_intdigest(panel) for panel in image]


def _found_in(keys: Array, others: Array) -> Array:
    """For each key the position of an equal one among `others`, or -1."""
    if not len(others):
        return np.full(len(keys), -1)
    order = others.argsort(kind="stable")
    nearest = order[others.searchsorted(keys, sorter=order).clip(max=len(others) - 1)]
    return np.where((others[nearest] == keys) & (keys != UNKNOWN), nearest, -1)


def repeats(later: Array, earlier: Array) -> Array:
    """From two key tables: for each of the `later` puzzles its row among the `earlier`, or -1.

    The same context with other candidates counts too, unless chance explains how often it occurs.
    """
    whole = context = np.full(len(later), -1)
    for columns in (slice(0, 2), slice(2, 4)):
        ours, theirs = Keys(*later.T[columns]), Keys(*earlier.T[columns])
        context = np.maximum(context, _found_in(ours.context, theirs.context))
        whole = np.maximum(whole, _found_in(ours.whole, theirs.whole))
    if np.count_nonzero(context >= 0) > _CHANCE_OF_SAME_CONTEXT * len(later) * len(earlier):
        return np.where(whole >= 0, whole, context)
    return whole

"""Panels, pasted from sprites."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ravengen.arrays import Array
from ravengen.grammar import PANEL_SIZE, Configuration, Slot
from ravengen.puzzles import Puzzles
from ravengen.rendering.geometry import centre
from ravengen.rendering.sprites import sprite_ids, sprites_for

# Pasting this many bytes of panels at a time keeps them in the cache.
BLOCK_BYTES = 4 * 2**20

Window = tuple[slice, slice]


class _Place(NamedTuple):
    component: int
    slot: int
    side: float
    panel: Window
    tile: Window
    covers_others: bool


def windows(slot: Slot, reach: int, size: int) -> tuple[Window, Window]:
    """Where a tile around the slot's centre meets the panel: in the panel, and in the tile."""
    middle = centre(slot, size)
    rows, columns = (slice(max(at - reach, 0), min(at + reach + 1, size)) for at in middle)
    top, left = (at - reach for at in middle)
    in_tile = (
        slice(rows.start - top, rows.stop - top),
        slice(columns.start - left, columns.stop - left),
    )
    return (rows, columns), in_tile


@cache
def _places(configuration: Configuration, size: int) -> list[_Place]:
    taken = np.zeros((size, size), dtype=bool)
    places = []
    for i, component in enumerate(configuration.components):
        for j, slot in enumerate(component.slots):
            panel, tile = windows(slot, sprites_for(slot.side, size).reach, size)
            places.append(_Place(i, j, slot.side, panel, tile, bool(taken[panel].any())))
            taken[panel] = True
    return places


def draw_panels(cells: Array, configuration: Configuration, size: int = PANEL_SIZE) -> Array:
    """Panels of one configuration: (..., components, slots, 4) to (..., size, size) uint8."""
    panels = np.empty((*cells.shape[:-3], size, size), dtype=np.uint8)
    _paste(panels.reshape(-1, size, size), cells.reshape(-1, *cells.shape[-3:]), configuration)
    return panels


def draw(puzzles: Puzzles, size: int = PANEL_SIZE) -> Array:
    """The context and candidates of each puzzle: (puzzles, 16, size, size) uint8."""
    parts = list(puzzles.by_configuration())
    if len(parts) == 1:
        return draw_panels(puzzles.cells, parts[0][0], size)
    images = np.empty((len(puzzles), 16, size, size), dtype=np.uint8)
    step = max(BLOCK_BYTES // (16 * size**2), 1)
    for configuration, rows in parts:
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            images[block] = draw_panels(puzzles.cells[block], configuration, size)
    return images


def _paste(panels: Array, cells: Array, configuration: Configuration) -> None:
    size = panels.shape[-1]
    all_ids = sprite_ids(cells)
    step = BLOCK_BYTES // size**2
    for start in range(0, len(panels), step):
        block, ids = panels[start : start + step], all_ids[start : start + step]
        block.fill(255)
        for place in _places(configuration, size):
            here = ids[:, place.component, place.slot]
            filled = np.flatnonzero(here >= 0)
            if not filled.size:
                continue
            tiles = sprites_for(place.side, size)[here[filled]][:, *place.tile]
            where = (slice(None) if len(filled) == len(block) else filled, *place.panel)
            if place.covers_others:
                # White is see-through; every other pixel replaces what lies under it.
                tiles = np.minimum(tiles, -(tiles != 255).view(np.uint8) | block[where].copy())
            block[where] = tiles
        line = slice(size // 2, size // 2 + max(size // PANEL_SIZE, 1))
        if configuration.divider == "vertical":
            block[:, :, line] = 0
        elif configuration.divider == "horizontal":
            block[:, line] = 0

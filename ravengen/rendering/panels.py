"""Panels, pasted from sprites."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ravengen.core.arrays import Array
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import PANEL_SIZE
from ravengen.families.raven.grammar import Configuration, Slot
from ravengen.rendering.geometry import centre
from ravengen.rendering.sprites import as_lines, sprite_ids, sprites_for

# Pasting this many bytes of panels at a time keeps them in the cache.
BLOCK_BYTES = 2**21

Window = tuple[slice, slice]


class Place(NamedTuple):
    """Where one slot's sprite goes."""

    component: int
    slot: int
    side: float
    panel: Window
    tile: Window
    covers_others: bool


def windows(slot: Slot, reach: int, size: int, lines: range | None = None) -> tuple[Window, Window]:
    """Where a tile around the slot's centre meets a panel's `lines`: in them, and in the tile."""
    in_panel, in_tile = [], []
    for at, span in zip(centre(slot, size), (lines or range(size), range(size)), strict=True):
        start = max(at - reach, span.start)
        stop = max(min(at + reach + 1, span.stop), start)
        in_panel.append(slice(start - span.start, stop - span.start))
        in_tile.append(slice(start - at + reach, stop - at + reach))
    return (in_panel[0], in_panel[1]), (in_tile[0], in_tile[1])


@cache
def places(configuration: Configuration, size: int, lines: range) -> list[Place]:
    """The slots that reach into these lines of a panel, in drawing order."""
    taken = np.zeros((len(lines), size), dtype=bool)
    found = []
    for i, component in enumerate(configuration.components):
        for j, slot in enumerate(component.slots):
            panel, tile = windows(slot, sprites_for(slot.side, size).reach, size, lines)
            if taken[panel].size:
                found.append(Place(i, j, slot.side, panel, tile, bool(taken[panel].any())))
                taken[panel] = True
    return found


def paste(out: Array, at: Array, ids: Array, configuration: Configuration, lines: range) -> None:
    """Draw some lines of panels into `out[at]`, from sprite ids by panel, component and slot."""
    size = out.shape[-1]
    step = BLOCK_BYTES // (len(lines) * size)
    divider = range(size // 2, size // 2 + max(size // PANEL_SIZE, 1))
    to_paste = [(p, sprites_for(p.side, size)) for p in places(configuration, size, lines)]
    for start in range(0, len(at), step):
        block, block_ids = at[start : start + step], ids[start : start + step]
        out[block] = _blank(len(lines), size)
        for place, sprites in to_paste:
            here = block_ids[:, place.component, place.slot]
            filled = (here >= 0).nonzero()[0]
            if not filled.size:
                continue
            tiles, where = sprites.tiles(here[filled], place.tile), block[filled]
            window = as_lines(out[:, *place.panel])
            if place.covers_others:
                # White is see-through; every other pixel replaces what lies under it.
                under = window[where].view(np.uint8)
                np.minimum(tiles, under | -(tiles != 255).view(np.uint8), out=tiles)
            window[where] = as_lines(tiles)
        for line in divider:
            if configuration.divider == "vertical":
                out[block, :, line] = 0
            elif configuration.divider == "horizontal" and line in lines:
                out[block, line - lines.start] = 0


@cache
def _blank(height: int, width: int) -> Array:
    return np.full((height, width), 255, dtype=np.uint8)


def draw(puzzles: Puzzles, size: int = PANEL_SIZE) -> Array:
    """The context and candidates of each puzzle: (puzzles, 16, size, size) uint8."""
    panels = np.empty((len(puzzles) * 16, size, size), dtype=np.uint8)
    ids = sprite_ids(puzzles.cells).reshape(-1, *puzzles.cells.shape[2:4])
    for configuration, rows in puzzles.by_configuration():
        at = (rows[:, None] * 16 + np.arange(16)).reshape(-1)
        paste(panels, at, ids[at], configuration, range(size))
    return panels.reshape(-1, 16, size, size)


def draw_each(puzzles: Puzzles, size: int = PANEL_SIZE) -> Iterator[Array]:
    """The same one puzzle at a time, while its pixels are still in the cache."""
    for _, images in draw_blocks(puzzles, size):
        yield from images


def draw_blocks(puzzles: Puzzles, size: int) -> Iterator[tuple[slice, Array]]:
    """The rows and pixels of as many puzzles at a time as fit in the cache."""
    step = max(BLOCK_BYTES // (16 * size**2), 1)
    ids, start = sprite_ids(puzzles.cells), 0
    for config, run in groupby(puzzles.config.tolist()):
        stop = start + len(list(run))
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            block = ids[rows].reshape(-1, *ids.shape[2:])
            panels = np.empty((len(block), size, size), dtype=np.uint8)
            paste(panels, np.arange(len(block)), block, puzzles.configurations[config], range(size))
            yield rows, panels.reshape(-1, 16, size, size)
        start = stop

"""The mesh's black lines, drawn over the shapes."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from ravengen.core.arrays import BITS, Array
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import PANEL_SIZE
from ravengen.families.raven.grammar import CONFIGURATIONS, GREYS, LINES, Line
from ravengen.io.codecs.compression import zlib_stream
from ravengen.rendering import panels, readable
from ravengen.rendering.panels import Window
from ravengen.rendering.vector import trace_shapes

LINE_WIDTH = 3
# A line has about 200 pixels. Candidates that differ in fewer than these look alike.
MIN_DIFFERING_PIXELS = 16


def _ends(line: Line) -> list[float]:
    """As `line`, in a 160 px panel. Each end lies in the middle of a pixel."""
    return [int(PANEL_SIZE * fraction) + 0.5 for fraction in line]


@cache
def line_windows(line: Line, size: int) -> tuple[Window, ...]:
    """Rectangles that together are the line's pixels."""
    # A line on the divider shows only by being wider.
    width = max(round(LINE_WIDTH * size / PANEL_SIZE), 2)
    starts = [round(at * size / PANEL_SIZE - width / 2) for at in _ends(line)]
    top, left, bottom, right = starts[0], starts[1], starts[2] + width, starts[3] + width
    # The ends are rounded, so the corners are left out.
    if corner := width // 3:
        return (
            (slice(top + corner, bottom - corner), slice(left, right)),
            (slice(top, bottom), slice(left + corner, right - corner)),
        )
    return ((slice(top, bottom), slice(left, right)),)


@cache
def _strokes(line: Line, size: int) -> list[tuple[slice, slice | int]]:
    """The same pixels. NumPy fills a vertical line much faster one column at a time."""
    if line.top == line.bottom:
        return list(line_windows(line, size))
    longest = {
        column: rows
        for rows, columns in line_windows(line, size)
        for column in range(size)[columns]
    }
    return [(rows, column) for column, rows in longest.items()]


def _add_lines(images: Array, mesh: Array) -> Array:
    """Draw on `images`, (puzzles, 16, size, size), the lines in each panel's bit mask."""
    size = images.shape[-1]
    flat = images.reshape(-1, size, size)
    for line, present in zip(LINES, BITS[mesh.reshape(-1).clip(0)].T, strict=True):
        at = present.nonzero()[0]
        for rows, columns in _strokes(line, size):
            flat[at, rows, columns] = 0
    return images


def draw(puzzles: Puzzles, size: int) -> Array:
    return _add_lines(panels.draw(puzzles, size), puzzles.mesh)


def draw_each(puzzles: Puzzles, size: int) -> Iterator[Array]:
    for rows, images in panels.draw_blocks(puzzles, size):
        yield from _add_lines(images, puzzles.mesh[rows])


def draw_compressed(puzzles: Puzzles, size: int) -> list[bytes]:
    return [zlib_stream(image) for image in draw_each(puzzles, size)]


def draw_readable(puzzle: Puzzles, size: int) -> Array:
    return _add_lines(readable.draw_readable(puzzle, size), puzzle.mesh)


def trace(puzzle: Puzzles, context: Any, panel: int) -> None:
    trace_shapes(puzzle, context, panel)
    context.set_source_rgb(0, 0, 0)
    context.set_line_width(LINE_WIDTH)
    context.set_line_cap(1)  # cairo.LINE_CAP_ROUND
    for slot in np.flatnonzero(BITS[puzzle.mesh[0, panel]]).tolist():
        top, left, bottom, right = _ends(LINES[slot])
        context.move_to(left, top)
        context.line_to(right, bottom)
    context.stroke()


def candidates_look_different(puzzles: Puzzles) -> Array:
    """For each puzzle, whether lines and shapes leave every difference of its candidates visible.

    In the built-in configurations, all that can hide one is a black shape under a line.
    """
    candidates = puzzles.cells[:, puzzles.spec.geometry.context :]
    has_black = (candidates[..., 2] == len(GREYS) - 1).any(axis=(2, 3))
    is_custom = puzzles.config >= len(CONFIGURATIONS)
    first, second = np.array(list(combinations(range(candidates.shape[1]), 2))).T
    rows = np.flatnonzero(has_black.any(axis=1) | is_custom)
    # The levels of an object as one word, without its angle, which symmetry can hide.
    shapes = np.ascontiguousarray(candidates[rows]).view("<u4").reshape(len(rows), 8, 18) & 0xFFFFFF
    same_shapes = (shapes[:, first] == shapes[:, second]).all(axis=2)
    at_risk = (same_shapes & has_black[rows][:, first]) | is_custom[rows, None]
    different = np.ones(len(puzzles), dtype=bool)
    drawn = draw_each(puzzles[rows], PANEL_SIZE)
    for row, pairs, same, image in zip(rows, at_risk, same_shapes, drawn, strict=True):
        options = image[-candidates.shape[1] :]
        different[row] = all(
            np.count_nonzero(options[first[pair]] != options[second[pair]])
            >= (MIN_DIFFERING_PIXELS if same[pair] else 1)
            for pair in pairs.nonzero()[0].tolist()
        )
    return different

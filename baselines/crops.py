"""Cutting panels into one small square per slot."""

from collections.abc import Container
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from xxhash import xxh3_64_intdigest

from ravengen.core.arrays import Array
from ravengen.families.raven.grammar import Slot

CROP = 32
WHOLE_PANEL = Slot(0.5, 0.5, 1, 1)

CropKey = tuple[float, int]
"""A crop's side, and the hash of its pixels."""


def slot_window(slot: Slot, size: int) -> tuple[slice, slice]:
    """The slot's square, with a pixel to spare for outlines, moved to lie inside the panel."""
    side = min(round(size * slot.side) + 1, size)
    starts = (min(max(int(size * at) - side // 2, 0), size - side) for at in slot[:2])
    rows, columns = (slice(start, start + side) for start in starts)
    return rows, columns


@cache
def _resampler(side: int) -> Array:
    """(side, CROP): antialiased bilinear resizing as a matrix."""
    eye = torch.eye(side)[None, None]
    return functional.interpolate(eye, (side, CROP), mode="bilinear", antialias=True)[0, 0].numpy()


@cache
def _bands(side: int) -> list[tuple[Array, slice]]:
    """The resampler's transpose is mostly zeros. These are its other parts, with their columns."""
    bands = []
    for band in np.split(_resampler(side).T, 4):
        first, *_, last = np.nonzero(band.T)[0]
        bands.append((band[:, first : last + 1].copy(), slice(first, last + 1)))
    return bands


def _resized(tiles: Array) -> Tensor:
    """(tiles, height, width) to (tiles, 32, 32), both uint8."""
    grey = tiles.astype(np.float32)
    short = np.concatenate([band @ grey[:, rows] for band, rows in _bands(grey.shape[1])], axis=1)
    return torch.from_numpy(np.rint(short @ _resampler(grey.shape[2])).astype(np.uint8))


class Crops(NamedTuple):
    pixels: Tensor
    """(crops, 32, 32) uint8"""
    sides: Tensor
    """Each crop's width as a fraction of its panel."""


class Cutter:
    """Collects crops, each different one once: empty slots and unchanged objects recur a lot.

    Args:
        known: The keys of crops that get a number, but are left out of `crops`.
    """

    def __init__(self, known: Container[CropKey] = ()) -> None:
        self.numbers: dict[CropKey, int] = {}
        self.collected: list[CropKey] = []
        self._known = known
        self._pixels: list[Tensor] = []

    def cut(self, panels: Array, slot: Slot) -> Array:
        """Cut one slot out of (puzzles, panels, size, size), and return each crop's number."""
        return self.add(panels[..., *slot_window(slot, panels.shape[-1])], slot.side)

    def add(self, windows: Array, side: float) -> Array:
        """The same for `windows` of any shape, (puzzles, panels, height, width), `side` wide."""
        tiles = np.ascontiguousarray(windows).reshape(-1, *windows.shape[-2:])
        hashes = np.fromiter(map(xxh3_64_intdigest, tiles), np.uint64, len(tiles))
        # Sorting keeps the order of crops, and so rounding, apart from the order of candidates.
        distinct, places, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        numbers, new = [], []
        for digest, place in zip(distinct.tolist(), places.tolist(), strict=True):
            if (key := (side, digest)) not in self.numbers and key not in self._known:
                self.collected.append(key)
                new.append(place)
            numbers.append(self.numbers.setdefault(key, len(self.numbers)))
        for start in range(0, len(new), 16):
            self._pixels.append(_resized(tiles[new[start : start + 16]]))
        return np.array(numbers)[inverse].reshape(windows.shape[:2])

    def crops(self) -> Crops:
        return Crops(torch.cat(self._pixels), torch.tensor([side for side, _ in self.collected]))


def ink(pixels: Tensor) -> Tensor:
    """0 for white to 1 for black."""
    return 1 - pixels.float() / 255


def augmented(inked: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """Imitate other renderers: shapes move and grow a little, and lines vary in weight."""
    count = len(inked) * 2 // 3
    if not (count and strength):
        return inked

    def uniform(*shape: int) -> Tensor:
        return strength * (2 * torch.rand(count, *shape, generator=generator) - 1)

    touched = torch.randperm(len(inked), generator=generator)[:count]
    # Resampling each axis is a small matrix product, which is quicker than a general warp.
    steps = torch.arange(CROP) - (CROP - 1) / 2
    zoomed = steps * (1 + 0.035 * uniform(1, 1))
    rows, columns = (
        (1 - (steps[:, None] - zoomed - 0.4 * uniform(1, 1)).abs()).relu() for _ in range(2)
    )
    moved = rows.transpose(1, 2) @ inked[touched] @ columns
    # Each pixel leans toward its darkest or lightest neighbour. That frays edges, so that no exact
    # pattern of pixels can be relied on, and leaves flat fills, and so colors, alone.
    darkest = lightest = moved
    for axis in (1, 2):
        darkest = darkest.maximum(darkest.roll(1, axis)).maximum(darkest.roll(-1, axis))
        lightest = lightest.minimum(lightest.roll(1, axis)).minimum(lightest.roll(-1, axis))
    patches = uniform(CROP // 2, CROP // 2).repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)
    lean = 0.2 * uniform(1, 1) + uniform(1, 1) * (0.5 * patches + 0.5 * uniform(CROP, CROP))
    frayed = moved.lerp(torch.where(lean > 0, darkest, lightest), lean.abs().clamp(max=1))
    return inked.index_copy(0, touched, frayed)

"""The 2,400 objects that a slot can hold, each painted once, when first needed."""

from functools import lru_cache

import numpy as np

from ravengen.core.arrays import Array
from ravengen.core.spec import PANEL_SIZE
from ravengen.families.raven.grammar import ANGLES, GREYS, SIZES, TYPE_NAMES
from ravengen.rendering.cairo_shapes import mask_radius
from ravengen.rendering.geometry import CIRCLE, extent
from ravengen.rendering.masks import coverage

_LEVELS = (len(TYPE_NAMES) - 1, len(SIZES), len(GREYS), len(ANGLES))
SPRITE_COUNT = int(np.prod(_LEVELS))
_MAX_TABLE_BYTES = 160 * 2**20


def sprite_ids(objects: Array) -> Array:
    """A number for each (type, size, color, angle) on the last axis; negative for no object."""
    ids = objects[..., 0].astype(np.int16) - 1
    for axis, levels in enumerate(_LEVELS[1:], start=1):
        ids = ids * levels + objects[..., axis]
    return ids


def as_lines(images: Array) -> Array:
    """A view with each line of pixels as one item, which NumPy gathers faster than bytes."""
    return images.view(f"V{images.shape[-1]}")


def centred(image: Array, reach: int) -> Array:
    """Pad with 0 or crop the last two axes to `reach` pixels around their centre."""
    half = image.shape[-1] // 2
    keep = min(half, reach)
    canvas = np.zeros((*image.shape[:-2], 2 * reach + 1, 2 * reach + 1), dtype=image.dtype)
    source, target = slice(half - keep, half + keep + 1), slice(reach - keep, reach + keep + 1)
    canvas[..., target, target] = image[..., source, source]
    return canvas


class Sprites:
    """Square tiles on white, `reach` pixels around the slot's centre."""

    def __init__(self, side: float, size: int) -> None:
        self.side, self.size = side, size
        self.reach = mask_radius(extent(CIRCLE, side, len(SIZES) - 1), size / PANEL_SIZE)
        tile = (2 * self.reach + 1,) * 2
        self._kept = SPRITE_COUNT * tile[0] ** 2 <= _MAX_TABLE_BYTES
        self._tiles = np.empty((SPRITE_COUNT * self._kept, *tile), dtype=np.uint8)
        self._painted = np.zeros(SPRITE_COUNT, dtype=bool)

    def tiles(self, ids: Array, window: tuple[slice, slice]) -> Array:
        """A fresh copy of part of each tile."""
        if not self._kept:
            return np.stack([self._paint(sprite)[window] for sprite in ids.tolist()])
        if not (painted := self._painted.take(ids)).all():
            for sprite in set(ids[~painted].tolist()):
                self._tiles[sprite] = self._paint(sprite)
                self._painted[sprite] = True
        return as_lines(self._tiles[:, *window])[ids].view(np.uint8)

    def _paint(self, sprite: int) -> Array:
        shape, size_level, color, angle = map(int, np.unravel_index(sprite, _LEVELS))
        whole, fill = coverage(shape + 1, self.side, size_level, angle, self.size)
        lightness = ((fill.astype(np.uint16) * GREYS[color] + 127) // 255).astype(np.uint8)
        return ~centred(whole - np.minimum(lightness, whole), self.reach)


@lru_cache(maxsize=8)
def sprites_for(side: float, size: int) -> Sprites:
    return Sprites(side, size)

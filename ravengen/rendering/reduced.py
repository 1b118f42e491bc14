"""Panels at 80 px, pasted from sprites that are already reduced.

A reduced pixel is the mean of a 2x2 block. Where at most one object has ink in each block, the
panel is exactly the minimum of the reduced sprites. The few other panels are drawn in full.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ravengen.core.arrays import Array
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import PANEL_SIZE
from ravengen.families.raven.grammar import ANGLES, GREYS, Configuration, Slot
from ravengen.rendering import panels
from ravengen.rendering.geometry import centre
from ravengen.rendering.panels import Window
from ravengen.rendering.resizing import resize
from ravengen.rendering.sprites import SPRITE_COUNT, as_lines, sprite_ids, sprites_for

HALF = PANEL_SIZE // 2
_WHOLE = slice(None), slice(None)
_IDS = np.arange(SPRITE_COUNT)
_COLOR = _IDS // len(ANGLES) % len(GREYS)
# A white sprite has ink only on its outline, and a grey one at most where a black one has.
_WHITE_OR_BLACK, _FOOTPRINT_OF = np.unique(
    _IDS + (_COLOR > 0) * (len(GREYS) - 1 - _COLOR) * len(ANGLES), return_inverse=True
)
_FOOTPRINT_OR_NONE = np.append(_FOOTPRINT_OF, -1)


def draw_resized(puzzles: Puzzles, size: int | None, drawn_size: int = PANEL_SIZE) -> Array:
    """The same pixels as `resize(puzzles.draw(drawn_size), size)`, and at 80 px much sooner.

    Args:
        puzzles: Of a family that ravengen draws.
        size: The side of the result's panels; with None, they are not resized.
        drawn_size: The side of the panels that are averaged.
    """
    has_only_sprites = puzzles.family.checked_renderer().draw is panels.draw
    if (drawn_size, size) == (PANEL_SIZE, HALF) and has_only_sprites:
        return _draw_halved(puzzles)
    if size is None or size == drawn_size:
        return puzzles.draw(drawn_size)
    out = np.empty((len(puzzles), puzzles.spec.geometry.panels, size, size), dtype=np.uint8)
    # Each is averaged while still in the cache, and those of a configuration are drawn together.
    order = puzzles.config.argsort(kind="stable")
    for row, image in zip(order.tolist(), puzzles[order].draw_each(drawn_size), strict=True):
        out[row] = resize(image[None], size)[0]
    return out


def _halved(images: Array) -> Array:
    return resize(images[None], images.shape[-1] // 2)[0]


def _inked_blocks(images: Array) -> Array:
    across = (images[:, :, 0::2] & images[:, :, 1::2]) != 255
    return across[:, 0::2] | across[:, 1::2]


class _Tiles(NamedTuple):
    pixels: Array
    """By sprite id."""
    footprints: Array
    """The blocks in which each white or black sprite has ink."""


@lru_cache(maxsize=64)
def _tiles(side: float, odd: tuple[int, int]) -> _Tiles:
    """Reduced sprites, for tiles that start at an even or `odd` row and column of a panel."""
    sprites = sprites_for(side, PANEL_SIZE)
    width = 2 * sprites.reach + 1

    def in_whole_blocks(ids: Array) -> Array:
        padded = np.full((len(ids), width + 1, width + 1), 255, dtype=np.uint8)
        padded[:, odd[0] : odd[0] + width, odd[1] : odd[1] + width] = sprites.tiles(ids, _WHOLE)
        return padded

    pixels = np.concatenate([_halved(in_whole_blocks(ids)) for ids in _IDS.reshape(100, -1)])
    return _Tiles(pixels, _inked_blocks(in_whole_blocks(_WHITE_OR_BLACK)))


class _Crop(NamedTuple):
    """The part of a slot's tiles that lies in the panel, and in which any of them has ink."""

    side: float
    odd: tuple[int, int]
    start: tuple[int, int]
    shape: tuple[int, int]

    def tiles(self) -> _Tiles:
        window = _window(self.start, self.shape)
        return _Tiles(*(array[:, *window] for array in _tiles(self.side, self.odd)))


def _window(start: tuple[int, int], shape: tuple[int, int]) -> Window:
    return slice(start[0], start[0] + shape[0]), slice(start[1], start[1] + shape[1])


class _Place(NamedTuple):
    """Where one slot's sprite goes."""

    number: int
    """Among all slots of all components."""
    crop: _Crop
    corner: tuple[int, int]

    @classmethod
    def of(cls, number: int, slot: Slot) -> "_Place":
        reach = sprites_for(slot.side, PANEL_SIZE).reach
        corner, odd = np.divmod(np.subtract(centre(slot), reach), 2)
        inked = np.argwhere(_tiles(slot.side, tuple(odd)).footprints.any(axis=0)) + corner
        start, stop = inked.min(axis=0).clip(0), (inked.max(axis=0) + 1).clip(max=HALF)
        crop = _Crop(slot.side, tuple(odd), tuple(start - corner), tuple(stop - start))
        return cls(number, crop, tuple(start))

    @property
    def window(self) -> Window:
        return _window(self.corner, self.crop.shape)

    def footprints(self) -> Array:
        on_panel = np.zeros((len(_WHITE_OR_BLACK), HALF, HALF), dtype=bool)
        on_panel[:, *self.window] = self.crop.tiles().footprints
        return on_panel


def _distinct(images: Array) -> tuple[Array, Array]:
    """The different ones, and each one's number among them. Fewer stay in the cache better."""
    hashes = np.fromiter(map(xxh3_64_intdigest, images), np.uint64)
    _, firsts, numbers = np.unique(hashes, return_index=True, return_inverse=True)
    return images[firsts], numbers


@lru_cache(maxsize=64)
def _table(crops: tuple[_Crop, ...]) -> tuple[Array, Array]:
    """Tiles with each line of pixels as one item, and their rows by crop and sprite id."""
    tiles, rows = _distinct(np.concatenate([crop.tiles().pixels for crop in crops]))
    return as_lines(tiles)[..., 0], rows.reshape(len(crops), -1)


class _Layer(NamedTuple):
    """Places of one shape that do not overlap each other, and so are pasted in one step."""

    numbers: Array
    starts: Array
    """Of each place, in bytes from the start of a panel."""
    tiles: Array
    rows: Array
    """Of `tiles`, by place and sprite id."""
    covers_others: bool

    @classmethod
    def of(cls, places: list[_Place], covers_others: bool) -> "_Layer":
        crops = tuple(sorted({place.crop for place in places}))
        tiles, rows = _table(crops)
        return cls(
            np.array([place.number for place in places]),
            np.array([place.corner for place in places]) @ (HALF, 1),
            tiles,
            rows[[crops.index(place.crop) for place in places]],
            covers_others,
        )

    def paste(self, out: Array, at: Array, ids: Array) -> None:
        ids = ids.take(self.numbers, axis=1)
        panel, place = (ids >= 0).nonzero()
        tiles = self.tiles.take(self.rows[place, ids[panel, place]], axis=0)
        height, width = tiles.shape[1], tiles.itemsize
        # A tile-shaped window at every byte. NumPy copies whole lines twice as fast as pixels.
        count = out.size - (height - 1) * HALF - width + 1
        windows = np.ndarray((count, height), tiles.dtype, out, strides=(1, HALF))
        starts = at.take(panel) * HALF**2 + self.starts.take(place)
        if self.covers_others:
            pixels = tiles.view(np.uint8)
            np.minimum(pixels, windows[starts].view(np.uint8), out=pixels)
        windows[starts] = tiles


class _Plan(NamedTuple):
    backgrounds: Array
    """Whole panels: one with no objects, and if the first slot is large, one for each sprite."""
    background_rows: Array
    """By the first slot's sprite id, which is -1 for none."""
    layers: list[_Layer]
    clashes: list[tuple[int, int, Array]]
    """Two places, and by their footprints whether both ink a block, or one inks the divider's."""


def _clash_table(first: Array, second: Array) -> Array:
    """From two sets of footprints on the panel: which two have a block in common."""
    shared = first.any(axis=0) & second.any(axis=0)
    return first[:, shared].astype(np.float32) @ second[:, shared].T.astype(np.float32) > 0


def _drawn_in_full(ids: Array, configuration: Configuration) -> Array:
    full = np.empty((len(ids), PANEL_SIZE, PANEL_SIZE), dtype=np.uint8)
    panels.paste(full, np.arange(len(ids)), ids, configuration, range(PANEL_SIZE))
    return full


@lru_cache(maxsize=8)
def _backgrounds(blank: bytes, place: _Place | None) -> tuple[Array, Array]:
    whole = np.tile(np.frombuffer(blank, np.uint8).reshape(HALF, HALF), (SPRITE_COUNT + 1, 1, 1))
    if place:
        under = whole[:-1, *place.window]
        np.minimum(under, place.crop.tiles().pixels, out=under)
    return _distinct(whole)


def _layers(places: list[_Place], depths: Array) -> list[_Layer]:
    """`depths` is how many things lie on each pixel already."""
    alike: dict[tuple[int, tuple[int, int]], list[_Place]] = {}
    for place in places:
        depth = int(depths[place.window].max())
        depths[place.window] = depth + 1
        alike.setdefault((depth, place.crop.shape), []).append(place)
    return [_Layer.of(own, depth > 0) for (depth, _), own in sorted(alike.items())]


def _clashes(places: list[_Place], divider: Array) -> list[tuple[int, int, Array]]:
    footprints, clashes = [place.footprints() for place in places], []
    for i, j in combinations_with_replacement(range(len(places)), 2):
        table = _clash_table(footprints[i], divider if i == j else footprints[j])
        if table.any():
            table = np.broadcast_to(table, (len(table), len(table)))
            # The added row and column stand for an empty slot.
            clashes.append((places[i].number, places[j].number, np.pad(table, (0, 1))))
    return clashes


@lru_cache(maxsize=128)
def _plan(configuration: Configuration, id_shape: tuple[int, ...]) -> _Plan:
    blank = _drawn_in_full(np.full((1, *id_shape), -1), configuration)
    divider = _inked_blocks(blank)
    places = [
        _Place.of(i * id_shape[1] + j, slot)
        for i, component in enumerate(configuration.components)
        for j, slot in enumerate(component.slots)
    ]
    depths = divider[0].astype(int)
    # Copying a whole panel is quicker than pasting most of one line by line.
    large = places[0] if 2 * math.prod(places[0].crop.shape) > HALF**2 else None
    if large:
        depths[large.window] = 1
    return _Plan(
        *_backgrounds(_halved(blank).tobytes(), large),
        _layers([place for place in places if place is not large], depths),
        _clashes(places, divider),
    )


def _draw_halved(puzzles: Puzzles) -> Array:
    count = puzzles.spec.geometry.panels
    out = np.empty((len(puzzles), count, HALF, HALF), dtype=np.uint8)
    ids = sprite_ids(puzzles.cells).clip(-1)
    step = panels.BLOCK_BYTES // (count * HALF**2)
    for configuration, rows in puzzles.by_configuration():
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            _paste(out, block, ids.take(block, axis=0), configuration)
    return out


def _paste(out: Array, rows: Array, ids: Array, configuration: Configuration) -> None:
    """Draw into `out[rows]`, from sprite ids by puzzle, panel, component and slot."""
    plan, count = _plan(configuration, ids.shape[2:]), out.shape[1]
    for row, own in zip(rows.tolist(), plan.background_rows.take(ids[:, :, 0, 0]), strict=True):
        # Any mode but the default writes straight into `out`.
        plan.backgrounds.take(own, axis=0, out=out[row], mode="clip")
    at = (rows[:, None] * count + np.arange(count)).reshape(-1)
    by_place = ids.reshape(len(at), -1)
    for layer in plan.layers:
        layer.paste(out, at, by_place)
    if not plan.clashes:
        return
    footprints, clashing = _FOOTPRINT_OR_NONE.take(by_place), np.zeros(len(at), dtype=bool)
    for first, second, table in plan.clashes:
        clashing |= table[footprints[:, first], footprints[:, second]]
    if clashing.any():
        full = _drawn_in_full(by_place[clashing].reshape(-1, *ids.shape[2:]), configuration)
        out.reshape(-1, HALF, HALF)[at[clashing]] = _halved(full)

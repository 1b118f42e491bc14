"""A dataset in any form, read by row."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from ravengen.core.arrays import BATCH, Array, spans
from ravengen.core.family import Family, make_family
from ravengen.core.puzzles import Puzzles
from ravengen.core.recipe import Recipe
from ravengen.core.spec import PANEL_SIZE, SPLITS, Spec
from ravengen.errors import RavenError
from ravengen.io.provenance import Provenance, digest, fingerprint_of
from ravengen.rendering.panels import BLOCK_BYTES
from ravengen.rendering.reduced import draw_resized
from ravengen.rendering.resizing import resize
from ravengen.runtime.workers import Workers

Rows = int | slice | range | Sequence[int] | Array
ALL = slice(None)


class Listing(NamedTuple):
    """The columns of `Puzzles` that say what each row is, without reading the puzzles."""

    config: Array
    index: Array  # type: ignore[assignment]
    split: Array


class Dataset(ABC):
    """`dataset[rows]` gives `Puzzles`, and `dataset.images(rows)` their pixels."""

    format: str
    stores_images = False
    refuses_wrong_labels = True
    """Whether reading fails where an answer contradicts the attributes in another file."""
    cautions: tuple[str, ...] = ()
    """Notes on what opening it skipped or had to assume."""
    _recorded_fingerprint: str | None = None
    """Of a folder, whose files may have changed since."""

    def __init__(self, path: Path | None, provenance: Provenance, count: int) -> None:
        self.path, self.provenance, self._count = path, provenance, count

    @abstractmethod
    def _read(self, rows: Array) -> Puzzles: ...

    @abstractmethod
    def _list(self) -> Listing: ...

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        return (self._read(rows) if puzzles is None else puzzles).draw(self.size)

    def close(self) -> None:  # noqa: B027 (most formats hold nothing open)
        """Let go of open files. Reading again reopens them."""

    def unchecked(self) -> Self:
        """The same puzzles, read even where a label is wrong, so that an audit can count those."""
        dataset = copy(self)
        dataset.refuses_wrong_labels = False
        return dataset

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} puzzles>"

    def __iter__(self) -> Iterator[Puzzles]:
        for span in spans(range(len(self)), self.spec.batch_size()):
            batch = self[span]
            yield from (batch[i] for i in range(len(batch)))

    def __getitem__(self, rows: Rows) -> Puzzles:
        rows = self._checked(rows)
        return self._read(rows) if len(rows) else Puzzles.blank(self.spec, 0)

    def images(self, rows: Rows, puzzles: Puzzles | None = None, size: int | None = None) -> Array:
        """The pixels of some puzzles: (puzzles, 16, size, size) uint8.

        Args:
            rows: A row, a slice, or a sequence of rows.
            puzzles: Those rows' puzzles, which can save reading them.
            size: The side that panels are resized to, by averaging; by default, as stored.
        """
        self.family.check_pictures()
        rows = self._checked(rows)
        if not len(rows):
            return resize(np.empty((0, *self.image_shape), dtype=np.uint8), size)
        if self.stores_images:
            return resize(self._images(rows, puzzles), size)
        return draw_resized(self._read(rows) if puzzles is None else puzzles, size, self.size)

    def answered_images(self, rows: Rows) -> tuple[Array, Array]:
        """The pixels and answers of some `rows`, which most formats give without attributes."""
        puzzles = self[rows]
        return self.images(rows, puzzles), puzzles.target

    def each_image(
        self, rows: Rows, puzzles: Puzzles | None = None, foreign: list[int | None] | None = None
    ) -> Iterator[Array]:
        """The same pixels one puzzle at a time, with only a few in memory.

        Args:
            rows: A row, a slice, or a sequence of rows.
            puzzles: Those rows' puzzles, which can save reading them.
            foreign: Gets a hash of each image that is not what our recipe draws, and else None.
        """
        rows = self._checked(rows)
        if not self.stores_images:
            images = (self[rows] if puzzles is None else puzzles).draw_each(self.size)
        else:
            step = max(BLOCK_BYTES // math.prod(self.image_shape), 1)
            blocks = (rows[start : start + step] for start in range(0, len(rows), step))
            images = (image for block in blocks for image in self._images(block, None))
        if foreign is None or self.trusts_pixels:
            yield from images
            return
        drawn = self.recipe and (self[rows] if puzzles is None else puzzles).draw_each(self.size)
        for image in images:
            pixels = xxh3_64_intdigest(image.data)
            foreign.append(
                None if drawn and pixels == xxh3_64_intdigest(next(drawn).data) else pixels
            )
            yield image

    @property
    def trusts_pixels(self) -> bool:
        """Whether its pixels count as what the recipe draws, without being compared."""
        cannot_draw = self.size != PANEL_SIZE and not find_spec("cairo")
        return self.recipe is not None and (not self.stores_images or cannot_draw)

    @property
    def unread(self) -> set[str]:
        """What its files hold beyond `Puzzles` and pixels, as far as they have been read."""
        return self._unread

    @cached_property
    def _unread(self) -> set[str]:
        return set()

    def load(self, rows: Rows = ALL, workers: Workers | None = None) -> Puzzles:
        """The same as `dataset[rows]`, read by these `workers`; by default, one per core."""
        rows = self._checked(rows)
        puzzles = Puzzles.blank(self.spec, len(rows))
        step = self.spec.batch_size(2 * BATCH)
        places = [slice(span.start, span.stop) for span in spans(range(len(rows)), step)]
        batches = (workers or Workers()).map(self.__getitem__, [rows[place] for place in places])
        for place, batch in zip(places, batches, strict=True):
            puzzles[place] = batch
        return puzzles

    def _checked(self, rows: Any) -> Array:
        rows = range(len(self))[rows] if isinstance(rows, slice) else rows
        rows = np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
        rows = np.atleast_1d(rows)
        if rows.dtype == bool and rows.shape == (len(self),):
            return np.flatnonzero(rows)
        if rows.size and (rows.ndim > 1 or rows.dtype.kind not in "iuO"):
            raise RavenError(f"rows are whole numbers, not {rows!r}")
        if (outside := rows[(rows < -len(self)) | (rows >= len(self))]).size:
            raise RavenError(f"{self.name} has puzzles 0 to {len(self) - 1}, not {outside[0]}")
        return rows.astype(np.int64) % len(self)

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def recipe(self) -> Recipe | None:
        return self.provenance.recipe

    @property
    def variant(self) -> str | None:
        return self.recipe.name if self.recipe else None

    @property
    def size(self) -> int:
        return self.provenance.size

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.spec.geometry.panels, self.size, self.size

    @property
    def spec(self) -> Spec:
        return self.provenance.spec

    @property
    def family(self) -> Family:
        return self.spec.family

    @property
    def configurations(self) -> tuple[Any, ...]:
        """What `Puzzles.config` indexes, whether or not each occurs here."""
        return self.spec.configurations

    @property
    def may_have_foreign_pixels(self) -> bool:
        return self.family.has_pictures and (self.stores_images or not self.recipe)

    @cached_property
    def listing(self) -> Listing:
        return self._list()

    def rows(self, split: str | None = None, configs: str | Iterable[str] = ()) -> Array:
        """The rows in a split and in any of some configurations; by default, all.

        Args:
            split: "train", "val", "test" or "all".
            configs: Names of configurations.
        """
        wanted = np.ones(len(self), dtype=bool)
        if split is not None and split != "all":
            if (split := split.replace("validation", "val")) not in SPLITS:
                raise RavenError(f"unknown split {split!r}. Choose from: {', '.join(SPLITS)}")
            wanted &= self.listing.split == SPLITS.index(split)
        if names := [configs] if isinstance(configs, str) else list(configs):
            chosen = [self.spec.find_configuration(name) for name in names]
            wanted &= np.isin(self.listing.config, [self.configurations.index(c) for c in chosen])
        return np.flatnonzero(wanted)

    def row_of(self, index: int | str) -> int:
        """The row that `index` names: its number, or an id such as `center_single-17`."""
        name, _, number = str(index).rpartition("-")
        if not (number.isascii() and number.isdigit() and len(number) < 19):
            raise RavenError(
                f"a puzzle is a row number or an id like center_single-17, not {index!r}"
            )
        if not name:
            if not 0 <= int(index) < len(self):
                raise RavenError(f"{self.name} has puzzles 0 to {len(self) - 1}, not {index}")
            return int(index)
        rows = self.rows(configs=name)
        if not (found := rows[self.listing.index[rows] == int(number)]).size:
            raise RavenError(f"{self.name} has no puzzle {index}")
        return int(found[0])

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same puzzles in any format. It is measured, by reading them all."""
        return self.measure_fingerprint()

    @property
    def recorded_fingerprint(self) -> str | None:
        """The fingerprint that it had when it was written."""
        return self.provenance.fingerprint or self._recorded_fingerprint

    def measure_fingerprint(self, workers: Workers | None = None) -> str:
        """The fingerprint, measured afresh by these `workers`; by default, one per core."""
        totals = (workers or Workers()).map(
            partial(digest_rows, self), spans(range(len(self)), self.spec.batch_size(500))
        )
        return fingerprint_of(sum(totals))


def digest_rows(dataset: Dataset, rows: range, puzzles: Puzzles | None = None) -> int:
    """These rows' share of the fingerprint. Passing their `puzzles` saves reading them."""
    puzzles = dataset[rows] if puzzles is None else puzzles
    foreign: list[int | None] = []
    if dataset.may_have_foreign_pixels:
        deque(dataset.each_image(rows, puzzles, foreign), maxlen=0)
    return digest(puzzles, dataset.size, foreign)


class Subset(Dataset):
    """Some rows of another dataset, numbered from 0."""

    def __init__(self, whole: Dataset, rows: Array) -> None:
        super().__init__(whole.path, replace(whole.provenance, fingerprint=None), len(rows))
        self._whole, self._rows = whole, rows
        self.format, self.stores_images = whole.format, whole.stores_images

    @property
    def name(self) -> str:
        return self._whole.name

    def unchecked(self) -> Self:
        dataset = super().unchecked()
        dataset._whole = self._whole.unchecked()
        return dataset

    @property
    def trusts_pixels(self) -> bool:
        return self._whole.trusts_pixels

    @property
    def unread(self) -> set[str]:
        return self._whole.unread

    def _read(self, rows: Array) -> Puzzles:
        return self._whole[self._rows[rows]]

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        return self._whole.images(self._rows[rows], puzzles)

    def _list(self) -> Listing:
        return Listing(*(column[self._rows] for column in self._whole.listing))


class Reworded(Subset):
    """The same puzzles, with other values for the `options` that only affect prompts."""

    def __init__(self, whole: Dataset, **options: Any) -> None:
        super().__init__(whole, np.arange(len(whole)))
        family = make_family(whole.family.name, whole.family.options() | options)
        recipe = replace(whole.recipe, family=family) if whole.recipe else None
        self.provenance = replace(
            self.provenance, recipe=recipe, spec=replace(whole.spec, family=family)
        )

    def _read(self, rows: Array) -> Puzzles:
        return Puzzles(self.spec, super()._read(rows).arrays)

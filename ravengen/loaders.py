"""Datasets for `torch.utils.data.DataLoader`: stored puzzles, and an endless stream of new ones.

An item is `(images, target)`: uint8 (16, size, size), context first, and the answer's index. With
`labels=True` a dictionary of the attribute and rule arrays follows.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from ravengen.arrays import Array
from ravengen.dataset import Dataset, Subset
from ravengen.errors import RavenError, require
from ravengen.exporting import export
from ravengen.formats import DatasetLike, open_dataset
from ravengen.puzzles import Puzzles
from ravengen.recipe import FIRST_STREAM_INDEX, Recipe
from ravengen.rendering.panels import draw
from ravengen.rendering.resizing import resize
from ravengen.sampling import sample_at
from ravengen.workers import MAX_WORKERS, keep_freed_memory

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

LABELS = ("config", "index", "cells", "rules", "rule_params", "layout_attr", "uniformity")
# Attributes take 1.2 kB a puzzle; more than this many are read from the file each time.
_MAX_HELD = 500_000
_STREAM_BLOCK = 3584
_STREAM_BATCH = 64

Batch = tuple[Any, ...]


class Item(tuple[Any, ...]):
    """One puzzle of a batch that was read whole, so that collating need not copy it."""

    batch: Batch
    row: int

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def _collate(items: Sequence[Item], *, collate_fn_map: Any) -> Any:
    batch, first = items[0].batch, items[0].row
    if all(
        getattr(item, "batch", None) is batch and item.row == first + i
        for i, item in enumerate(items)
    ):
        return list(_part(batch, slice(first, first + len(items))))
    return torch.utils.data.default_collate([tuple(item) for item in items])


torch.utils.data._utils.collate.default_collate_fn_map[Item] = _collate


def _part(batch: Batch, rows: int | slice) -> Batch:
    images, target, *labels = batch
    return (
        images[rows],
        target[rows],
        *({name: value[rows] for name, value in d.items()} for d in labels),
    )


def _items(images: Array, target: Array, labelled: Puzzles | None) -> list[Item]:
    batch: Batch = torch.from_numpy(images), torch.from_numpy(target.astype(np.int64))
    if labelled is not None:
        batch += (
            {name: torch.from_numpy(getattr(labelled, name).astype(np.int64)) for name in LABELS},
        )
    items = [Item(_part(batch, row)) for row in range(len(target))]
    for row, item in enumerate(items):
        item.batch, item.row = batch, row
    return items


def _remove_if_owner(folder: str, owner: int) -> None:
    """A forked worker shares the folder, and must leave it."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _checked_size(size: int | None) -> int | None:
    if size is not None and not (isinstance(size, int) and 1 <= size <= 1024):
        raise RavenError(f"size must be a whole number from 1 to 1024, not {size!r}")
    return size


class PuzzleDataset(torch.utils.data.Dataset[Item]):
    """One split of any dataset that ravengen reads, or "all" of it."""

    def __init__(
        self,
        source: DatasetLike,
        split: str = "train",
        *,
        configs: str | Iterable[str] = (),
        size: int | None = None,
        labels: bool = False,
    ) -> None:
        self.dataset, self.size, self.labels = open_dataset(source), _checked_size(size), labels
        self.rows = self.dataset.rows(split, configs)
        if not len(self.rows):
            raise RavenError(f"{self.dataset.name} has no {split} puzzles of those configurations")
        if self.dataset.format == "parquet":
            self.dataset = self._temporary_copy()
            self.rows = np.arange(len(self.rows))
        self._needs_puzzles = labels or not self.dataset.stores_images
        held = self._needs_puzzles and len(self.rows) <= _MAX_HELD
        self._held = self.dataset.load(self.rows) if held else None
        if labels and self._held is not None and not self._held.has_attributes.all():
            raise RavenError(
                f"{self.dataset.name} has puzzles without XML, so it has no labels for them"
            )

    def _temporary_copy(self) -> Dataset:
        """Parquet is slow to read at random, so it is read once, in order, into HDF5."""
        folder, owner = tempfile.mkdtemp(prefix="ravengen-"), os.getpid()
        weakref.finalize(self, _remove_if_owner, folder, owner)
        export(Subset(self.dataset, self.rows), Path(folder, "copy.h5"), progress=True)
        return open_dataset(Path(folder, "copy.h5"))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        keep_freed_memory()
        wanted = np.array([int(index) for index in indices], dtype=np.int64)
        rows, puzzles = self.rows[wanted], None
        if self._needs_puzzles:
            puzzles = self.dataset[rows] if self._held is None else self._held[wanted]
            images, target = self.dataset.images(rows, puzzles), puzzles.target
        else:
            images, target = self.dataset.answered_images(rows)
        return _items(resize(images, self.size), target, puzzles if self.labels else None)


class PuzzleStream(torch.utils.data.IterableDataset[Item]):
    """Fresh training puzzles without end. `options` are those of `Recipe.of`, such as `seed`.

    Each rank, each worker and each new pass over it gets puzzles of its own. Their indices lie
    beyond those of any stored dataset, and a holdout treats them as `train`.
    """

    def __init__(
        self,
        variant: str,
        *,
        size: int | None = None,
        labels: bool = False,
        rank: int | None = None,
        **options: Any,
    ) -> None:
        self.recipe, self.size, self.labels = (
            Recipe.of(variant, **options),
            _checked_size(size),
            labels,
        )
        self.rank = rank
        # Workers get copies of this object, so their count of passes lives in shared memory.
        self._passes = torch.zeros(MAX_WORKERS + 1, dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass the one with this number, as when resuming."""
        self._passes.fill_(epoch)

    def __iter__(self) -> Iterator[Item]:
        worker = torch.utils.data.get_worker_info()
        lane = worker.id + 1 if worker else 0
        name = (
            f"seed {self.recipe.seed}, rank {self._rank()}, worker {lane}, "
            f"pass {int(self._passes[lane])}"
        )
        self._passes[lane] += 1
        return self._puzzles(replace(self.recipe, seed=xxh3_64_intdigest(name.encode()) >> 1))

    def _puzzles(self, recipe: Recipe) -> Iterator[Item]:
        configs = np.array([recipe.catalogue.index(c) for c in recipe.configurations])
        for start in count(FIRST_STREAM_INDEX, _STREAM_BLOCK):
            keep_freed_memory()
            index = np.arange(start, start + _STREAM_BLOCK)
            block = sample_at(recipe, configs[index // recipe.family_size % len(configs)], index)
            for first in range(0, _STREAM_BLOCK, _STREAM_BATCH):
                puzzles = block[first : first + _STREAM_BATCH]
                yield from _items(
                    resize(draw(puzzles), self.size),
                    puzzles.target,
                    puzzles if self.labels else None,
                )

    def _rank(self) -> int:
        if self.rank is not None:
            return self.rank
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank()
        return int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is no member of the process group, so it is told its rank.
        return {**self.__dict__, "rank": self._rank()}

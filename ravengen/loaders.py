"""Datasets for `torch.utils.data.DataLoader`: stored puzzles, and an endless stream of new ones.

An item is `(images, target)`: uint8 (16, size, size), context first, and the answer's index. A
family without pictures gives its int64 values, (panel, attribute), in place of images. With
`labels=True` a dictionary of the family's arrays follows.
"""

import inspect
import multiprocessing
import os
import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from ravengen.api.exporting import export
from ravengen.core.arrays import Array, spans
from ravengen.core.family import Family, families
from ravengen.core.hashing import attribute_keys
from ravengen.core.puzzles import Puzzles
from ravengen.core.recipe import FIRST_STREAM_INDEX, Recipe
from ravengen.core.sampling import sample_at
from ravengen.core.splits import with_separate_splits
from ravengen.errors import RavenError, checked_whole, require
from ravengen.io.dataset import Dataset, Rows, Subset
from ravengen.io.formats import DatasetLike, open_dataset
from ravengen.io.held import HeldPuzzles
from ravengen.rendering.reduced import draw_resized
from ravengen.rendering.resizing import resize
from ravengen.runtime.workers import MAX_WORKERS, Workers, keep_freed_memory

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

_MAX_SKIPPED = 10_000_000
# Small blocks give the first puzzles soon, and large ones are drawn at less cost each.
_FIRST_BLOCK, _LARGEST_BLOCK = 3584, 28_672
# Few enough that their pixels are still in the cache when they are collated.
_STREAM_BATCH = 64
# More than one machine runs, and a prime, so that evenly spaced ranks do not share a counter.
_RANKS_PER_MACHINE = 127
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")

Item = tuple[Any, ...]
Transform = Callable[[torch.Tensor], Any]


def _items(
    panels: Array, target: Array, labelled: Puzzles | None, transform: Transform | None
) -> Iterator[Item]:
    def rows(column: Array) -> Sequence[torch.Tensor]:
        return torch.from_numpy(column.astype(np.int64)).unbind()

    tensors = map(torch.from_numpy, panels)
    columns: list[Iterable[Any]] = [tensors if transform is None else map(transform, tensors)]
    columns.append(rows(target))
    if labelled is not None:
        names = ["config", "index", *labelled.family.arrays]
        labels = zip(*(rows(getattr(labelled, name)) for name in names), strict=True)
        columns.append(dict(zip(names, values, strict=True)) for values in labels)
    return zip(*columns, strict=True)


def _panels(puzzles: Puzzles, size: int | None, drawn_size: int) -> Array:
    """Pixels, or for a family without pictures its values."""
    if puzzles.family.has_pictures:
        return draw_resized(puzzles, size, drawn_size)
    return puzzles.family.values(puzzles).astype(np.int64)


def _paint_sprites(examples: Puzzles, size: int | None, drawn_size: int) -> None:
    """Drawing once before workers fork saves each of them painting its own in every epoch."""
    _panels(examples, size, drawn_size)


def _checked_size(size: int | None, family: Family) -> int | None:
    if size is not None and not family.has_pictures:
        raise RavenError(f"{family.name} puzzles have no pictures, so they take no size")
    return None if size is None else checked_whole("size", size, 1, 1024)


def _checked_transform(transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        raise RavenError(f"transform must be a function of a puzzle's images, not {transform!r}")
    return transform


class _Transformed:
    """Gives a loader a `transform` that can be assigned.

    A subclass that makes its own items often keeps a `self.transform` and applies it itself.
    That one is only stored, or it would be applied twice.
    """

    _applied_transform: Transform | None = None

    def _is_asked_by_own_subclass(self) -> bool:
        makes_items = any(
            vars(base).keys() & {"__getitem__", "__getitems__", "__iter__"}
            for base in type(self).__mro__[: type(self).__mro__.index(_Transformed)]
            if base.__module__ != __name__
        )
        return makes_items and sys._getframe(2).f_locals.get("self") is self

    @property
    def transform(self) -> Any:
        if "transform" in vars(self):
            return vars(self)["transform"]
        if self._is_asked_by_own_subclass():
            raise AttributeError("the loader has already applied the transform that it was given")
        return self._applied_transform

    @transform.setter
    def transform(self, transform: Any) -> None:
        if "transform" in vars(self) or self._is_asked_by_own_subclass():
            vars(self)["transform"] = transform
        else:
            self._applied_transform = _checked_transform(transform)


class _NotForwarded:
    """Hides `__getitems__` from a wrapper that forwards whatever attribute it lacks.

    DataLoader would call it in place of the wrapper's own `__getitem__`.
    """

    def __init__(self, method: Callable[..., list[Item]]) -> None:
        self._method = method

    def __get__(self, dataset: object, owner: type | None = None) -> Any:
        if dataset is None:
            return self._method
        asker = sys._getframe(1).f_code
        if "__getitems__" not in asker.co_names and "__getitems__" not in asker.co_consts:
            raise AttributeError("__getitems__ is given only to code that asks for it by name")
        return self._method.__get__(dataset, owner)


class _TemporaryCopy(Subset):
    """Parquet is slow to read at random, so it is read once, in order, into HDF5."""

    def __init__(self, source: Dataset) -> None:
        folder = tempfile.mkdtemp(prefix="ravengen-")
        try:
            copy = open_dataset(export(source, Path(folder, "copy.h5"), progress=True).path)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(self, self._remove, copy, folder, os.getpid())
        super().__init__(copy, np.arange(len(copy)))

    @staticmethod
    def _remove(copy: Dataset, folder: str, owner: int) -> None:
        # A forked worker shares the folder, and Windows cannot delete a file that is open.
        if os.getpid() == owner:
            copy.close()
            shutil.rmtree(folder, ignore_errors=True)

    def __deepcopy__(self, _: object) -> Self:
        # The file must last as long as any loader that reads it.
        return self

    def answered_images(self, rows: Rows) -> tuple[Array, Array]:
        return self._whole.answered_images(rows)


class PuzzleDataset(_Transformed, torch.utils.data.Dataset[Item]):
    """One split of any dataset that ravengen reads.

    Args:
        source: A path, or an open dataset.
        split: "train", "val", "test" or "all".
        configs: The configurations to keep; by default, all.
        size: The side in pixels that panels are resized to; by default, as stored.
        labels: Whether each item ends with a dictionary of attributes and rules.
        transform: Called with each puzzle's resized images; its result takes their place.
    """

    def __init__(
        self,
        source: DatasetLike,
        split: str = "train",
        *,
        configs: str | Iterable[str] = (),
        size: int | None = None,
        labels: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.dataset = open_dataset(source)
        self.size, self.labels = _checked_size(size, self.dataset.family), labels
        self._applied_transform = _checked_transform(transform)
        self.rows = self.dataset.rows(split, configs)
        if not len(self.rows):
            raise RavenError(f"{self.dataset.name} has no {split} puzzles of those configurations")
        if self.dataset.format == "parquet":
            self.dataset = _TemporaryCopy(Subset(self.dataset, self.rows))
            self.rows = np.arange(len(self.rows))
        self._needs_puzzles = labels or not self.dataset.stores_images
        self._held = self._hold() if self._needs_puzzles else None
        if not self.dataset.stores_images:
            _, places = np.unique(self.dataset.listing.config[self.rows], return_index=True)
            _paint_sprites(self._puzzles(self.rows[places]), self.size, self.dataset.size)

    def _hold(self) -> HeldPuzzles:
        spec = self.dataset.spec
        parts = np.array_split(self.rows, len(self.rows) // spec.batch_size(2000) + 1)
        with closing(Workers().map(self.dataset.__getitem__, parts)) as batches:
            return HeldPuzzles(spec, self.rows, map(self._checked_labels, batches))

    def __init_subclass__(cls, **options: Any) -> None:
        # DataLoader and Subset prefer `__getitems__`, and would pass over a newer `__getitem__`.
        super().__init_subclass__(**options)
        methods = {"__getitem__", "__getitems__"}
        newest = next(base for base in cls.__mro__ if methods & vars(base).keys())
        if newest is not PuzzleDataset:
            has_own = "__getitems__" in vars(newest)
            method = cls.__getitems__ if has_own else cls._one_by_one
            cls.__getitems__ = _NotForwarded(method)  # type: ignore[method-assign]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Item:
        item: Item = PuzzleDataset.__getitems__(self, [index])[0]
        return item

    @_NotForwarded
    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        keep_freed_memory()
        rows = self.rows[np.array([int(i) for i in indices], dtype=np.int64)]
        puzzles = self._puzzles(rows) if self._needs_puzzles else None
        if puzzles is None:
            images, target = self.dataset.answered_images(rows)
            panels = resize(images, self.size)
        elif self.dataset.stores_images:
            panels, target = self.dataset.images(rows, puzzles, self.size), puzzles.target
        else:
            panels, target = _panels(puzzles, self.size, self.dataset.size), puzzles.target
        labelled = puzzles if self.labels else None
        return list(_items(panels, target, labelled, self._applied_transform))

    def _one_by_one(self, indices: Sequence[int]) -> list[Item]:
        return [self[index] for index in indices]

    def _puzzles(self, rows: Array) -> Puzzles:
        # Looked up by row, as a subclass may have filtered or reordered `self.rows`.
        held = self._held.get(rows) if self._held else None
        return self._checked_labels(self.dataset[rows]) if held is None else held

    def _checked_labels(self, puzzles: Puzzles) -> Puzzles:
        if self.labels and puzzles.spec.ruled_places and not puzzles.has_attributes.all():
            raise RavenError(
                f"{self.dataset.name} has puzzles without XML, so it has no labels for them"
            )
        return puzzles


class PuzzleStream(_Transformed, torch.utils.data.IterableDataset[Item]):
    """Fresh training puzzles without end, different for each rank, each worker and each pass.

    It skips every context that is in `val` or `test` of the dataset that `generate` makes from
    the same variant and options.

    Args:
        variant: Such as "fair", "sealed" or "iravenx".
        size: The side in pixels that panels are resized to; by default 160.
        labels: Whether each item ends with a dictionary of attributes and rules.
        transform: Called with each puzzle's resized images; its result takes their place.
        rank: This process's rank; by default from `torch.distributed` or the environment.
        options: Those of `Recipe.of`, such as `seed`, `family` and `columns`. `num_samples`,
            `val` and `test` describe the dataset whose puzzles are skipped, and do not limit
            the stream.
    """

    def __init__(
        self,
        variant: str,
        *,
        size: int | None = None,
        labels: bool = False,
        transform: Transform | None = None,
        rank: int | None = None,
        **options: Any,
    ) -> None:
        known = {name for family in families().values() for name in family().options(shaping=True)}
        known |= inspect.signature(Recipe.of).parameters.keys()
        if unknown := sorted(options.keys() - known):
            raise RavenError(
                f"a stream has no option {unknown[0]!r}; it takes those that shape puzzles"
            )
        self.recipe = Recipe.of(variant, **options)
        self.size, self.labels = _checked_size(size, self.recipe.family), labels
        self.rank = None if rank is None else _checked_count("rank", rank)
        self._applied_transform = _checked_transform(transform)
        self._skipped = _held_out_contexts(self.recipe)
        first_block = self._block(self.recipe, next(_block_indices(self.recipe)))
        self._check_some_are_left(first_block)
        _, places = np.unique(first_block.config, return_index=True)
        _paint_sprites(first_block[places], self.size, self.recipe.size)
        self._first_pass = 0
        # The next pass by rank and worker, or -1. Workers get copies of this object, so it lives
        # in shared memory.
        self._passes = torch.full((_RANKS_PER_MACHINE, MAX_WORKERS + 1), -1).share_memory_()
        self._rank_of_process: dict[int | None, int | None] = {}

    def set_epoch(self, epoch: int) -> None:
        """Make pass number `epoch` the next one, as when resuming."""
        self._first_pass = _checked_count("epoch", epoch)
        self._passes[self._rank() % _RANKS_PER_MACHINE] = self._first_pass

    def __iter__(self) -> Iterator[Item]:
        worker = torch.utils.data.get_worker_info()
        rank, lane = self._rank(), worker.id + 1 if worker else 0
        passes = self._passes[rank % _RANKS_PER_MACHINE]
        number = self._first_pass if passes[lane] < 0 else int(passes[lane])
        passes[lane] = number + 1
        name = f"seed {self.recipe.seed}, rank {rank}, worker {lane}, pass {number}"
        return self._puzzles(replace(self.recipe, seed=xxh3_64_intdigest(name.encode()) >> 1))

    def _puzzles(self, recipe: Recipe) -> Iterator[Item]:
        for index in _block_indices(recipe):
            keep_freed_memory()
            block = self._block(recipe, index)
            for first in range(0, len(block), _STREAM_BATCH):
                puzzles = block[first : first + _STREAM_BATCH]
                panels = _panels(puzzles, self.size, recipe.size)
                labelled = puzzles if self.labels else None
                yield from _items(panels, puzzles.target, labelled, self._applied_transform)

    def _block(self, recipe: Recipe, index: Array) -> Puzzles:
        """The puzzles with each `index` that are not skipped. Twins stay or go together."""
        configs = np.array([recipe.spec.configurations.index(c) for c in recipe.configurations])
        block = sample_at(recipe, configs[index // recipe.twin_count % len(configs)], index)
        keys = attribute_keys(block).context
        is_held_out = self._skipped.searchsorted(keys, "right") > self._skipped.searchsorted(keys)
        if not is_held_out.any():
            return block
        return block[
            ~is_held_out.reshape(-1, recipe.twin_count).any(axis=1).repeat(recipe.twin_count)
        ]

    def _check_some_are_left(self, block: Puzzles) -> None:
        left = [c for c, _ in block.by_configuration()]
        if spent := [c.title for c in self.recipe.configurations if c not in left]:
            raise RavenError(
                f"{spent[0]}: val and test hold all or nearly all puzzles that these rules and "
                "ranges allow, so none is left to train on. Widen them, or lower num_samples"
            )

    def _rank(self) -> int:
        if self.rank is not None:
            return self.rank
        rank, parent = _distributed_rank(), multiprocessing.parent_process()
        if rank is None and parent and torch.utils.data.get_worker_info():
            rank = self._rank_of_process.get(parent.pid)
        return _environment_rank() if rank is None else rank

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is no member of the process group, so it is told its parent's rank.
        return {**vars(self), "_rank_of_process": {os.getpid(): _distributed_rank()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A plain pickle or a deep copy comes back in private memory.
        self._passes.share_memory_()


def _block_indices(recipe: Recipe) -> Iterator[Array]:
    start, size = FIRST_STREAM_INDEX, recipe.spec.batch_size(_FIRST_BLOCK)
    while True:
        yield np.arange(start, start + size)
        start, size = start + size, recipe.spec.batch_size(_LARGEST_BLOCK)


def _distributed_rank() -> int | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    return None


def _environment_rank() -> int:
    for name in _RANK_VARIABLES:
        if text := os.environ.get(name):
            try:
                return int(text)
            except ValueError:
                raise RavenError(f"the variable {name} is {text!r}, not a rank") from None
    return 0


def _checked_count(name: str, value: int) -> int:
    if not (isinstance(value, int | np.integer) and 0 <= value < 2**62):
        raise RavenError(f"{name} must be a whole number from 0 up, not {value!r}")
    return int(value)


def _held_out_contexts(recipe: Recipe) -> Array:
    """The sorted context keys of `val` and `test` in the recipe's dataset."""
    if not recipe.val + recipe.test:
        return np.empty(0, np.uint64)
    if len(recipe) * (recipe.val + recipe.test) > 10 * _MAX_SKIPPED:
        raise RavenError(f"a stream can skip at most {_MAX_SKIPPED:,} puzzles of val and test")
    try:
        # Every rank does this at the same time, so each keeps to one core.
        recipe = with_separate_splits(recipe, Workers(1))
    except RavenError as error:
        raise RavenError(
            "a stream skips val and test of the dataset with the same options, here with "
            f"num_samples={recipe.num_samples}, and that dataset cannot be made: {error}"
        ) from None
    keys = []
    for rows in spans(range(len(recipe)), recipe.spec.batch_size(10_000)):
        config, index = recipe.locate(np.array(rows))
        held_out = recipe.split_of(index) > 0
        keys.append(attribute_keys(sample_at(recipe, config[held_out], index[held_out])).context)
    # A smaller dataset with these options redraws less often, so the earlier draws count too.
    redraws, twins = Counter(recipe.redrawn), recipe.twin_count
    for times in range(max(redraws.values(), default=0)):
        redrawn = tuple(puzzle for puzzle in redraws if redraws[puzzle] > times)
        config, number = np.repeat(redrawn, twins, axis=0).T
        index = number * twins + np.arange(len(number)) % twins
        earlier = sample_at(replace(recipe, redrawn=redrawn * times), config, index)
        keys.append(attribute_keys(earlier).context)
    return np.unique(np.concatenate(keys))

"""Generate a dataset: whole, or in shards."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ravengen.dataset import Generated
from ravengen.errors import RavenError
from ravengen.formats import open_dataset
from ravengen.formats.shards import shard_files, shard_name, shard_rows
from ravengen.output import Output
from ravengen.provenance import MAX_SHARDS
from ravengen.puzzles import Puzzles
from ravengen.recipe import Recipe
from ravengen.separation import with_separate_splits
from ravengen.storing import Written, store
from ravengen.workers import Workers


def sample(variant: str, **options: Any) -> Puzzles:
    """A whole dataset in memory, without pixels. `options` are those of `Recipe.of`."""
    return Generated(with_separate_splits(Recipe.of(variant, **options), Workers()))[:]


def generate(
    variant: str | Recipe,
    out: str | os.PathLike[str] | None = None,
    *,
    format: str = "h5",
    images: bool = True,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    shard: tuple[int, int] | None = None,
    shards: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Written:
    """Write a dataset, by default to `data/<variant>-seed<seed>.h5`.

    `options` are those of `Recipe.of`: `seed`, `num_samples`, `configs` and so on. With
    `shard=(i, n)` or `shards=n`, `out` is a folder that gets that shard, or all that it lacks.
    """
    recipe = (
        replace(variant, **options)
        if isinstance(variant, Recipe)
        else Recipe.of(variant, **options)
    )
    output, pool = Output(Path(), format, images, force), Workers(workers, scheduler)
    dataset = Generated(with_separate_splits(recipe, Workers(workers)))
    is_sharded = shard is not None or shards is not None
    if out is None:
        out = Path("data", dataset.name + ("-shards" if is_sharded else output.writer.suffix))
    output = output.at(Path(out) if is_sharded else out, dataset.name)
    if is_sharded:
        return _generate_shards(
            dataset, output, pool, _shards_asked(recipe, shard, shards), progress
        )
    return store(dataset, output, pool, progress=progress)


def _shards_asked(
    recipe: Recipe, shard: tuple[int, int] | None, shards: int | None
) -> list[tuple[int, int]]:
    if shard is not None and shards is not None:
        raise RavenError("give --shard I/N for one shard or --shards N for all, not both")
    pair: Any = (0, shards) if shard is None else shard
    if np.shape(pair) != (2,) or np.asarray(pair).dtype.kind != "i":
        raise RavenError(f"expected shard=(i, n) or shards=n, not {shard or shards!r}")
    number, total = np.asarray(pair).tolist()
    most = min(MAX_SHARDS, len(recipe) // recipe.family_size)
    if not 1 <= total <= most:
        raise RavenError(f"this dataset can have 1 to {most:,} shards, not {total}")
    if not 0 <= number <= total:
        raise RavenError(f"there is no shard {number} of {total}")
    # Job arrays count from 0 or from 1, and both cover every shard if 0 stands for the last.
    return [(number or total, total)] if shard else [(n, total) for n in range(1, total + 1)]


def _generate_shards(
    dataset: Generated,
    output: Output,
    workers: Workers,
    asked: list[tuple[int, int]],
    progress: bool,
) -> Written:
    folder, total = output.path, asked[0][1]
    if output.format != "h5":
        raise RavenError("shards are HDF5 files; generate them, then export the folder")
    if folder.is_file():
        raise RavenError(f"{folder} is a file, and shards go into a folder")

    def made_alike(path: Path) -> bool:
        stored = open_dataset(path)
        made, wanted = stored.provenance, dataset.provenance
        same = (made.recipe, made.generator_version) == (wanted.recipe, wanted.generator_version)
        return same and stored.stores_images == output.images

    present = shard_files(folder)
    if other := next((p for p in present if not p.name.endswith(f"-of-{total:05}.h5")), None):
        raise RavenError(
            f"{other} is from a run with another number of shards; choose another output"
        )
    asked_paths = {folder / shard_name(*shard): shard for shard in asked}
    # Shards are replaced one by one, so another dataset would be left half replaced.
    for path in [*present[:1], *asked_paths.keys() & set(present)]:
        try:
            is_other = not made_alike(path)
        except RavenError as error:
            raise RavenError(f"{error}. Delete that shard, and run this again") from None
        if is_other:
            raise RavenError(f"{path} is from another dataset; choose another output, or delete it")
    made = 0
    for path, shard in asked_paths.items():
        if output.force or not path.exists():
            rows = shard_rows(dataset.recipe, *shard)
            provenance = replace(dataset.provenance, shard=shard)
            own = replace(output, path=path)
            store(dataset, own, workers, rows=rows, provenance=provenance, progress=progress)
            made += len(rows)
    path = folder if len(asked) == total else folder / shard_name(*asked[0])
    return Written(path, open_dataset(path).provenance, made)

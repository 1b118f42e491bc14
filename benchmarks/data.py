"""A dataset as the harness holds it. Models get `Split`s, which reach only their own rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from io import BytesIO
from itertools import combinations
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from baselines.checkpoints import short_hash
from baselines.interface import Split
from benchmarks.results import Source
from ravengen.core.arrays import Array, groups, spans
from ravengen.core.hashing import key_table, panel_hashes
from ravengen.core.puzzles import Puzzles
from ravengen.core.recipe import Recipe
from ravengen.core.spec import SPLITS
from ravengen.errors import RavenError
from ravengen.io.dataset import Dataset, Subset, digest_rows
from ravengen.io.formats import open_or_generate
from ravengen.io.generated import Generated
from ravengen.io.provenance import digest, fingerprint_of, remake_command
from ravengen.io.write.staging import write_file
from ravengen.runtime.workers import Workers
from ravengen.version import __version__

DataLike = str | Recipe
QUICK_SAMPLES = 300
MAX_PUZZLES = 5_000_000
CACHED_FROM = 20_000


class Shortcuts(msgspec.Struct):
    """What the audit's attacks score without solving the puzzles. `Result` explains each."""

    candidate_only_accuracy: float
    candidate_only_per_configuration: dict[str, float] = {}
    last_row_accuracy: float | None = None


def open_data(data: DataLike) -> Dataset:
    """The dataset that `data` names. A recipe's is only to look at, as its splits may overlap."""
    return Generated(data, as_is=True) if isinstance(data, Recipe) else open_or_generate(data)


@lru_cache(maxsize=256)
def drawable(recipe: Recipe) -> Recipe:
    """The `recipe`, unless it has limits that would fail only while drawing."""
    Generated(replace(recipe, num_samples=10), as_is=True)[:]
    return recipe


def restricted(dataset: Dataset, configs: Sequence[str]) -> Dataset:
    """The `dataset`, cut down to these `configs` if there are any."""
    for name in configs:
        if not len(dataset.rows(configs=name)):
            raise RavenError(f"{dataset.name} has no {name} puzzles")
    return Subset(dataset, dataset.rows(configs=configs)) if configs else dataset


def _quick_rows(dataset: Dataset) -> Array:
    """The first rows of each configuration, with its splits in proportion and none tiny."""
    kept = []
    for _, rows in groups(dataset.listing.config):
        for _, own in groups(dataset.listing.split[rows]):
            count = max(round(QUICK_SAMPLES * len(own) / len(rows)), QUICK_SAMPLES // 5)
            kept.append(rows[own[:count]])
    return np.sort(np.concatenate(kept))


def drawn_split(puzzles: Puzzles, size: int) -> Split:
    """`puzzles` whose pictures, if their family has any, are drawn on demand at `size` px."""
    if puzzles.family.has_pictures:
        return Split(puzzles, lambda wanted: puzzles[wanted].draw(size), size)
    return Split(puzzles, lambda wanted: puzzles.family.values(puzzles[wanted]))


def _is_undrawn(dataset: Dataset) -> bool:
    is_generated = dataset.format == Generated.format and not dataset.may_have_foreign_pixels
    return is_generated and dataset.family.has_pictures


def _read(dataset: Dataset, with_keys: bool, rows: range) -> tuple[Puzzles, Array, int]:
    puzzles, foreign = dataset[rows], list[int | None]()
    if not with_keys:
        return puzzles, np.empty(0, np.uint64), digest_rows(dataset, rows, puzzles)
    hashes = None
    if dataset.family.has_pictures and not _is_undrawn(dataset):
        images = dataset.each_image(rows, puzzles, foreign)
        hashes = np.array([panel_hashes(image) for image in images], np.uint64)
    return puzzles, key_table(puzzles, hashes), digest(puzzles, dataset.size, foreign)


def _read_all(dataset: Dataset, with_keys: bool) -> tuple[Puzzles, Array, str]:
    puzzles, keys, total = Puzzles.blank(dataset.spec, len(dataset)), [], 0
    batches = spans(range(len(dataset)))
    parts = Workers().map(partial(_read, dataset, with_keys), batches)
    for span, (batch, batch_keys, share) in zip(batches, parts, strict=True):
        puzzles[span.start : span.stop] = batch
        keys.append(batch_keys)
        total += share
    return puzzles, np.concatenate(keys), fingerprint_of(total)


def _read_with_cache(dataset: Dataset, file: Path, cache: Path) -> tuple[Puzzles, Array, str]:
    """Hashing every picture of a large file takes long, so it is done once until that changes."""
    stat = file.stat()
    stamp = str(file.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    path = cache / ".keys" / f"{short_hash(stamp, __version__)}.npz"
    with suppress(OSError, ValueError, KeyError, BadZipFile), np.load(path) as kept:
        return dataset.load(), kept["keys"], str(kept["fingerprint"])
    puzzles, keys, fingerprint = _read_all(dataset, with_keys=True)
    np.savez(content := BytesIO(), keys=keys, fingerprint=fingerprint)
    write_file(path, content.getvalue())
    return puzzles, keys, fingerprint


def refuse_duplicates(sources: Sequence[str], option: str) -> None:
    """Open each dataset, and refuse two with the same puzzles, whose results would be one."""
    datasets = [(source, open_or_generate(source)) for source in sources]
    for (first, one), (second, other) in combinations(datasets, 2):
        alike = (len(one), one.recipe) == (len(other), other.recipe)
        if first == second or (alike and one.measure_fingerprint() == other.measure_fingerprint()):
            raise RavenError(f"{option} names the same puzzles twice: {first} and {second}")


@dataclass(frozen=True)
class Data:
    dataset: Dataset
    puzzles: Puzzles
    keys: Array
    """The `key_table`, for finding a puzzle in other data."""
    fingerprint: str
    part: str | None = None
    """In words, how it is less than the dataset of its name."""
    prompt_options: tuple[str, ...] | None = None
    """The options for prompts that take effect; by default, all."""

    @classmethod
    def load(
        cls,
        data: DataLike | Dataset,
        quick: bool = False,
        with_keys: bool = True,
        configs: Sequence[str] = (),
        cache: Path | None = None,
    ) -> "Data":
        """Read every puzzle of a dataset, but keep no pictures.

        Args:
            data: A dataset, a path, a recipe or a variant's name.
            quick: Keep only a few hundred puzzles of each configuration.
            with_keys: Without them it draws less, but cannot be checked for overlap.
            configs: Keep only these configurations.
            cache: A folder in which to keep the hashes of a large file.
        """
        whole = data if isinstance(data, Dataset) else open_or_generate(data)
        dataset, words = restricted(whole, configs), []
        if len(present := groups(dataset.listing.config)) < len(groups(whole.listing.config)):
            words.append(", ".join(dataset.configurations[config].title for config, _ in present))
        if isinstance(data, Recipe) and data.num_samples != Recipe.num_samples:
            words.append(f"{data.num_samples:,} per configuration")
        if quick and len(dataset) > 7 * QUICK_SAMPLES:
            dataset = Subset(dataset, _quick_rows(dataset))
        if len(dataset) > MAX_PUZZLES:
            raise RavenError(
                f"{dataset.name} has {len(dataset):,} puzzles; "
                f"the harness holds up to {MAX_PUZZLES:,}"
            )
        is_large = dataset is whole and dataset.stores_images and len(dataset) >= CACHED_FROM
        if cache and with_keys and is_large and dataset.path and dataset.path.is_file():
            read = _read_with_cache(dataset, dataset.path, cache)
        else:
            read = _read_all(dataset, with_keys)
        return cls(dataset, *read, "; ".join(words) or None)

    @property
    def options(self) -> dict[str, Any]:
        """The family's options that differ from its defaults, and take effect."""
        family = self.dataset.family
        options, defaults = family.options(), type(family)().options()
        if self.prompt_options is not None:
            applied = {*family.options(shaping=True), *self.prompt_options}
            options = {name: value for name, value in options.items() if name in applied}
        return {name: value for name, value in options.items() if value != defaults[name]}

    @property
    def identity(self) -> object:
        """The same for the same puzzles with the same options."""
        return (self.fingerprint, self.options) if self.options else self.fingerprint

    @property
    def is_undrawn(self) -> bool:
        """Whether its `keys` leave out the pictures, as its recipe can draw them at any time."""
        return _is_undrawn(self.dataset)

    def pixel_keys(self, rows: Array) -> Array:
        """The `keys` of these `rows`, with their pictures hashed in any case."""
        if not self.is_undrawn or not len(rows):
            return self.keys[rows]
        puzzles = self.puzzles[rows]
        hashes = [panel_hashes(image) for image in self.dataset.each_image(rows, puzzles)]
        return key_table(puzzles, np.array(hashes, np.uint64))

    def rows(self, split: str) -> Array:
        """The rows of a split, or of "all"."""
        return np.flatnonzero((split == "all") | (np.array(SPLITS)[self.puzzles.split] == split))

    def split(self, rows: Array) -> Split:
        """What a model can reach of these `rows`."""
        puzzles, dataset = self.puzzles[rows], self.dataset
        if dataset.stores_images:
            return Split(puzzles, lambda wanted: dataset.images(rows[wanted]))
        return drawn_split(puzzles, dataset.size)

    def source(self, split: str, count: int) -> Source:
        recipe = self.dataset.recipe
        return Source(
            name=self.dataset.name,
            variant=self.dataset.variant,
            generator_seed=recipe.seed if recipe else None,
            generator_version=self.dataset.provenance.generator_version,
            fingerprint=self.fingerprint,
            split=split,
            count=count,
            command=remake_command(recipe) if recipe else None,
            family=self.dataset.family.name,
            options=self.options,
            part=self.part,
        )

    def shortcuts(self, split: str, out: Path) -> Shortcuts:
        """The audit's figures for a `split`. Runs into one folder `out` measure them once."""
        key = short_hash(self.fingerprint, split, __version__, Shortcuts.__struct_fields__)
        path = out / ".audits" / f"{key}.json"
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=Shortcuts)
        from ravengen.auditing.run import shortcut_accuracies  # noqa: PLC0415 (slow to import)

        found = shortcut_accuracies(Subset(self.dataset, self.rows(split)))
        figures = Shortcuts(*(getattr(found, name) for name in Shortcuts.__struct_fields__))
        write_file(path, msgspec.json.encode(figures))
        return figures

"""PGM's npz files in a folder or an archive, read by row."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ravengen.core.arrays import Array
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import PlainConfiguration
from ravengen.io.base import reading
from ravengen.io.codecs.npz import NpzFile
from ravengen.io.dataset import Dataset, Listing, Rows
from ravengen.io.files import naming
from ravengen.io.files.source import Source
from ravengen.io.files.tree import Tree
from ravengen.io.npz.arrays import read_target
from ravengen.io.npz.listing import several_datasets
from ravengen.io.pgm.arrays import KNOWN_ARRAYS, read_image, read_labels
from ravengen.io.pgm.names import parse_name, several_regimes, spec_of, split_of
from ravengen.io.provenance import Provenance


def has_pgm_files(source: Source) -> bool:
    """Whether it has files that are named as PGM's are. Beside RAVEN's, they are refused."""
    names = source.files(".npz")
    example = next((name for name in names if parse_name(name)), None)
    if example and (other := next((name for name in names if "/RAVEN_" in f"/{name}"), None)):
        raise several_datasets(example, other)
    return example is not None


def _originals(names: list[str]) -> tuple[PlainConfiguration, dict[int, str]]:
    """The regime, and each puzzle's file by its number. Caches and nested copies are left out."""
    folders = defaultdict(list)
    for name in names:
        if parsed := parse_name(name):
            folders[name.rpartition("/")[0]].append((name, *parsed))
    kept = [folder for folder in folders if not naming.looks_like_cache(folder)] or list(folders)
    kept.sort(key=lambda folder: (len(Path(folder).parts), folder))
    example, regime, _ = folders[kept[0]][0]
    files: dict[int, str] = {}
    for folder in kept:
        repeated = next((files[number] for _, _, number in folders[folder] if number in files), "")
        is_copy = repeated and repeated.count("/") < len(Path(folder).parts)
        for name, own_regime, number in folders[folder]:
            if own_regime != regime:
                raise several_regimes(example, name)
            if not is_copy and files.setdefault(number, name) != name:
                raise several_datasets(files[number], name)
    return regime, files


class PgmNpzDataset(Dataset):
    format = "npz"
    stores_images = True

    def __init__(self, path: Path, tree: Tree, names: list[str]) -> None:
        self._tree = tree
        with reading(path):
            regime, files = _originals(names)
        self._numbers = np.array(sorted(files, key=lambda number: (split_of(number), number)))
        self._names = [files[number] for number in self._numbers.tolist()]
        self._stamps = np.fromiter(map(self._stamp, self._names), np.uint64)
        self.cautions = tuple(naming.skipped_note(names, set(self._names)))
        with self._npz(0) as npz:
            size = read_image(npz, None).shape[-1]
        spec = spec_of(regime)
        self._config = spec.configurations.index(regime)
        super().__init__(path, Provenance(None, size, spec, notes=self.cautions), len(files))

    def _stamp(self, name: str) -> int:
        with reading(f"{self._tree.path}/{name}"):
            return self._tree.stamp(name)

    @contextmanager
    def _npz(self, row: int) -> Iterator[NpzFile]:
        name = self._names[row]
        with reading(f"{self._tree.path}/{name}"):
            yield NpzFile(self._tree.read(name, expected=self._stamps.item(row)))

    def close(self) -> None:
        self._tree.close()

    def _read(self, rows: Array) -> Puzzles:
        puzzles = Puzzles.blank(self.spec, len(rows))
        puzzles.config[:], puzzles.index[:] = self._config, self._numbers[rows]
        puzzles.split[:] = split_of(puzzles.index)
        for i, row in enumerate(rows.tolist()):
            with self._npz(row) as npz:
                read_labels(npz, puzzles, i)
                self._unread |= npz.names - KNOWN_ARRAYS
        return puzzles

    def answered_images(self, rows: Rows) -> tuple[Array, Array]:
        rows = self._checked(rows)
        images = np.empty((len(rows), *self.image_shape), dtype=np.uint8)
        target = np.empty(len(rows), dtype=np.int8)
        for i, row in enumerate(rows.tolist()):
            with self._npz(row) as npz:
                images[i], target[i] = read_image(npz, self.size), read_target(npz)
        return images, target

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        return self.answered_images(rows)[0]

    def _list(self) -> Listing:
        return Listing(np.full(len(self), self._config), self._numbers, split_of(self._numbers))

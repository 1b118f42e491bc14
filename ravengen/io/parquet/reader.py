"""Reading Parquet in the columns of `HuggingFaceM4/RAVEN`."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ravengen.core.arrays import Array
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import MAX_SIZE, MIN_SIZE
from ravengen.errors import RavenError, require
from ravengen.families.raven.features import find_rule_params
from ravengen.families.raven.grammar import CONFIGURATIONS, Configuration
from ravengen.io.base import PerProcess, checked_level, reading
from ravengen.io.codecs.png import decode_png
from ravengen.io.dataset import Dataset, Listing
from ravengen.io.files import naming
from ravengen.io.files.provenance_file import read_provenance
from ravengen.io.files.stamps import Stamped
from ravengen.io.files.tree import Tree
from ravengen.io.npz import meta
from ravengen.io.npz.xml_reader import read_xml
from ravengen.io.parquet.listing import without_copies
from ravengen.io.provenance import Provenance

_MAX_GROUP_BYTES = 2**30
# Each open file keeps a row group in memory.
_MAX_OPEN = 8
_NEEDED_COLUMNS = ("panels", "choices", "target", "id")
_KNOWN_COLUMNS = {*_NEEDED_COLUMNS, "metadata", *meta.ARRAYS}


class ParquetFile:
    """One Parquet file."""

    def __init__(self, path: Path) -> None:
        parquet = require("pyarrow.parquet", "parquet")
        self.path = path
        self.file = parquet.ParquetFile(
            path, page_checksum_verification=True, arrow_extensions_enabled=False
        )
        self.columns = self.file.schema_arrow.names
        for name in _NEEDED_COLUMNS:
            if name not in self.columns:
                raise RavenError(
                    f"it has no column '{name}', so it is neither RAVEN's Parquet nor PGM's"
                )
        row_groups = [self.file.metadata.row_group(i) for i in range(self.file.num_row_groups)]
        if any(group.total_byte_size > _MAX_GROUP_BYTES for group in row_groups):
            raise RavenError("a row group is over the limit of 1 GB")
        self._starts = [0, *accumulate(group.num_rows for group in row_groups)]
        if self._starts[-1] * 100 > path.stat().st_size:
            raise RavenError(
                f"it claims {self._starts[-1]:,} puzzles, which a file of its size cannot hold"
            )
        self._kept: dict[str, tuple[int, Any]] = {}

    def cell(self, row: int, column: str) -> Any:
        """An Arrow scalar. Each column keeps the group of rows that it read last."""
        number = bisect_right(self._starts, row) - 1
        if self._kept.get(column, (-1,))[0] != number:
            group = self.file.read_row_group(number, [column], use_threads=False)
            self._kept[column] = number, group.column(0)
        return self._kept[column][1][row - self._starts[number]]

    def value(self, row: int, column: str) -> Any:
        return self.cell(row, column).as_py() if column in self.columns else None

    def close(self) -> None:
        self.file.close()


def has_raven_columns(path: Path) -> bool:
    """Whether the Parquet file at `path` opens and holds puzzles."""
    with suppress(RavenError), reading(path):
        ParquetFile(path).close()
        return True
    return False


def _is_another_table(path: Path) -> bool:
    """Whether it is sound but has no panels, like a table of features or results."""
    with suppress(RavenError), reading(path):
        return "panels" not in require("pyarrow.parquet", "parquet").read_schema(path).names
    return False


class ParquetDataset(Dataset):
    """Rows go by configuration and id, as in the other formats, whichever file they lie in."""

    format = "parquet"
    stores_images = True

    def __init__(self, path: Path, tree: Tree, names: list[str]) -> None:
        require("pyarrow.parquet", "parquet")
        provenance, prefix = self._recorded(tree, names)
        self._spec = provenance.spec
        files = [name for name in names if name.endswith(".parquet")]
        files = [name for name in files if not _is_another_table(tree.path / name)] or files
        with reading(path):
            stamped = {name: Stamped(tree.path / name) for name in files}
        namer = self._namer = naming.Namer(self._spec.configurations)
        read = without_copies(files, namer, lambda name: self._list_file(tree.path / name))
        if not all(name.startswith(prefix) for name in read):
            provenance = Provenance(spec=provenance.spec)
        self._paths = [tree.path / name for name in read]
        self._stamped = [stamped[name] for name in read]
        self._files = [PerProcess(partial(ParquetFile, file.path)) for file in self._stamped]
        self._open: list[int] = []
        table = np.concatenate(
            [np.insert(lines, 3, number, axis=0) for number, lines in enumerate(read.values())], 1
        )
        if not table.size:
            raise RavenError(f"{path}: it holds no puzzles")
        table = table[:, np.lexsort(table[2::-1])]
        if (twice := np.flatnonzero((np.diff(table[:3]) == 0).all(axis=0))).size:
            first, second = (self._paths[n] for n in table[3, twice[0] : twice[0] + 2])
            raise RavenError(
                f"{first} and {second} both hold id {table[1, twice[0]]}; name one dataset"
            )
        table[1], renumbered = naming.unique_numbers(*table[:3])
        self._table = table[:, self._row_order(table)]
        self.cautions = (*naming.skipped_note(names, set(read)), *renumbered)
        self._recorded_fingerprint = provenance.fingerprint
        provenance = replace(
            provenance,
            size=len(self._panels(0, None)[0]),
            notes=tuple(dict.fromkeys([*provenance.notes, *self.cautions])),
            fingerprint=None,
        )
        super().__init__(path, provenance, table.shape[1])

    def _recorded(self, tree: Tree, names: list[str]) -> tuple[Provenance, str]:
        return read_provenance(tree, names)

    def _row_order(self, table: Array) -> Array:
        """From a table that is sorted by configuration and id."""
        return np.arange(table.shape[1])

    def close(self) -> None:
        for file in self._files:
            file.close()

    @contextmanager
    def _line(self, row: int) -> Iterator[tuple[ParquetFile, int]]:
        """The file that holds a row, and its place there."""
        _, index, _, number, line = self._table[:, row].tolist()
        if number not in self._open:
            self._open.append(number)
            if len(self._open) > _MAX_OPEN:
                self._files[self._open.pop(0)].close()
        with reading(f"{self._paths[number]}, id {index}"), self._stamped[number].unchanged():
            yield self._files[number].get(), line

    def _list_file(self, path: Path) -> Array:
        """The configuration, index, split and line of each of a file's puzzles."""
        with reading(path), closing(ParquetFile(path)) as file:
            # Arrow's own conversion to NumPy would import pandas.
            if not (ids := file.file.read(["id"], use_threads=False)["id"].to_pylist()):
                return np.empty((4, 0), dtype=np.int64)
            index = np.array(ids).astype(np.int64, casting="safe")
            self._spec.check("index", index)
            if (split := self._namer.path(path.absolute().parts[-2:]).split) == naming.UNKNOWN:
                raise RavenError("its name says neither train, validation nor test")
            columns = *self._identify(file, index, split), split, np.arange(len(index))
            return np.stack(np.broadcast_arrays(*columns))

    def _identify(self, file: ParquetFile, ids: Array, split: int) -> tuple[int, Array]:
        """A file's configuration, and the number of each of its puzzles."""
        self._unread |= set(file.columns) - _KNOWN_COLUMNS
        self._unread |= meta.unread_rows(np.array(file.value(0, "meta_matrix")))
        named = self._namer.path(file.path.absolute().parts[-3:-1]).config
        return self._spec.configurations.index(self._configuration_of(file, named)), ids

    def _configuration_of(self, file: ParquetFile, named: int) -> Configuration:
        """By its first puzzle. The one `named` in its path settles what that leaves open."""
        expected = None if named == naming.UNKNOWN else self._spec.configurations[named]
        if expected and expected not in CONFIGURATIONS:
            return expected
        if xml := file.value(0, "metadata"):
            return read_xml(xml.encode(), Puzzles.blank(self._spec, 1), 0, None)
        if structure := file.value(0, "structure"):
            return meta.configuration_named(structure[0], None)
        if expected is None:
            raise RavenError("neither its folder nor a 'structure' column names its configuration")
        return expected

    def _in_file_order(self, rows: Array) -> list[int]:
        order: list[int] = np.lexsort(self._table[:2:-1, rows]).tolist()
        return order

    def _panels(self, row: int, size: int | None) -> list[Array]:
        with self._line(row) as (file, line):
            panels, choices = (
                file.cell(line, column).values.field("bytes").to_pylist()
                for column in ("panels", "choices")
            )
            if len(panels) != 8 or len(choices) != 8:
                raise RavenError("it needs 8 panels and 8 choices")
            images = [decode_png(png, MAX_SIZE) for png in panels + choices]
            side = size or len(images[0])
            if side < MIN_SIZE or any(image.shape != (side, side) for image in images):
                raise RavenError(f"panels must be squares of one size, {MIN_SIZE} to {MAX_SIZE} px")
            return images

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        images = np.empty((len(rows), *self.image_shape), dtype=np.uint8)
        for i in self._in_file_order(rows):
            np.concatenate(self._panels(rows[i], self.size), out=images[i].reshape(-1, self.size))
        return images

    def _read(self, rows: Array) -> Puzzles:
        puzzles = Puzzles.blank(self.spec, len(rows))
        puzzles.config[:], puzzles.index[:], puzzles.split[:] = self._table[:3, rows]
        for i in self._in_file_order(rows):
            with self._line(rows[i]) as (file, line):
                if not isinstance(target := file.value(line, "target"), int | float):
                    raise RavenError(f"its 'target' is {target!r:.40}, not a number")
                puzzles.target[i] = checked_level("target", target)
                self._read_labels(file, line, puzzles, i)
        self._complete(puzzles)
        return puzzles

    def _read_labels(self, file: ParquetFile, line: int, into: Puzzles, row: int) -> None:
        if xml := file.value(line, "metadata"):
            read_xml(xml.encode(), into, row, self._spec.configurations[into.config[row]])
        elif matrix := file.value(line, "meta_matrix"):
            into.rules[row], into.layout_attr[row] = meta.read_meta_matrix(np.array(matrix))

    def _complete(self, puzzles: Puzzles) -> None:
        """Fill in what follows from the stored labels."""
        find_rule_params(puzzles)

    def _list(self) -> Listing:
        return Listing(*self._table[:3])

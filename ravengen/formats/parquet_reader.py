"""Reading Parquet in the columns of `HuggingFaceM4/RAVEN`."""

import re
from bisect import bisect_right
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ravengen.arrays import Array
from ravengen.dataset import Dataset, Listing
from ravengen.errors import RavenError, require
from ravengen.formats import published_meta as meta
from ravengen.formats.base import PerProcess, check_column, checked_level, reading
from ravengen.formats.published_xml_reader import read_xml
from ravengen.formats.tree import Folder, read_provenance
from ravengen.grammar import SPLITS, Configuration
from ravengen.puzzles import Puzzles
from ravengen.recipe import MAX_SIZE, MIN_SIZE
from ravengen.rendering.png import decode_png

_MAX_GROUP_BYTES = 2**30
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|val|test)(?:idation)?(?![a-z])")


class _File:
    """One Parquet file."""

    def __init__(self, path: Path) -> None:
        parquet = require("pyarrow.parquet", "parquet")
        self.file = parquet.ParquetFile(
            path, page_checksum_verification=True, arrow_extensions_enabled=False
        )
        self.columns = self.file.schema_arrow.names
        for name in ("panels", "choices", "target", "id"):
            if name not in self.columns:
                raise RavenError(f"it has no column '{name}', so it is not RAVEN's Parquet form")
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


class ParquetDataset(Dataset):
    """Rows go by configuration and id, as in the other formats, whichever file they lie in."""

    format = "parquet"
    stores_images = True

    def __init__(self, path: Path, tree: Folder, names: list[str]) -> None:
        require("pyarrow.parquet", "parquet")
        provenance = read_provenance(tree, names)
        self._catalogue = provenance.catalogue
        self._paths = [tree.path / name for name in sorted(names) if name.endswith(".parquet")]
        self._files = [PerProcess(partial(_File, path.absolute())) for path in self._paths]
        table = np.concatenate(
            [self._list_file(number) for number in range(len(self._paths))], axis=1
        )
        if not table.size:
            raise RavenError(f"{path}: it holds no puzzles")
        self._table = table = table[:, np.lexsort(table[2::-1])]
        if (twice := np.flatnonzero((np.diff(table[:3]) == 0).all(axis=0))).size:
            first, second = (self._paths[n] for n in table[3, twice[0] : twice[0] + 2])
            raise RavenError(
                f"{first} and {second} both hold id {table[1, twice[0]]}; name one dataset"
            )
        size = len(self._panels(0, None)[0])
        super().__init__(path, replace(provenance, size=size, fingerprint=None), table.shape[1])

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _list_file(self, number: int) -> Array:
        """The configuration, index, split, file and line of each of a file's puzzles."""
        path = self._paths[number]
        with reading(path):
            file = self._files[number].get()
            # Arrow's own conversion to NumPy would import pandas.
            if not (ids := file.file.read(["id"], use_threads=False)["id"].to_pylist()):
                return np.empty((5, 0), dtype=np.int64)
            index = np.array(ids).astype(np.int64, casting="safe")
            check_column("index", index, 0)
            split = _SPLIT_IN_NAME.search(path.name) or _SPLIT_IN_NAME.search(path.parent.name)
            if not split:
                raise RavenError("its name says neither train, validation nor test")
            config = self._catalogue.index(self._configuration_of(path, file))
            columns = config, index, SPLITS.index(split[1]), number, np.arange(len(index))
            return np.stack(np.broadcast_arrays(*columns))

    def _configuration_of(self, path: Path, file: _File) -> Configuration:
        """By the file's folder, or else by its first puzzle."""
        folders = [folder.name for folder in path.absolute().parents[:2]]
        if named := next((c for c in self._catalogue if c.name in folders), None):
            return named
        if xml := file.value(0, "metadata"):
            return read_xml(xml.encode(), Puzzles.blank(self._catalogue, 1), 0, None)
        return meta.configuration_named(file.value(0, "structure")[0], None)

    def _in_file_order(self, rows: Array) -> list[int]:
        order: list[int] = np.lexsort(self._table[:2:-1, rows]).tolist()
        return order

    def _panels(self, row: int, size: int | None) -> list[Array]:
        number, line = self._table[3:, row].tolist()
        with reading(f"{self._paths[number]}, id {self._table[1, row]}"):
            file = self._files[number].get()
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
        images = np.empty((len(rows), 16, self.size, self.size), dtype=np.uint8)
        for i in self._in_file_order(rows):
            np.concatenate(self._panels(rows[i], self.size), out=images[i].reshape(-1, self.size))
        return images

    def _read(self, rows: Array) -> Puzzles:
        puzzles = Puzzles.blank(self.configurations, len(rows))
        puzzles.config[:], puzzles.index[:], puzzles.split[:], numbers, lines = self._table[:, rows]
        for i in self._in_file_order(rows):
            with reading(f"{self._paths[numbers[i]]}, id {puzzles.index[i]}"):
                file, line = self._files[numbers[i]].get(), int(lines[i])
                if not isinstance(target := file.value(line, "target"), int | float):
                    raise RavenError(f"its 'target' is {target!r:.40}, not a number")
                puzzles.target[i] = checked_level("target", target)
                if xml := file.value(line, "metadata"):
                    read_xml(xml.encode(), puzzles, i, self._catalogue[puzzles.config[i]])
                elif matrix := file.value(line, "meta_matrix"):
                    rules = meta.read_meta_matrix(np.array(matrix))
                    puzzles.rules[i], puzzles.layout_attr[i] = rules
        puzzles.find_rule_params()
        return puzzles

    def _list(self) -> Listing:
        return Listing(*self._table[:3])

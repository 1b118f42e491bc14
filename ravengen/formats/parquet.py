"""Parquet in the columns of Hugging Face's `HuggingFaceM4/RAVEN`: a folder per configuration."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ravengen.arrays import Array, groups
from ravengen.dataset import Dataset, Listing
from ravengen.errors import RavenError, require
from ravengen.formats import published_meta as meta
from ravengen.formats.base import FolderWriter, PerProcess, check_column, reading
from ravengen.formats.dataset_card import HUB_SPLITS, dataset_card
from ravengen.formats.published_xml import encode_xml, read_xml
from ravengen.formats.tree import Folder, read_provenance
from ravengen.grammar import Configuration
from ravengen.provenance import Provenance
from ravengen.puzzles import Puzzles
from ravengen.recipe import MAX_SIZE, MIN_SIZE
from ravengen.rendering.png import encode_png

# Small groups let a reader fetch one puzzle without decoding many.
_ROW_GROUP = 16
_MAX_GROUP_BYTES = 2**30
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|val|test)(?:idation)?(?![a-z])")


def _schema(configuration: Configuration) -> Any:
    pa = require("pyarrow", "parquet")
    image = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    tables = {
        "structure": ("string", (1, len(meta.structure(configuration)))),
        "meta_matrix": ("uint8", (8, 9)),
        "meta_target": ("uint8", (1, 9)),
        "meta_structure": ("uint8", (1, 21)),
    }
    # Each column's Arrow type, and its type in `datasets`.
    columns: dict[str, tuple[Any, Any]] = {
        **dict.fromkeys(("panels", "choices"), (pa.list_(image), [{"_type": "Image"}])),
        **{
            name: (
                pa.list_(pa.list_(pa.type_for_alias(dtype))),
                {"shape": shape, "dtype": dtype, "_type": "Array2D"},
            )
            for name, (dtype, shape) in tables.items()
        },
        **{
            name: (pa.type_for_alias(dtype), {"dtype": dtype, "_type": "Value"})
            for name, dtype in (("target", "uint8"), ("id", "int32"), ("metadata", "string"))
        },
    }
    info = {"info": {"features": {name: feature for name, (_, feature) in columns.items()}}}
    fields = [(name, arrow) for name, (arrow, _) in columns.items()]
    return pa.schema(fields, metadata={"huggingface": json.dumps(info)})


class ParquetWriter(FolderWriter):
    suffix = "-parquet"
    batch = 320
    files = r"README\.md|[^/]+/(train|validation|test)-00000-of-00001\.parquet"

    def __init__(self, path: Path, provenance: Provenance, count: int, with_images: bool) -> None:
        self.parquet = require("pyarrow.parquet", "parquet")
        super().__init__(path, provenance, count, with_images)
        self.writers: dict[tuple[str, str], Any] = {}

    @staticmethod
    def encode(puzzles: Puzzles, images: Iterable[Array] | None, provenance: Provenance) -> Any:
        pa = require("pyarrow", "parquet")
        lines = []
        parts = images or (), encode_xml(puzzles, provenance.size), meta.meta_matrices(puzzles)
        for row, (image, xml, matrix) in enumerate(zip(*parts, strict=True)):
            configuration = puzzles.configurations[puzzles.config[row]]
            panels = [{"bytes": encode_png(panel)} for panel in image]
            lines.append(
                {
                    "panels": panels[:8],
                    "choices": panels[8:],
                    "structure": [meta.structure(configuration)],
                    "meta_matrix": matrix.tolist(),
                    "meta_target": [matrix.max(axis=0).tolist()],
                    "meta_structure": [meta.meta_structure(configuration).tolist()],
                    "target": int(puzzles.target[row]),
                    "id": int(puzzles.index[row]),
                    "metadata": xml,
                }
            )
        return {
            (configuration.name, HUB_SPLITS[split]): pa.Table.from_pylist(
                [lines[row] for row in rows[places]], _schema(configuration)
            )
            for configuration, rows in puzzles.by_configuration()
            for split, places in groups(puzzles.split[rows])
        }

    def add(self, packet: Any) -> None:
        for (folder, split), table in packet.items():
            if (folder, split) not in self.writers:
                (self.path / folder).mkdir(exist_ok=True)
                self.writers[folder, split] = self.parquet.ParquetWriter(
                    self.path / folder / f"{split}-00000-of-00001.parquet",
                    table.schema,
                    compression={"metadata": "zstd"},
                    use_dictionary=False,
                    write_statistics=False,
                    write_page_checksum=True,
                )
            self.writers[folder, split].write_table(table, row_group_size=_ROW_GROUP)

    def finish(self, provenance: Provenance) -> None:
        for writer in self.writers.values():
            writer.close()
        (self.path / "README.md").write_text(dataset_card(provenance, list(self.writers)), "utf-8")
        super().finish(provenance)

    def close(self) -> None:
        for writer in self.writers.values():
            with suppress(OSError):
                writer.close()


class _File:
    """One Parquet file. It keeps the group of rows that it read last."""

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
        self.starts = np.cumsum([0, *(group.num_rows for group in row_groups)])
        if self.starts[-1] * 100 > path.stat().st_size:
            raise RavenError(
                f"it claims {self.starts[-1]:,} puzzles, which a file of its size cannot hold"
            )
        self._kept: dict[tuple[str, ...], tuple[int, Any]] = {}

    def row(self, row: int, columns: tuple[str, ...]) -> dict[str, Any]:
        number = int(self.starts.searchsorted(row, side="right")) - 1
        if self._kept.get(columns, (-1,))[0] != number:
            present = [name for name in columns if name in self.columns]
            self._kept[columns] = (
                number,
                self.file.read_row_group(number, present, use_threads=False),
            )
        line: dict[str, Any] = (
            self._kept[columns][1].slice(row - self.starts[number], 1).to_pylist()[0]
        )
        return line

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
        size = self._panels(0, None).shape[-1]
        super().__init__(path, replace(provenance, size=size, fingerprint=None), table.shape[1])

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _list_file(self, number: int) -> Array:
        """The configuration, index, split, file and line of each of a file's puzzles."""
        path = self._paths[number]
        with reading(path):
            file = self._files[number].get()
            index = (
                file.file.read(["id"], use_threads=False)["id"]
                .to_numpy()
                .astype(np.int64, casting="safe")
            )
            check_column("index", index, 0)
            if not len(index):
                return np.empty((5, 0), dtype=np.int64)
            if not (
                split := _SPLIT_IN_NAME.search(path.name) or _SPLIT_IN_NAME.search(path.parent.name)
            ):
                raise RavenError("its name says neither train, validation nor test")
            folders = [folder.name for folder in path.absolute().parents[:2]]
            named = next((c for c in self._catalogue if c.name in folders), None)
            if named is None:
                line = file.row(0, ("structure", "metadata"))
                blank = Puzzles.blank(self._catalogue, 1)
                xml = line.get("metadata")
                named = (
                    read_xml(xml, blank, 0, None)
                    if xml
                    else meta.configuration_named(line["structure"][0], None)
                )
            split_number = [name[:3] for name in HUB_SPLITS].index(split[1][:3])
            columns = (
                self._catalogue.index(named),
                index,
                split_number,
                number,
                np.arange(len(index)),
            )
            return np.stack(np.broadcast_arrays(*columns))

    def _in_file_order(self, rows: Array) -> list[int]:
        order: list[int] = np.lexsort(self._table[:2:-1, rows]).tolist()
        return order

    def _panels(self, row: int, size: int | None) -> Array:
        number, line = self._table[3:, row]
        with reading(f"{self._paths[number]}, id {self._table[1, row]}"):
            cells = self._files[number].get().row(line, ("panels", "choices"))
            if len(cells["panels"]) != 8 or len(cells["choices"]) != 8:
                raise RavenError("it needs 8 panels and 8 choices")
            images = [
                Image.open(BytesIO(cell["bytes"]), formats=["PNG"])
                for cell in cells["panels"] + cells["choices"]
            ]
            side = size or images[0].width
            if (
                any(image.size != (side, side) for image in images)
                or not MIN_SIZE <= side <= MAX_SIZE
            ):
                raise RavenError(f"panels must be squares of one size, {MIN_SIZE} to {MAX_SIZE} px")
            return np.stack([np.asarray(i if i.mode == "L" else i.convert("L")) for i in images])

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        images = np.empty((len(rows), 16, self.size, self.size), dtype=np.uint8)
        for i in self._in_file_order(rows):
            images[i] = self._panels(rows[i], self.size)
        return images

    def _read(self, rows: Array) -> Puzzles:
        puzzles = Puzzles.blank(self.configurations, len(rows))
        puzzles.config[:], puzzles.index[:], puzzles.split[:], numbers, lines = self._table[:, rows]
        for i in self._in_file_order(rows):
            with reading(f"{self._paths[numbers[i]]}, id {puzzles.index[i]}"):
                line = (
                    self._files[numbers[i]]
                    .get()
                    .row(lines[i], ("target", "meta_matrix", "metadata"))
                )
                check_column("target", np.array([line["target"]]), 0)
                puzzles.target[i] = line["target"]
                if line.get("metadata"):
                    read_xml(line["metadata"], puzzles, i, self.configurations[puzzles.config[i]])
                elif line.get("meta_matrix"):
                    puzzles.rules[i], puzzles.layout_attr[i] = meta.read_meta_matrix(
                        np.array(line["meta_matrix"])
                    )
        puzzles.find_rule_params()
        return puzzles

    def _list(self) -> Listing:
        return Listing(*self._table[:3])

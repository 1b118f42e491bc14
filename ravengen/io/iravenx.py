"""I-RAVEN-X's own JSON files. Of each square matrix, the last three rows are the puzzle."""

import codecs
import math
import mmap
import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ravengen.core.arrays import Array
from ravengen.core.puzzles import Puzzles
from ravengen.core.rules import RULE_NAMES
from ravengen.core.spec import CANDIDATES, Spec
from ravengen.errors import RavenError
from ravengen.families.symbolic.family import MAX_COLUMNS, MAX_LEVELS, MIN_COLUMNS, Symbolic
from ravengen.io.base import checked_level, reading
from ravengen.io.dataset import Dataset, Listing
from ravengen.io.files.naming import some_of
from ravengen.io.files.source import Source
from ravengen.io.files.tree import Folder
from ravengen.io.provenance import Provenance

MAX_BYTES = 10 * 2**30
_RULED = ("Type", "Size", "Color")
_DISTRIBUTE = RULE_NAMES.index("Distribute_Three")
# Its authors take examples from the ids below 6000, and test on those from 8000.
_FIRST_OF_VAL_AND_TEST = [6000, 8000]
_START = re.compile(rb'\s*\{\s*"\d+"\s*:\s*\{.*"(rules|rpm|target)"', re.DOTALL)


class _Puzzle(msgspec.Struct):
    """Panels stay undecoded, as most of them are never shown."""

    rpm: list[msgspec.Raw]
    target: int
    rules: list[dict[str, str]] = []


_decode_puzzle = msgspec.json.Decoder(_Puzzle, strict=False).decode


def iravenx_files(source: Source) -> list[Path]:
    """The files of a `source` that begin as I-RAVEN-X's do."""
    if not isinstance(source.tree, Folder):
        return []
    names = source.files(".json") if source.path.is_dir() else source.names
    return sorted(filter(_begins_like_one, (source.tree.path / name for name in names)))


def _begins_like_one(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_START.match(file.read(1000).removeprefix(codecs.BOM_UTF8)))


def open_iravenx(source: Source) -> Dataset:
    """The dataset of a `source` that is one such file, or holds one."""
    files = iravenx_files(source)
    if len(files) > 1:
        names = some_of([str(file.relative_to(source.path)) for file in files])
        raise RavenError(f"{source.path}: it holds several datasets ({names}); name one of them")
    return IravenxDataset(files[0])


class _Layout:
    """What the first puzzle says about all of them: their width, and what a panel has."""

    def __init__(self, first: _Puzzle) -> None:
        self.panels = len(first.rpm)
        self.columns = math.isqrt(max(self.panels - CANDIDATES + 1, 0))
        is_square = self.columns**2 - 1 + CANDIDATES == self.panels
        if not (is_square and MIN_COLUMNS <= self.columns <= MAX_COLUMNS):
            raise RavenError(
                f"it has {self.panels:,} panels, which is not a square matrix of {MIN_COLUMNS} to "
                f"{MAX_COLUMNS} columns without its last panel, and {CANDIDATES} candidates"
            )
        keys = msgspec.json.decode(first.rpm[0], type=tuple[dict[str, Any]])[0].keys()
        confounders = sum(bool(re.fullmatch(r"Confounder\d+", key)) for key in keys)
        self.family = Symbolic(self.columns, MAX_LEVELS, confounders)
        self._kept = [*_RULED, *(f"Confounder{i}" for i in range(confounders))]
        dropped = sorted(keys - {*self._kept})
        self.unread = {*dropped, *["the rows above the last three"] * (self.columns > 3)}
        # JSON keys need not be identifiers, so the fields are numbered.
        names = {f"field{i}": key for i, key in enumerate([*self._kept, *dropped])}
        fields = [(f, int) if key in self._kept else (f, Any, None) for f, key in names.items()]
        panel = msgspec.defstruct("Panel", fields, rename=names, forbid_unknown_fields=True)
        one_object: Any = tuple[panel]  # type: ignore[valid-type]
        self._decode_panel = msgspec.json.Decoder(one_object, strict=False).decode

    def values(self, puzzle: _Puzzle) -> Array:
        if len(puzzle.rpm) != self.panels:
            raise RavenError(f"it has {len(puzzle.rpm)} panels, and the first has {self.panels}")
        shown = map(self._decode_panel, puzzle.rpm[-self.family.geometry.panels :])
        return np.array([msgspec.structs.astuple(panel)[: len(self._kept)] for (panel,) in shown])


def _rule_codes(puzzle: _Puzzle) -> list[int]:
    named = [puzzle.rules[0].get(name) if puzzle.rules else None for name in _RULED]
    if unknown := [name for name in named if name not in (None, *RULE_NAMES)]:
        raise RavenError(f"the rule {unknown[0]!r:.40} is none of: {', '.join(RULE_NAMES)}")
    return [-1 if name is None else RULE_NAMES.index(name) for name in named]


def _read_puzzles(content: memoryview) -> tuple[Puzzles, set[str]]:
    """The puzzles in the order of their ids, with the most levels, and what was left unread."""
    texts = msgspec.json.decode(content, type=dict[int, msgspec.Raw])
    ids = sorted(texts)
    for row, number in enumerate(ids):
        try:
            puzzle = _decode_puzzle(texts[number])
            if row == 0:
                layout = _Layout(puzzle)
                puzzles = Puzzles.blank(Spec(layout.family), len(ids))
                puzzles.spec.check("index", np.array(ids))
            values = layout.values(puzzle)
            puzzles.spec.check("values", values)
            puzzles.values[row], puzzles.rules[row] = values, _rule_codes(puzzle)
            puzzles.target[row] = checked_level("target", puzzle.target)
        except (msgspec.ValidationError, RavenError) as error:
            raise RavenError(f"puzzle {number}: {error}") from None
    puzzles.index[:] = ids
    puzzles.split[:] = np.searchsorted(_FIRST_OF_VAL_AND_TEST, ids, side="right")
    return puzzles, layout.unread


def _fewest_levels(puzzles: Puzzles) -> int:
    """Values stay below the number of levels, but Distribute_Three can also reach it."""
    geometry = puzzles.spec.geometry
    highest = puzzles.values[:, : geometry.context].max(axis=1)
    highest[:, : len(_RULED)] -= puzzles.rules == _DISTRIBUTE
    return int(max(highest.max() + 1, puzzles.values.max(), geometry.columns))


class IravenxDataset(Dataset):
    """The whole file is read at once, and only its values are kept."""

    format = "json"

    def __init__(self, path: Path) -> None:
        with reading(path), path.open("rb") as file:
            if (size := path.stat().st_size) > MAX_BYTES:
                raise RavenError(f"it has {size:,} bytes; the limit is {MAX_BYTES >> 30} GB")
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            start = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
            puzzles, self._unread = _read_puzzles(content[start:])
            named = re.search(r"maxval_(\d{1,18})", path.name)
            levels = int(named[1]) if named else min(_fewest_levels(puzzles), MAX_LEVELS)
            if (highest := puzzles.values.max()) > levels:
                raise RavenError(f"its name says {levels} levels, but it has the value {highest}")
            family = Symbolic(**puzzles.family.options() | {"levels": levels})
        self._puzzles = Puzzles(Spec(family), puzzles.arrays)
        family.find_rule_params(self._puzzles)
        if not named:
            self.cautions = (f"Its name gives no maxval, so its values set the levels: {levels}.",)
        provenance = Provenance(spec=self._puzzles.spec, notes=self.cautions)
        super().__init__(path, provenance, len(puzzles))

    def _read(self, rows: Array) -> Puzzles:
        return self._puzzles[rows]

    def _list(self) -> Listing:
        return Listing(self._puzzles.config, self._puzzles.index, self._puzzles.split)

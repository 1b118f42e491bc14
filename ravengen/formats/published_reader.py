"""Reading the published npz + xml layout, from any generator."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ravengen.arrays import Array
from ravengen.dataset import Dataset, Listing, Rows
from ravengen.errors import RavenError
from ravengen.formats import published_meta as meta
from ravengen.formats.base import checked_level, reading
from ravengen.formats.npz_file import NpzFile
from ravengen.formats.published_xml_reader import read_xml
from ravengen.formats.tree import Tree, read_provenance
from ravengen.grammar import SPLITS, Configuration
from ravengen.puzzles import Puzzles
from ravengen.recipe import MAX_SIZE, MIN_SIZE
from ravengen.rendering.panels import draw

_PUZZLE_FILE = re.compile(r"(.*RAVEN_(\d{1,18})_(train|val|test)(?:idation)?)\.(npz|xml)")
_SIDECAR = re.compile(r".*_rule_comp\d+\.npz")
INFERRED_ANSWERS = (
    "Puzzles without an npz have no stored answer or pixels. The solver names their answers, "
    "so those cannot be checked, and ravengen draws their pixels."
)


class _Entry(NamedTuple):
    config: int
    """-1 until the file is read, where no folder names it."""
    index: int  # type: ignore[assignment]
    split: int
    stem: str
    has_npz: bool
    has_xml: bool


def _entries(
    names: list[str], catalogue: tuple[Configuration, ...]
) -> tuple[list[_Entry], list[str]]:
    """The puzzles among these file names in dataset order, and the files that look misnamed."""
    folders = {name.casefold(): i for i, c in enumerate(catalogue) for name in (c.title, c.name)}
    present, entries, misnamed = set(names), [], []
    for name in names:
        if match := _PUZZLE_FILE.fullmatch(name):
            stem, index, split, kind = match.groups()
            if kind == "npz" or f"{stem}.npz" not in present:
                *parents, prefix = stem.rpartition("RAVEN_")[0].casefold().split("/")
                hints = (folders.get(hint) for hint in (prefix.strip("_-"), *reversed(parents)))
                config = next((hint for hint in hints if hint is not None), -1)
                has_xml = kind == "xml" or f"{stem}.xml" in present
                entries.append(
                    _Entry(config, int(index), SPLITS.index(split), stem, kind == "npz", has_xml)
                )
        elif name.endswith((".npz", ".xml")) and not _SIDECAR.fullmatch(name):
            misnamed.append(name)
    entries.sort()
    for a, b in pairwise(entries):
        if a[:3] == b[:3] and a.config >= 0:
            raise RavenError(f"it holds several datasets ({a.stem}, {b.stem}); name one of them")
    return entries, sorted(misnamed)


def holds_puzzles(names: list[str]) -> bool:
    return any(name.endswith((".npz", ".xml")) for name in names)


class PublishedDataset(Dataset):
    format = "npz"

    def __init__(self, path: Path, tree: Tree, names: list[str]) -> None:
        self._tree = tree
        provenance = read_provenance(tree, names)
        with reading(path):
            self._entries, misnamed = _entries(names, provenance.catalogue)
            if not self._entries:
                example = f", such as {misnamed[0]}" if misnamed else ""
                raise RavenError(f"no file is named RAVEN_<k>_<split>.npz or .xml{example}")
        notes = list(provenance.notes)
        if misnamed:
            notes.append(
                f"Not read, as they are not named RAVEN_<k>_<split>: {', '.join(misnamed[:10])}"
                + f" and {len(misnamed) - 10} more" * (len(misnamed) > 10)
            )
        if provenance.count not in (None, len(self._entries)):
            notes.append(
                f"It was written with {provenance.count:,} puzzles, and has {len(self._entries):,}."
            )
        if any(a[:2] == b[:2] and a.config >= 0 for a, b in pairwise(self._entries)):
            notes.append("Some numbers occur in two splits, so an id is unique only in its split.")
        with_npz = [entry for entry in self._entries if entry.has_npz]
        if len(with_npz) < len(self._entries) and INFERRED_ANSWERS not in notes:
            notes.append(INFERRED_ANSWERS)
        self.stores_images = bool(with_npz)
        size = self._image(with_npz[0], None)[0].shape[-1] if with_npz else provenance.size
        # Files in a folder come and go, so what was recorded about them is measured again.
        provenance = replace(provenance, size=size, notes=tuple(notes), fingerprint=None)
        super().__init__(path, provenance, len(self._entries))

    def close(self) -> None:
        self._tree.close()

    def _image(self, entry: _Entry, size: int | None) -> tuple[Array, int]:
        """The pixels and the answer."""
        with reading(f"{self._tree.path}/{entry.stem}.npz"):
            npz = NpzFile(self._tree.read(f"{entry.stem}.npz"))
            image = npz["image"]
            side = size or (image.shape[-1] if image.ndim == 3 else 0)
            if image.shape != (16, side, side) or not MIN_SIZE <= side <= MAX_SIZE:
                sides = size or f"{MIN_SIZE} to {MAX_SIZE}"
                raise RavenError(
                    f"'image' has the shape {image.shape}, not 16 panels of {sides} px square"
                )
            if image.dtype != np.uint8:
                raise RavenError(f"'image' is {image.dtype}, not uint8")
            return image, _read_target(npz)

    def answered_images(self, rows: Rows) -> tuple[Array, Array]:
        rows = self._checked(rows)
        images = np.empty((len(rows), 16, self.size, self.size), dtype=np.uint8)
        target = np.empty(len(rows), dtype=np.int8)
        entries = [self._entries[row] for row in rows.tolist()]
        for i, entry in enumerate(entries):
            if entry.has_npz:
                images[i], target[i] = self._image(entry, self.size)
        if drawn := [i for i, entry in enumerate(entries) if not entry.has_npz]:
            puzzles = self._read(rows[drawn])
            images[drawn], target[drawn] = draw(puzzles, self.size), puzzles.target
        return images, target

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        return (
            self.answered_images(rows)[0] if self.stores_images else super()._images(rows, puzzles)
        )

    def _read(self, rows: Array) -> Puzzles:
        puzzles = Puzzles.blank(self.configurations, len(rows))
        for i, row in enumerate(rows.tolist()):
            entry = self._entries[row]
            configuration = self.configurations[entry.config] if entry.config >= 0 else None
            if entry.has_xml:
                with reading(f"{self._tree.path}/{entry.stem}.xml"):
                    configuration = read_xml(
                        self._tree.read(f"{entry.stem}.xml"), puzzles, i, configuration
                    )
            if entry.has_npz:
                with reading(f"{self._tree.path}/{entry.stem}.npz"):
                    npz = NpzFile(self._tree.read(f"{entry.stem}.npz"))
                    configuration = _read_labels(npz, puzzles, i, configuration)
            puzzles.config[i] = self.configurations.index(configuration)
            puzzles.index[i], puzzles.split[i] = entry.index, entry.split
        if (unlabelled := np.flatnonzero(puzzles.target < 0)).size:
            puzzles.target[unlabelled] = puzzles[unlabelled].allowed().argmax(axis=1)
        puzzles.find_rule_params()
        return puzzles

    def _list(self) -> Listing:
        config, index, split = np.array([entry[:3] for entry in self._entries]).T
        unknown = np.flatnonzero(config < 0)
        config[unknown] = self.load(unknown).config
        return Listing(config, index, split)


def _read_target(npz: NpzFile) -> int:
    target = npz["target"]
    if target.size != 1 or target.dtype.kind not in "iu":
        raise RavenError(f"'target' is {target.dtype} {target.shape}, not one whole number")
    return checked_level("target", target.item())


def _read_labels(
    npz: NpzFile, into: Puzzles, row: int, configuration: Configuration | None
) -> Configuration:
    into.target[row] = _read_target(npz)
    if "structure" in npz:
        configuration = meta.configuration_named(
            npz["structure"].astype(str).ravel().tolist(), configuration
        )
    if configuration is None:
        raise RavenError("neither its folder nor a 'structure' array names its configuration")
    if into.rules[row, 0, 0] < 0 and "meta_matrix" in npz:
        into.rules[row], into.layout_attr[row] = meta.read_meta_matrix(npz["meta_matrix"])
    return configuration

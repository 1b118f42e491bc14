"""Reading the original npz + xml layout, from any generator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ravengen.core.arrays import Array, spans
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import Spec
from ravengen.errors import RavenError
from ravengen.families.raven.features import find_rule_params
from ravengen.families.raven.grammar import Configuration
from ravengen.io.base import reading
from ravengen.io.codecs.npz import NpzFile
from ravengen.io.dataset import Dataset, Listing, Rows
from ravengen.io.files import naming
from ravengen.io.files.naming import UNKNOWN
from ravengen.io.files.provenance_file import read_provenance
from ravengen.io.files.tree import Tree
from ravengen.io.npz import meta
from ravengen.io.npz.arrays import grey_levels, read_panels, read_structure, read_target
from ravengen.io.npz.listing import Entry, Files, list_puzzles
from ravengen.io.npz.xml_reader import read_xml
from ravengen.io.provenance import Provenance
from ravengen.runtime.workers import Workers

INFERRED_ANSWERS = (
    "Puzzles without an npz have no stored answer or pixels. The solver names their answers, "
    "so those cannot be checked, and ravengen draws their pixels."
)
_KINDS = ("npz", "xml")
_KNOWN_ARRAYS = {"image", "target", "predict", *meta.ARRAYS}


class NpzDataset(Dataset):
    format = "npz"

    def __init__(self, path: Path, tree: Tree, names: list[str]) -> None:
        self._tree = tree
        provenance, prefix = read_provenance(tree, names)
        with reading(path):
            entries, notes = list_puzzles(Files(tree, provenance.spec), names)
            if not all(entry.stem.startswith(prefix) for entry in entries):
                provenance = Provenance()
                entries, notes = list_puzzles(Files(tree, provenance.spec), names)
            if provenance.format_version is None:
                spec = Files(tree, provenance.spec).spec_of(entries[0])
                provenance = replace(provenance, spec=spec)
            # For files that name no configuration, the folder that was opened may.
            namer = naming.Namer(provenance.spec.configurations)
            self._folder_config = namer.path(tree.path.absolute().parts[-2:]).config
            self._entries, renumbered = self._with_own_numbers(entries, provenance.spec)
        read = {name for entry in entries for name in entry.files}
        self.cautions = (*naming.skipped_note(names, read), *notes, *renumbered)
        self._stamps = np.fromiter(self._each_stamp(), np.uint64).reshape(-1, len(_KINDS))
        self._unread = (
            {"the files *_rule_comp*.npz"} if any(map(naming.SIDECAR.fullmatch, names)) else set()
        )
        with_npz = [row for row, entry in enumerate(self._entries) if entry.has_npz]
        self.stores_images = bool(with_npz)
        size = self._image(with_npz[0], None)[0].shape[-1] if with_npz else provenance.size
        all_notes = dict.fromkeys([*provenance.notes, *self.cautions, *self._gaps(provenance)])
        self._recorded_fingerprint = provenance.fingerprint
        # Files in a folder come and go, so what was recorded about them is measured again.
        provenance = replace(provenance, size=size, notes=tuple(all_notes), fingerprint=None)
        super().__init__(path, provenance, len(self._entries))

    def _with_own_numbers(self, entries: list[Entry], spec: Spec) -> tuple[list[Entry], list[str]]:
        if entries[0].config == UNKNOWN and len({e.index for e in entries}) < len(entries):
            # Only their content can tell whether files with one number are of one configuration.
            files = Files(self._tree, spec)
            batches = [entries[span.start : span.stop] for span in spans(range(len(entries)))]
            found = Workers().map(partial(_with_configs, files, self._folder_config), batches)
            entries = sorted(entry for batch in found for entry in batch)
        index, notes = naming.unique_numbers(*_listing(entries))
        if notes:
            entries = [e._replace(index=k) for e, k in zip(entries, index.tolist(), strict=True)]
        return entries, notes

    def _each_stamp(self) -> Iterator[int]:
        for entry in self._entries:
            for kind, is_there in zip(_KINDS, (entry.has_npz, entry.has_xml), strict=True):
                try:
                    yield self._tree.stamp(entry.file(kind)) if is_there else 0
                except OSError as error:
                    name = f"{self._tree.path}/{entry.file(kind)}"
                    raise RavenError(f"{name}: {error.strerror}") from None

    def _gaps(self, provenance: Provenance) -> list[str]:
        notes, count = [], len(self._entries)
        if provenance.count not in (None, count):
            notes.append(f"It was written with {provenance.count:,} puzzles, and has {count:,}.")
        if 0 < len(bare := [entry.stem for entry in self._entries if not entry.has_xml]) < count:
            notes.append(f"These have no XML, and so no attributes: {naming.some_of(bare)}.")
        if not all(entry.has_npz for entry in self._entries):
            notes.append(INFERRED_ANSWERS)
        return notes

    def close(self) -> None:
        self._tree.close()

    @contextmanager
    def _file(self, row: int, kind: str) -> Iterator[bytes]:
        name = self._entries[row].file(kind)
        with reading(f"{self._tree.path}/{name}"):
            yield self._tree.read(name, expected=self._stamps.item(row, _KINDS.index(kind)))

    def _image(self, row: int, size: int | None) -> tuple[Array, int]:
        """The pixels and the answer."""
        with self._file(row, "npz") as content:
            npz = NpzFile(content)
            return grey_levels(read_panels(npz, size)), read_target(npz)

    def answered_images(self, rows: Rows) -> tuple[Array, Array]:
        rows = self._checked(rows)
        images = np.empty((len(rows), *self.image_shape), dtype=np.uint8)
        target, drawn = np.empty(len(rows), dtype=np.int8), []
        for i, row in enumerate(rows.tolist()):
            if self._entries[row].has_npz:
                images[i], target[i] = self._image(row, self.size)
            else:
                drawn.append(i)
        if drawn:
            puzzles = self._read(rows[drawn])
            images[drawn], target[drawn] = puzzles.draw(self.size), puzzles.target
        return images, target

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        return (
            self.answered_images(rows)[0] if self.stores_images else super()._images(rows, puzzles)
        )

    def _read(self, rows: Array) -> Puzzles:
        puzzles = Puzzles.blank(self.spec, len(rows))
        for i, row in enumerate(rows.tolist()):
            entry = self._entries[row]
            configuration = None if entry.config == UNKNOWN else self.configurations[entry.config]
            if entry.has_xml:
                with self._file(row, "xml") as content:
                    configuration = read_xml(content, puzzles, i, configuration)
            if entry.has_npz:
                with self._file(row, "npz") as content:
                    configuration = self._read_labels(NpzFile(content), puzzles, i, configuration)
            puzzles.config[i] = self.configurations.index(configuration)
            puzzles.index[i], puzzles.split[i] = entry.index, entry.split
        if self.refuses_wrong_labels:
            self._check_labels(puzzles, rows)
        if (unlabelled := np.flatnonzero(puzzles.target < 0)).size:
            puzzles.target[unlabelled] = puzzles[unlabelled].allowed().argmax(axis=1)
        find_rule_params(puzzles)
        return puzzles

    def _check_labels(self, puzzles: Puzzles, rows: Array) -> None:
        """The answer and the attributes are in two files, and a script may have changed one."""
        both = np.flatnonzero(puzzles.has_attributes & (puzzles.target >= 0))
        allowed, target = puzzles[both].allowed(), puzzles.target[both]
        wrong = np.flatnonzero(allowed.any(axis=1) & ~allowed[np.arange(len(both)), target])
        if wrong.size:
            name, solved = self._entries[rows[both[wrong[0]]]].file("npz"), allowed[wrong[0]]
            raise RavenError(
                f"{self._tree.path}/{name}: its target is {target[wrong[0]]}, but by its XML the "
                f"answer is {solved.argmax()}. `ravengen audit` counts such puzzles. If the npz "
                "files are right, move the XML files away"
            )

    def _read_labels(
        self, npz: NpzFile, into: Puzzles, row: int, expected: Configuration | None
    ) -> Configuration:
        into.target[row] = read_target(npz)
        with_mesh = meta.has_mesh(into.spec)
        configuration = read_structure(npz, expected, with_mesh)
        if configuration is None and self._folder_config == UNKNOWN:
            raise RavenError("neither its folder nor a 'structure' array names its configuration")
        self._unread |= npz.names - _KNOWN_ARRAYS - ({meta.ANSWER_MODS} if with_mesh else set())
        if with_mesh and meta.ANSWER_MODS in npz and not into.mesh_changes[row].any():
            into.changes[row], into.mesh_changes[row] = meta.read_answer_mods(npz[meta.ANSWER_MODS])
        if "meta_matrix" in npz:
            matrix = npz["meta_matrix"]
            if into.rules[row, 0, 0] < 0:
                into.rules[row], into.layout_attr[row] = meta.read_meta_matrix(matrix)
            if not with_mesh:
                self._unread |= meta.unread_rows(matrix)
            elif into.mesh_rule[row, 0] < 0:
                into.mesh_rule[row] = meta.read_mesh_rule(matrix)
        return configuration or self.configurations[self._folder_config]

    def _list(self) -> Listing:
        config, index, split = _listing(self._entries)
        unknown = np.flatnonzero(config == UNKNOWN)
        config[unknown] = self.load(unknown).config
        return Listing(config, index, split)


def _listing(entries: list[Entry]) -> Listing:
    return Listing(*(np.fromiter((e[i] for e in entries), np.int64) for i in range(3)))


def _with_configs(files: Files, default: int, entries: list[Entry]) -> list[Entry]:
    pairs = zip(entries, map(files.config_of, entries), strict=True)
    return [entry._replace(config=default if found == UNKNOWN else found) for entry, found in pairs]

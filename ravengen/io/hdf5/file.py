"""HDF5: one gzip-compressed array per column of `Puzzles`, and one for the images."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import deflate
import h5py
import numpy as np

from ravengen.core.arrays import BATCH, Array
from ravengen.core.family import families
from ravengen.core.puzzles import Puzzles
from ravengen.core.spec import PANEL_SIZE, Spec
from ravengen.errors import RavenError
from ravengen.io.base import NoDatasetError, PerProcess, Writer, reading
from ravengen.io.codecs.compression import ZLIB_HEADER, zlib_stream
from ravengen.io.dataset import Dataset, Listing, Rows
from ravengen.io.files.naming import some_of, unique_numbers
from ravengen.io.files.stamps import Stamped
from ravengen.io.provenance import (
    MAX_PROVENANCE_BYTES,
    Provenance,
    check_format_version,
    digest,
    fingerprint_of,
)

_FORMAT = b"ravengen"
# Rows of more values than this are read a few at a time.
_SMALL_ROW, _FEW_ROWS = 100, 20
_MAX_CHUNK_BYTES = 64 * 2**20
_MIN_BYTES_PER_PUZZLE = 2
# Written only where the fingerprint covers pixels, so that the rest can be checked without them.
_LABELS_FINGERPRINT = "labels_fingerprint"
_ATTRIBUTES = {
    "format",
    "format_version",
    "variant",
    "seed",
    "configurations",
    "provenance",
    _LABELS_FINGERPRINT,
}


def _layout(provenance: Provenance, with_images: bool) -> dict[str, tuple[str, tuple[int, ...]]]:
    spec, size = provenance.spec, provenance.size
    columns = {name: (column.dtype, column.shape) for name, column in spec.columns.items()}
    image = "u1", (spec.geometry.panels, size, size)
    return {**columns, "image": image} if with_images else columns


def _chunk_rows(name: str, shape: tuple[int, ...], spec: Spec) -> int:
    """Puzzles per chunk. It divides a batch, so that workers can compress whole chunks."""
    if name == "image":
        return 1
    return spec.batch_size() if math.prod(shape) <= _SMALL_ROW else _FEW_ROWS


def _our_arrays() -> set[str]:
    return {"image", *(name for kind in families().values() for name in Spec(kind()).columns)}


class Hdf5Writer(Writer):
    suffix = ".h5"
    batch = BATCH
    pixels = "optional"

    def __init__(self, path: Path, provenance: Provenance, count: int, with_images: bool) -> None:
        """With a `count` of 0, the arrays grow as puzzles are added."""
        super().__init__(path, provenance, count, with_images)
        # From 1.10 on, HDF5 keeps checksums of its own tables.
        self.file = h5py.File(path, "w", libver=("v110", "v110"), locking=False)
        self.written = self.labels_digest = 0
        self.arrays = {
            name: self.file.create_dataset(
                name,
                (count, *shape),
                dtype,
                chunks=(_chunk_rows(name, shape, provenance.spec), *shape),
                maxshape=(max(count, BATCH) if count else None, *shape),
                compression="gzip",
                track_times=False,
            )
            for name, (dtype, shape) in _layout(provenance, with_images).items()
        }

    @staticmethod
    def wrote(file: Path) -> bool:
        with suppress(RavenError), reading(file), h5py.File(file, "r") as found:
            added = (found.keys() - _our_arrays()) | (found.attrs.keys() - _ATTRIBUTES)
            return _has_our_mark(found) and not added
        return False

    @staticmethod
    def encode(puzzles: Puzzles, images: Iterable[Array] | None, provenance: Provenance) -> Any:
        streams = None if images is None else [zlib_stream(image) for image in images]
        return Hdf5Writer.encode_compressed(puzzles, streams, provenance)

    @staticmethod
    def encode_compressed(
        puzzles: Puzzles, images: list[bytes] | None, provenance: Provenance
    ) -> Any:
        """As `encode`, from a zlib stream of each puzzle's pixels."""
        chunks = {} if images is None else {"image": images}
        for name, column in puzzles.arrays.items():
            step = _chunk_rows(name, column.shape[1:], puzzles.spec)
            padded = np.zeros((-(-len(column) // step) * step, *column.shape[1:]), column.dtype)
            padded[: len(column)] = column
            chunks[name] = [zlib_stream(c) for c in padded.reshape(len(padded) // step, -1)]
        return len(puzzles), chunks, 0 if images is None else digest(puzzles, provenance.size)

    @classmethod
    def encode_drawn(cls, puzzles: Puzzles, provenance: Provenance) -> Any:
        count, chunks, _ = cls.encode(puzzles, None, provenance)
        image = puzzles.family.checked_renderer().draw_compressed(puzzles, provenance.size)
        return count, {**chunks, "image": image}, 0

    def add(self, packet: Any) -> None:
        count, chunks, labels_digest = packet
        for name, array in self.arrays.items():
            if len(array) < self.written + count:
                array.resize(self.written + count, axis=0)
            write, corner = array.id.write_direct_chunk, (0,) * (array.ndim - 1)
            step = array.chunks[0]
            for i, chunk in enumerate(chunks[name]):
                write((self.written + i * step, *corner), chunk)
        self.written += count
        self.labels_digest += labels_digest

    def finish(self, provenance: Provenance) -> None:
        attrs = self.file.attrs
        if provenance.recipe:
            attrs["variant"], attrs["seed"] = provenance.recipe.name, provenance.recipe.seed
        attrs["configurations"] = [
            configuration.name for configuration in provenance.spec.configurations
        ]
        # What we read back has a fixed length: HDF5 can hang on a damaged heap of other strings.
        attrs["provenance"] = np.bytes_(provenance.to_json())
        attrs["format_version"] = provenance.format_version
        if self.labels_digest and fingerprint_of(self.labels_digest) != provenance.fingerprint:
            attrs[_LABELS_FINGERPRINT] = np.bytes_(fingerprint_of(self.labels_digest))
        attrs["format"] = np.bytes_(_FORMAT)
        try:
            self.file.close()
        except RuntimeError as error:
            raise OSError(str(error)) from error

    def close(self) -> None:
        # After a failed write, closing fails too, and the first error is the one to report.
        with suppress(OSError, RuntimeError):
            self.file.close()


def _has_our_mark(file: Any) -> bool:
    mark = file.attrs.get("format")
    return isinstance(mark, str | bytes) and mark in (_FORMAT, _FORMAT.decode())


def _not_a_dataset(file: Any) -> RavenError:
    if file.keys() >= {*Listing._fields, "target"}:
        return RavenError("it has ravengen's arrays but no 'format' attribute, so it is unfinished")
    return NoDatasetError(
        f"an HDF5 file that ravengen did not write, with {some_of(sorted(file)) or 'nothing'} in "
        "it. Only ravengen's own HDF5 layout is read; name the npz files that it was made from"
    )


class _Column:
    """One array of the file, checked so that reading it stays inside the file and in bounds."""

    def __init__(self, file: Any, name: str, dtype: str, shape: tuple[int, ...]) -> None:
        link = file.get(name, getlink=True)
        if link is None:
            raise RavenError(f"the array '{name}' is missing")
        if not isinstance(link, h5py.HardLink) or file[name].is_virtual or file[name].external:
            raise RavenError(f"the array '{name}' points outside the file")
        self.array = array = file[name]
        if array.shape != shape or array.dtype != dtype:
            raise RavenError(
                f"'{name}' is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}"
            )
        chunks, settings = array.chunks or (), array.id.get_create_plist()
        filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
        self.dtype, self.row_shape, self.step = array.dtype, shape[1:], chunks[0] if chunks else 0
        self.chunk_bytes = math.prod(chunks) * array.dtype.itemsize
        if self.chunk_bytes > _MAX_CHUNK_BYTES:
            raise RavenError(f"'{name}' has chunks of over {_MAX_CHUNK_BYTES >> 20} MB")
        # A file that another tool has repacked is left to HDF5's own, slower decoder.
        self.is_ours = filters == [h5py.h5z.FILTER_DEFLATE] and chunks[1:] == shape[1:]

    def _chunk(self, number: int) -> Array:
        skipped, data = self.array.id.read_direct_chunk(
            (number * self.step, *[0] * len(self.row_shape))
        )
        data = data if skipped else deflate.zlib_decompress(data, self.chunk_bytes)
        return np.frombuffer(data, self.dtype).reshape(self.step, *self.row_shape)

    def is_as_written(self) -> bool:
        """Whether no other program seems to have rewritten a chunk, judging by a few of them.

        We lay chunks end to end. A rewritten one has another length, which leaves a gap or moves
        it, and HDF5's own zlib gives it another header.
        """
        if not (self.is_ours and hasattr(self.array.id, "chunk_iter")):
            return False
        chunks: list[Any] = []
        self.array.id.chunk_iter(chunks.append)
        if len(chunks) * self.step < len(self.array):
            return False
        suspects = [a for a, b in pairwise(chunks) if a.byte_offset + a.size != b.byte_offset]
        return all(
            self.array.id.read_direct_chunk(chunk.chunk_offset)[1].startswith(ZLIB_HEADER)
            for chunk in (*suspects, *chunks[:: len(chunks) // 100 + 1], chunks[-1])
        )

    def read(self, rows: Array) -> Array:
        if not self.is_ours:
            wanted, back = np.unique(rows, return_inverse=True)
            return self.array[wanted][back]
        values = np.empty((len(rows), *self.row_shape), self.dtype)
        if self.step == 1:
            for i, row in enumerate(rows.tolist()):
                values[i] = self._chunk(row)[0]
            return values
        order = rows.argsort(kind="stable")
        numbers, offsets = np.divmod(rows[order], self.step)
        starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
            values[order[start:stop]] = self._chunk(int(numbers[start]))[offsets[start:stop]]
        return values


class _File:
    def __init__(self, path: Path) -> None:
        self.file = file = h5py.File(path, "r")
        try:
            if not _has_our_mark(file):
                raise _not_a_dataset(file)
            check_format_version(file.attrs.get("format_version"))
            text = file.attrs["provenance"]
            if len(text) > MAX_PROVENANCE_BYTES:
                raise RavenError("the provenance is over 1 MB")
            self.provenance = Provenance.from_json(text, path)
            count = self.provenance.count or 0
            if not 0 < count <= path.stat().st_size // _MIN_BYTES_PER_PUZZLE:
                raise RavenError(
                    f"it claims {count:,} puzzles, which a file of its size cannot hold"
                )
            layout = _layout(self.provenance, file.get("image", getlink=True) is not None)
            self.columns = {
                name: _Column(file, name, dtype, (count, *shape))
                for name, (dtype, shape) in layout.items()
            }
        except BaseException:
            file.close()
            raise

    def close(self) -> None:
        self.file.close()


class Hdf5Dataset(Dataset):
    format = "h5"

    def __init__(self, path: Path) -> None:
        with reading(path):
            self._stamped = Stamped(path)
            self._file = PerProcess(partial(_File, self._stamped.path))
            file = self._file.get()
            self._unread = set(file.file.keys() - file.columns.keys())
            labels = file.file.attrs.get(_LABELS_FINGERPRINT)
            self._labels_fingerprint = labels.decode() if isinstance(labels, bytes) else None
        super().__init__(path, file.provenance, file.provenance.count or 0)
        self.stores_images = "image" in file.columns
        self._index: Array | None = None
        try:
            if not self.recipe:
                self._tell_numbers_apart()
        finally:
            self.close()

    def _tell_numbers_apart(self) -> None:
        """The first release kept another generator's numbers even where two puzzles shared one."""
        index, notes = unique_numbers(*self._list())
        if notes:
            self._index, self.cautions = index, tuple(notes)
            self.provenance = replace(
                self.provenance, fingerprint=None, notes=(*self.provenance.notes, *notes)
            )

    def close(self) -> None:
        self._file.close()

    @property
    def labels_fingerprint(self) -> str | None:
        """What was recorded as the fingerprint of everything but the pixels."""
        return self._labels_fingerprint or self.recorded_fingerprint

    @cached_property
    def has_original_pixels(self) -> bool:
        """Whether the stored pixels show no sign of having been rewritten."""
        with reading(self.path), self._stamped.unchanged():
            return self._file.get().columns["image"].is_as_written()

    @property
    def trusts_pixels(self) -> bool:
        # At other sizes cairo's version shapes the pixels, so fresh ones may rightly differ.
        as_drawn = self.recipe and self.size != PANEL_SIZE and not self._labels_fingerprint
        return super().trusts_pixels or bool(as_drawn and self.has_original_pixels)

    def column(self, name: str, rows: Array) -> Array:
        if name == "index" and self._index is not None:
            return self._index[rows]
        with reading(self.path), self._stamped.unchanged():
            values = self._file.get().columns[name].read(rows)
            if name != "image":
                self.spec.check(name, values)
        return values

    def _read(self, rows: Array) -> Puzzles:
        return Puzzles(self.spec, {name: self.column(name, rows) for name in self.spec.columns})

    def _images(self, rows: Array, puzzles: Puzzles | None) -> Array:
        return self.column("image", rows) if self.stores_images else super()._images(rows, puzzles)

    def answered_images(self, rows: Rows) -> tuple[Array, Array]:
        if not self.stores_images:
            return super().answered_images(rows)
        return self.images(rows), self.column("target", self._checked(rows))

    def _list(self) -> Listing:
        parts = [
            np.arange(s, min(s + 100 * BATCH, len(self))) for s in range(0, len(self), 100 * BATCH)
        ]
        return Listing(
            *(np.concatenate([self.column(n, p) for p in parts]) for n in Listing._fields)
        )

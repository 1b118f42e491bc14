"""The files under a folder or in a zip archive, by relative name."""

import os
import stat
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ravengen.errors import RavenError
from ravengen.formats.base import PerProcess, reading
from ravengen.provenance import PROVENANCE_FILE, Provenance

MAX_DEPTH = 3
MAX_FILE_BYTES = 16 * 2**20
# Opening a named pipe must not wait for a writer.
_READ_AT_ONCE = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def is_clutter(name: str) -> bool:
    """What operating systems and unfinished commands leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _check_size(size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise RavenError(f"it has {size:,} bytes; the limit for one such file is {limit >> 20} MB")


class Folder:
    def __init__(self, path: Path, only: list[str] | None = None) -> None:
        self.path, self._root, self._only = path, os.fspath(path.absolute()), only

    def names(self) -> list[str]:
        return self._only or list(self._walk("", MAX_DEPTH))

    def _walk(self, prefix: str, depth: int) -> Iterator[str]:
        with os.scandir(f"{self._root}/{prefix}") as entries:
            for entry in entries:
                if is_clutter(entry.name):
                    continue
                if not entry.is_dir():
                    yield prefix + entry.name
                elif depth:
                    yield from self._walk(f"{prefix}{entry.name}/", depth - 1)

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        descriptor = os.open(f"{self._root}/{name}", _READ_AT_ONCE)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise RavenError("not a regular file")
            _check_size(status.st_size, limit)
            data = os.read(descriptor, status.st_size)
            # Network disks may hand a file over in parts.
            while len(data) < status.st_size and (more := os.read(descriptor, status.st_size)):
                data += more
            return data
        finally:
            os.close(descriptor)

    def close(self) -> None:
        pass


class Archive:
    """Members are read into memory, never extracted, so their names cannot point anywhere."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip = PerProcess(partial(zipfile.ZipFile, path.absolute()))

    def names(self) -> list[str]:
        names = self._zip.get().namelist()
        for name in names:
            if name.startswith("/") or ".." in name.split("/"):
                raise RavenError(f"the member {name} points outside the archive")
        return [n for n in names if not any(is_clutter(p) for p in n.removeprefix("./").split("/"))]

    def read(self, name: str) -> bytes:
        member = self._zip.get().getinfo(name)
        _check_size(member.file_size)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RavenError("it is packed with a method other than deflate; unpack the archive")
        with self._zip.get().open(member) as file:
            return file.read(MAX_FILE_BYTES)

    def close(self) -> None:
        self._zip.close()


Tree = Folder | Archive


def read_provenance(tree: Tree, names: list[str]) -> Provenance:
    """The provenance file among `names`; an empty one for another generator's files."""
    found = sorted(name for name in names if f"/{name}".endswith(f"/{PROVENANCE_FILE}"))
    if len(found) > 1:
        folders = " and ".join(name.rpartition("/")[0] or "." for name in found[:2])
        raise RavenError(f"{tree.path}: it holds several datasets ({folders}); name one of them")
    if not found:
        return Provenance()
    with reading(source := f"{tree.path}/{found[0]}"):
        return Provenance.from_json(tree.read(found[0]), source)

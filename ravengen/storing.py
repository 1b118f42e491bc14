"""Write any dataset in any format: in batches, on workers, and all or nothing."""

import pickle
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ravengen.arrays import Array
from ravengen.auditing.shortcuts import majority_vote_credit
from ravengen.dataset import Dataset, Rows, spans
from ravengen.errors import RavenError, require
from ravengen.formats import WRITERS
from ravengen.formats.base import FolderWriter, Writer
from ravengen.formats.published import loader_warning
from ravengen.grammar import PANEL_SIZE
from ravengen.progress import progress_bar
from ravengen.provenance import PROVENANCE_FILE, Provenance, digest, fingerprint_of
from ravengen.staging import refuse_unless_file, staged
from ravengen.version import FORMAT_VERSION, __version__
from ravengen.workers import Workers

# No format needs more than this for a 160 px puzzle.
_MOST_BYTES_PER_PUZZLE = 80_000


@dataclass(frozen=True)
class Output:
    path: Path
    format: str = "h5"
    images: bool = True
    force: bool = False

    def __post_init__(self) -> None:
        if self.format not in WRITERS:
            raise RavenError(f"unknown format {self.format!r}. Choose from: {', '.join(WRITERS)}")
        if not self.images and self.writer.pixels == "always":
            raise RavenError(
                f"the {self.format} format always has images; only h5 can leave them out"
            )

    @property
    def writer(self) -> type[Writer]:
        return WRITERS[self.format]

    @property
    def has_pixels(self) -> bool:
        return self.images and self.writer.pixels != "never"

    def check_replaceable(self, target: Path) -> None:
        if not target.exists():
            return
        if not issubclass(self.writer, FolderWriter):
            refuse_unless_file(self.path)
        elif not target.is_dir():
            raise RavenError(f"{self.path} is a file, and the {self.format} format is a folder")
        elif target in (Path.cwd(), *Path.cwd().parents) or target.is_mount():
            raise RavenError(
                f"{self.path} is in use as the current folder or a mount; name a folder inside it"
            )
        elif stranger := _first_stranger(target):
            raise RavenError(
                f"{self.path} holds files that ravengen did not write, such as {stranger}. "
                "It is never replaced; choose another output"
            )
        elif not (target / PROVENANCE_FILE).exists():
            return
        if not self.force:
            raise RavenError(f"{self.path} exists; pass --force to replace it")


def _first_stranger(folder: Path) -> str | None:
    """A file in `folder` that is not part of a dataset that we wrote there."""
    patterns = [w.files for w in WRITERS.values() if issubclass(w, FolderWriter)]
    ours = re.compile("|".join([re.escape(PROVENANCE_FILE), *patterns]))
    is_dataset = (folder / PROVENANCE_FILE).exists()
    has_card = any(folder.glob("*/*.parquet"))
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        is_junk = path.name.startswith(("._", ".DS_Store", "Thumbs"))
        written = is_dataset and ours.fullmatch(name) and (has_card or name != "README.md")
        if not (written or is_junk or (path.is_dir() and not path.is_symlink())):
            return name
    return None


class _Encoded(NamedTuple):
    packet: Any
    digest: int
    votes: Array
    """The majority vote's credit on each puzzle that has attributes."""


def _encode(dataset: Dataset, output: Output, rows: Rows) -> _Encoded:
    puzzles = dataset[rows]
    pixel_hashes: list[int] = []
    is_foreign = dataset.recipe is None

    def images() -> Iterator[Array]:
        for image in dataset.each_image(rows, puzzles):
            if is_foreign:
                pixel_hashes.append(xxh3_64_intdigest(image.data))
            yield image

    if output.has_pixels and not (is_foreign or dataset.stores_images):
        packet = output.writer.encode_drawn(puzzles, dataset.provenance)
    else:
        pixels = images() if output.has_pixels else None
        packet = output.writer.encode(puzzles, pixels, dataset.provenance)
    votes = majority_vote_credit(puzzles)[puzzles.has_attributes]
    return _Encoded(packet, digest(puzzles, dataset.size, pixel_hashes), votes)


def _check_space(dataset: Dataset, rows: range, output: Output, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if len(rows) * _MOST_BYTES_PER_PUZZLE * max(dataset.size / PANEL_SIZE, 1) ** 2 < free:
        return
    sample = rows[:: max(len(rows) // 280, 1)]
    packet = _encode(dataset, output, sample).packet
    # Parquet's packets are not yet compressed.
    shrinkage = 0.55 if output.format == "parquet" else 1
    needed = len(pickle.dumps(packet)) * shrinkage * len(rows) / len(sample)
    if needed > free:
        raise RavenError(
            f"{output.path} needs about {needed / 1e6:,.0f} MB, "
            f"and its disk has {free / 1e6:,.0f} MB free"
        )


def _best_attack(dataset: Dataset, workers: Workers) -> float:
    """Parquet is for publishing, and its card must not understate a leak, so it gets an audit."""
    require("pyarrow", "parquet")
    from ravengen.auditing.audit import audit  # noqa: PLC0415 (the learner is slow to import)

    return audit(dataset, workers=workers.count).datasets[0].candidate_only_accuracy


def store(
    dataset: Dataset,
    output: Output,
    workers: Workers,
    *,
    rows: range | None = None,
    provenance: Provenance | None = None,
    progress: bool = False,
) -> Provenance:
    """Write `rows` (default: all), and return the provenance that went with them."""
    rows = range(len(dataset)) if rows is None else rows
    with staged(output.path, output.check_replaceable) as path:
        _check_space(dataset, rows, output, path.parent)
        provenance = provenance or dataset.provenance
        if output.format == "npz" and (warning := loader_warning(output.path)):
            warnings.warn(warning, stacklevel=3)
        if output.format == "parquet":
            provenance = replace(provenance, candidate_only_accuracy=_best_attack(dataset, workers))
        batches = spans(rows, output.writer.batch)
        total, votes, voters = 0, 0.0, 0
        with (
            closing(output.writer(path, provenance, len(rows), output.has_pixels)) as writer,
            closing(workers.map(partial(_encode, dataset, output), batches)) as encoded,
            progress_bar(len(rows), output.path.name, progress) as bar,
        ):
            for batch, part in zip(batches, encoded, strict=True):
                writer.add(part.packet)
                total += part.digest
                votes, voters = votes + float(np.sum(part.votes)), voters + len(part.votes)
                bar.update(len(batch))
            provenance = replace(
                provenance,
                count=len(rows),
                fingerprint=fingerprint_of(total),
                majority_vote_accuracy=votes / voters if voters else None,
                format_version=FORMAT_VERSION,
                ravengen_version=__version__,
            )
            writer.finish(provenance)
    return provenance

"""API calls to time. Each runs in a fresh process, and returns its puzzles and seconds.

`python -m benchmarks.speed.probes NAME ARGUMENT...`
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import deflate
import numpy as np

import ravengen
from ravengen.core.arrays import Array
from ravengen.io.codecs.compression import zlib_stream
from ravengen.io.npz.xml_writer import encode_xml

_SECONDS = 4.0
_BATCH = 64
_STREAMED = 115_200
_PEER_TYPES = (
    "ONE_SHAPE",
    "FOUR_SHAPE",
    "NINE_SHAPE",
    "TWO_SHAPE_VERTICAL_SEP",
    "TWO_SHAPE_HORIZONTAL_SEP",
    "SHAPE_IN_SHAPE",
    "FOUR_SHAPE_IN_SHAPE",
)

Measured = tuple[int, float]


def _for_a_while(steps: Iterable[int], warm_up: float = 1.0) -> Measured:
    """`steps` is endless, and yields how many puzzles each step made."""
    puzzles, start = 0, time.perf_counter() + warm_up
    for made in steps:
        now = time.perf_counter()
        if warm_up and now >= start:
            warm_up, start = 0, now
        elif not warm_up:
            puzzles += made
            if now - start >= _SECONDS:
                break
    return puzzles, time.perf_counter() - start


def peer(size: str) -> Measured:
    """raven-gen sampling a puzzle with 7 alternatives and saving it. Calls that raise are free."""
    raven_gen = import_module("raven_gen")
    import_module("cv2").setNumThreads(1)
    np.random.seed(0)
    done, seconds = 0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        for number in count():
            start = time.perf_counter()
            with suppress(Exception):
                kind = raven_gen.MatrixType[_PEER_TYPES[number % len(_PEER_TYPES)]]
                raven_gen.Matrix.make(kind, n_alternatives=7).save(
                    folder, str(number), image_size=int(size)
                )
                done, seconds = done + 1, seconds + time.perf_counter() - start
            if (seconds > _SECONDS and (number + 1) % len(_PEER_TYPES) == 0) or number > 10_000:
                break
    return done, seconds


def sample(variant: str, puzzles: str, config: str = "") -> Measured:
    ravengen.sample(variant, num_samples=1)
    start = time.perf_counter()
    made = ravengen.sample(variant, num_samples=int(puzzles) // 7, configs=config or ())
    return len(made), time.perf_counter() - start


def draw(config: str = "") -> Measured:
    puzzles = ravengen.sample("fair", num_samples=500, configs=config or ())
    batches = [puzzles[start : start + 500] for start in range(0, len(puzzles), 500)]
    return _for_a_while(len(ravengen.draw(batch)) for batch in cycle(batches))


def tasks(variant: str, entries: str, order: str) -> Measured:
    """Every entry once, with its solution."""
    positions = np.arange(int(entries))
    if order == "at random":
        np.random.default_rng(0).shuffle(positions)
    ravengen.Tasks(variant, count=1)[0]
    start = time.perf_counter()
    made = ravengen.Tasks(variant, count=len(positions))
    for position in positions.tolist():
        made[position]
    return len(made), time.perf_counter() - start


def read(path: str) -> Measured:
    start = time.perf_counter()
    dataset = ravengen.open_dataset(path)
    for first in range(0, len(dataset), 1000):
        rows = range(len(dataset))[first : first + 1000]
        for _ in dataset.each_image(rows, dataset[rows]):
            pass
    return len(dataset), time.perf_counter() - start


def codec(name: str) -> Measured:
    """One library call per puzzle and nothing else: the most that a format could reach."""
    puzzles = ravengen.sample("fair", num_samples=20)
    images = ravengen.draw(puzzles)
    calls: dict[str, tuple[Callable[[Any], object], Iterable[Any]]] = {
        "deflate": (zlib_stream, images),
        "inflate": (lambda z: deflate.zlib_decompress(z, images[0].size), map(zlib_stream, images)),
        "parse XML": (ElementTree.fromstring, encode_xml(puzzles, images.shape[-1])),
    }
    call, inputs = calls[name]
    return _for_a_while(call(one) is not None for one in cycle(list(inputs)))


def copy(path: str, puzzles: str) -> Measured:
    """The same for the disk."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        start = time.perf_counter()
        (shutil.copytree if Path(path).is_dir() else shutil.copyfile)(path, Path(folder, "copy"))
        return int(puzzles), time.perf_counter() - start


def numpy_loop(path: str) -> Measured:
    """What the published loaders do for each puzzle, in random order."""
    files = sorted(Path(path).rglob("*.npz"))

    def load(number: int) -> int:
        with np.load(files[number]) as arrays:
            arrays["image"], arrays["target"]
        return 1

    return _for_a_while(map(load, cycle(np.random.default_rng(0).permutation(len(files)))))


def _data_loader(dataset: Any, **options: Any) -> Any:
    torch = import_module("torch")
    torch.set_num_threads(1)
    return torch.utils.data.DataLoader(dataset, _BATCH, **options)


def _shuffled_batches(dataset: Any) -> Measured:
    batches = _data_loader(dataset, shuffle=True)
    return _for_a_while(len(batch[1]) for _ in count() for batch in batches)


def loader(path: str, size: str = "") -> Measured:
    dataset = import_module("ravengen.loaders").PuzzleDataset(
        path, "all", size=int(size) if size else None
    )
    return _shuffled_batches(dataset)


def stream(variant: str, size: str = "") -> Measured:
    """Timed from the start of a pass, as a stream samples in bursts."""
    puzzles = import_module("ravengen.loaders").PuzzleStream(
        variant, size=int(size) if size else None
    )
    start = time.perf_counter()
    made = sum(len(batch[1]) for batch in islice(_data_loader(puzzles), _STREAMED // _BATCH))
    return made, time.perf_counter() - start


class _Cache:
    """One uncompressed npz per puzzle, read as the published loaders read their caches."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[Array, int]:
        with np.load(self.files[row]) as arrays:
            return arrays["image"], int(arrays["target"])


def npz_cache(path: str, size: str) -> Measured:
    """A cache of resized puzzles, small enough to stay in memory."""
    dataset = ravengen.open_dataset(path)
    rows = range(0, len(dataset), -(-len(dataset) // 1400))
    with tempfile.TemporaryDirectory(dir=".") as folder:
        files = [Path(folder, f"{row}.npz") for row in rows]
        for row, file in zip(rows, files, strict=True):
            puzzle = dataset[row]
            np.savez(file, image=dataset.images(row, puzzle, int(size))[0], target=puzzle.target[0])
        return _shuffled_batches(_Cache(files))


def as_foreign(source: str, out: str) -> Measured:
    """Rewrite some of a published folder as the original generators store it: uncompressed."""
    files = list(islice(sorted(Path(source).rglob("*.npz"), key=lambda file: file.name), 1400))
    for file in files:
        Path(out, file.parent.name).mkdir(parents=True, exist_ok=True)
        np.savez(Path(out, file.parent.name, file.name), **np.load(file))
    return len(files), 0


if __name__ == "__main__":
    probe: Callable[..., Measured] = globals()[sys.argv[1]]
    print(json.dumps(probe(*sys.argv[2:])))

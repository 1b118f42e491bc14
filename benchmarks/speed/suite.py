"""What `benchmarks speed` times, by group."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.speed.stopwatch import DiskTooSmallError, Stopwatch, Timing, run_process
from ravengen.core.family import default_family
from ravengen.errors import RavenError
from ravengen.families.raven.grammar import CONFIGURATIONS
from ravengen.runtime.workers import available_cores

GROUPS = (
    "main",
    "variants",
    "families",
    "formats",
    "tools",
    "loaders",
    "loaders80",
    "tasks",
    "harness",
    "model",
)
_SUFFIXES = {"h5": ".h5", "npz": "-npz", "parquet": "-parquet", "png": "-png", "jsonl": ".jsonl"}


class _Suite:
    def __init__(self, watch: Stopwatch, count: int) -> None:
        self.watch, self.samples = watch, count // len(CONFIGURATIONS)
        self.count = self.samples * len(CONFIGURATIONS)

    @cached_property
    def peer(self) -> Timing | None:
        if not find_spec("raven_gen"):
            self.watch.log(
                "raven-gen is not installed, so there are no ratios to it: pip install raven-gen"
            )
            return None
        # Busy cores slow each other, so the peer runs on all of them too.
        self.watch.probe("raven-gen, at its default 480 px", "peer", 480, copies=available_cores())
        return self.watch.median(
            lambda: self.watch.probe("raven-gen", "peer", 160, copies=available_cores())
        )

    @contextmanager
    def if_room(self, part: str) -> Iterator[None]:
        try:
            yield
        except DiskTooSmallError:
            self.watch.log(
                f"The disk is too small for the rest of {part} at {self.count:,} puzzles."
            )

    def _generate(self, flags: str, variant: str = "fair") -> str:
        return f"ravengen generate --variant {variant} --num-samples {self.samples} {flags}"

    def _remove(self, name: str) -> None:
        path = self.watch.folder / name
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def _time_generating(
        self,
        job: str,
        name: str,
        flags: str = "",
        variant: str = "fair",
        against: Timing | None = None,
    ) -> Timing:
        self._remove(name)
        return self.watch.command(
            job, self._generate(f"{flags} --out {name}", variant), self.count, against or self.peer
        )

    def _stored(self, kind: str) -> str:
        """The name of the dataset in a format, or "bare" for none with images, made if need be."""
        name = "bare.h5" if kind == "bare" else f"fair{_SUFFIXES[kind]}"
        if not (self.watch.folder / name).exists():
            flags = "--no-images" if kind == "bare" else f"--format {kind}"
            line = self._generate(f"{flags} --out {name}")
            self.watch.command(f"generate {name}", line, self.count)
        return name

    def main(self) -> None:
        peer, cores = self.peer, available_cores()
        self.watch.median(lambda: self._time_generating("generate", "fair.h5", against=peer))
        self._time_generating("generate --no-images", "bare.h5", "--no-images")
        self._time_generating("generate --format npz", "fair-npz", "--format npz")
        self.watch.probe("draw()", "draw", against=peer)
        self.watch.probe("deflate alone", "codec", "deflate", against=peer, copies=cores)
        self.watch.probe("copy the h5 file", "copy", "fair.h5", self.count, against=peer)
        for package in ("ravengen", "benchmarks"):
            self.watch.command(f"{package} --help", f"{package} --help", None)

    def variants(self) -> None:
        for flags in ("", "--no-images"):
            fair = self._time_generating(f"generate fair {flags}".strip(), "other.h5", flags)
            for variant in sorted(set(default_family().variants) - {"fair"}):
                self._time_generating(
                    f"generate {variant} {flags}".strip(), "other.h5", flags, variant, fair
                )
        self._remove("other.h5")
        for flags in ("--shards 10", "--holdout size", "--range color=0..6"):
            self._time_generating(
                f"generate --no-images {flags}", "other", f"--no-images {flags}", against=fair
            )
        self._remove("other")
        for variant in default_family().variants:
            self.watch.probe(f"sample() {variant}", "sample", variant, self.count)
        for configuration in CONFIGURATIONS:
            self.watch.probe(
                f"sample() {configuration.title}", "sample", "fair", self.count, configuration.name
            )
            self.watch.probe(f"draw() {configuration.title}", "draw", configuration.name)

    def families(self) -> None:
        fair = self._time_generating("generate fair", "other.h5")
        for variant in ("iraven-mesh", "sealed-mesh", "inductive-mesh"):
            self._time_generating(f"generate {variant}", "other.h5", "", variant, fair)
        # Numbers are so quick that fewer would time only the start of the process.
        count = 10 * self.count
        for variant in ("iravenx", "sealed-symbolic", "inductive-symbolic"):
            self._remove("other.h5")
            line = f"ravengen generate --variant {variant} --num-samples {count} --out other.h5"
            self.watch.command(f"generate {variant}", line, count)
        self._remove("other.h5")

    def tasks(self) -> None:
        for variant in ("fair", "inductive", "sealed-mesh", "iravenx"):
            for order in ("in order", "at random"):
                self.watch.probe(f"Tasks, {variant} {order}", "tasks", variant, self.count, order)

    def _look_at(self, name: str, label: str) -> None:
        for tool in ("info", "verify", "audit"):
            self.watch.command(f"{tool} {label}", f"ravengen {tool} {name}", self.count)
        last = f"{CONFIGURATIONS[-1].name}-{self.samples - 1}"
        self.watch.command(f"show {label}", f"ravengen show {name} {last} --out one.png", None)

    def formats(self) -> None:
        watch, source = self.watch, self._stored("h5")
        for name in ("inflate", "parse XML"):
            watch.probe(f"{name} alone", "codec", name)
        for kind, suffix in _SUFFIXES.items():
            name = f"copy{suffix}"
            with self.if_room(kind):
                line = f"ravengen export {source} --format {kind} --out {name}"
                megabytes = watch.command(f"export to {kind}", line, self.count).file_megabytes or 0
                # Small files take up more than their size.
                if shutil.disk_usage(watch.folder).free > 1.5e6 * megabytes:
                    watch.probe(f"copy the {kind} output", "copy", name, self.count)
                if kind not in ("png", "jsonl"):
                    watch.probe(f"read {kind}", "read", name)
                if kind in ("npz", "parquet"):
                    self._look_at(name, kind)
            self._remove(name)

    def tools(self) -> None:
        self._look_at(self._stored("h5"), "h5")
        self._look_at(self._stored("bare"), "no images")

    def loaders(self) -> None:
        watch = self.watch
        plain = watch.probe("np.load loop", "numpy_loop", self._stored("npz"))
        for kind in ("h5", "bare", "npz"):
            watch.probe(
                f"DataLoader, {kind.replace('bare', 'no images')}",
                "loader",
                self._stored(kind),
                against=plain,
            )
        for variant in ("fair", "sealed"):
            watch.probe(f"DataLoader, stream of {variant}", "stream", variant, against=plain)
        run_process(
            ["benchmarks.speed.probes", "as_foreign", self._stored("npz"), "foreign"], watch.folder
        )
        watch.probe("DataLoader, uncompressed npz", "loader", "foreign", against=plain)
        # Parquet and the loader's copy of it need the room.
        self._remove(self._stored("npz"))
        watch.probe("DataLoader, parquet", "loader", self._stored("parquet"), against=plain)

    def loaders80(self) -> None:
        """At 80 px, against the best cache."""
        watch, bare = self.watch, self._stored("bare")
        cache = watch.median(partial(watch.probe, "uncompressed npz cache", "npz_cache", bare, 80))
        run_process(
            self._generate("--no-images --out mesh.h5 --force", "iraven-mesh").split(), watch.folder
        )
        for job, *arguments in (
            ("no images", "loader", bare),
            ("stream of fair", "stream", "fair"),
            ("stream of sealed", "stream", "sealed"),
            ("h5", "loader", self._stored("h5")),
            ("mesh, no images", "loader", "mesh.h5"),
        ):
            watch.median(partial(watch.probe, f"80 px, {job}", *arguments, 80, against=cache))

    def harness(self) -> None:
        data, tested = self._stored("bare"), self.count // 5
        with (self.watch.folder / "replies.csv").open("w") as replies:
            replies.write("id,response\n")
            for configuration in CONFIGURATIONS:
                ids = (f"{configuration.name}-{index}" for index in range(self.samples))
                replies.writelines(f"{name},The answer is (C).\n" for name in ids)
        for job, line in {
            "run solver": f"run solver --data {data}",
            "run solver, audit known": f"run solver --data {data} --seed 1",
            "score": f"score replies.csv --data {data}",
        }.items():
            self.watch.command(job, f"benchmarks {line}", tested)
        self.watch.command("report", "benchmarks report", None)

    def model(self) -> None:
        line = f"benchmarks run model --data {self._stored('bare')} --json"
        _, peak, output = run_process(line.split(), self.watch.folder)
        result, cores = json.loads(output)["results"][0], available_cores()
        self.watch.add(Timing("train the model", None, result["seconds"]["train"], cores, peak))
        self.watch.add(
            Timing("solve", result["scored_on"]["count"], result["seconds"]["solve"], cores)
        )
        for job in (f"explain {self._stored('bare')} 0", "memory"):
            self.watch.command(job.split()[0], f"benchmarks {job}", None)
        for name in ("model", "resnet", "blind", "scl"):
            line = f"benchmarks run {name} --quick --data {self._stored('bare')}"
            self.watch.command(f"run {name} --quick", line, None)


def measure(
    groups: Sequence[str], counts: Sequence[int], folder: Path | None, log: Callable[[str], None]
) -> list[Timing]:
    if unknown := set(groups) - {"all", *GROUPS}:
        raise RavenError(f"unknown group {unknown.pop()!r}. Choose from: all, {', '.join(GROUPS)}")
    timings = []
    for count in counts:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            suite = _Suite(Stopwatch(Path(scratch), log), count)
            for group in GROUPS:
                if group in groups or "all" in groups:
                    with suite.if_room(group):
                        getattr(suite, group)()
            timings += suite.watch.timings
    return timings


def as_rows(timings: Sequence[Timing]) -> list[list[str]]:
    def number(value: float | None, digits: int = 0) -> str:
        return "" if value is None else f"{value:,.{digits}f}"

    return [
        ["Job", "Puzzles", "Seconds", "Per core/s", "Peak MB", "File MB", "Ratio", "To"],
        *(
            [
                t.job,
                number(t.puzzles),
                number(t.seconds, 2),
                number(t.per_core),
                number(t.peak_megabytes),
                number(t.file_megabytes),
                number(t.ratio, 1),
                t.against or "",
            ]
            for t in timings
        ),
    ]

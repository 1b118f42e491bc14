"""What `benchmarks speed` times, by group."""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from benchmarks.speed.stopwatch import Stopwatch, Timing, run_process
from ravengen.errors import RavenError
from ravengen.grammar import CONFIGURATIONS
from ravengen.recipe import VARIANTS
from ravengen.workers import available_cores

GROUPS = ("main", "variants", "formats", "tools", "loaders", "model")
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
            run_process(self._generate(f"{flags} --out {name}").split(), self.watch.folder)
        return name

    def main(self) -> None:
        peer = self.peer
        self.watch.median(lambda: self._time_generating("generate", "fair.h5", against=peer))
        self._time_generating("generate --no-images", "bare.h5", "--no-images")
        self._time_generating("generate --format npz", "fair-npz", "--format npz")
        self.watch.probe("draw()", "draw", against=self.peer)
        for package in ("ravengen", "benchmarks"):
            self.watch.command(f"{package} --help", f"{package} --help", None)

    def variants(self) -> None:
        for flags in ("", "--no-images"):
            fair = self._time_generating(f"generate fair {flags}".strip(), "other.h5", flags)
            for variant in sorted(set(VARIANTS) - {"fair"}):
                self._time_generating(
                    f"generate {variant} {flags}".strip(), "other.h5", flags, variant, fair
                )
        self._remove("other.h5")
        for variant in VARIANTS:
            self.watch.probe(f"sample() {variant}", "sample", variant, self.count)
        for configuration in CONFIGURATIONS:
            self.watch.probe(
                f"sample() {configuration.title}", "sample", "fair", self.count, configuration.name
            )
            self.watch.probe(f"draw() {configuration.title}", "draw", configuration.name)

    def formats(self) -> None:
        source = self._stored("h5")
        for kind, suffix in _SUFFIXES.items():
            name = f"copy{suffix}"
            self.watch.command(
                f"export to {kind}",
                f"ravengen export {source} --format {kind} --out {name}",
                self.count,
            )
            if kind not in ("png", "jsonl"):
                self.watch.probe(f"read {kind}", "read", name)
                self.watch.command(f"info {kind}", f"ravengen info {name}", self.count)
                self.watch.command(
                    f"show {kind}", f"ravengen show {name} {self.count - 1} --out one.png", None
                )
            self._remove(name)

    def tools(self) -> None:
        for kind, name in (("", self._stored("h5")), (", no images", self._stored("bare"))):
            for tool in ("verify", "audit"):
                self.watch.command(f"{tool}{kind}", f"ravengen {tool} {name}", self.count)

    def loaders(self) -> None:
        watch = self.watch
        plain = watch.probe("np.load loop", "numpy_loop", self._stored("npz"))
        for kind in ("h5", "bare", "npz", "parquet"):
            watch.probe(
                f"DataLoader, {kind.replace('bare', 'no images')}",
                "loader",
                self._stored(kind),
                against=plain,
            )
        watch.probe("DataLoader, h5 at 80 px", "loader", self._stored("h5"), 80, against=plain)
        for variant in ("fair", "sealed"):
            watch.probe(f"DataLoader, stream of {variant}", "stream", variant, against=plain)
        run_process(
            ["benchmarks.speed.probes", "as_foreign", self._stored("npz"), "foreign"], watch.folder
        )
        watch.probe("DataLoader, uncompressed npz", "loader", "foreign", against=plain)

    def model(self) -> None:
        line = f"benchmarks run model --data {self._stored('bare')} --json"
        _, peak, output = run_process(line.split(), self.watch.folder)
        result, cores = json.loads(output)["results"][0], available_cores()
        self.watch.add(Timing("train the model", None, result["seconds"]["train"], cores, peak))
        self.watch.add(
            Timing("solve", result["scored_on"]["count"], result["seconds"]["solve"], cores)
        )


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

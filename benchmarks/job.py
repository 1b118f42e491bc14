"""What one run is asked to do, and the command that asks for it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.data import DataLike
from ravengen.errors import RavenError
from ravengen.recipe import MAX_SEED


@dataclass(frozen=True)
class Job:
    """`data` and `test_data` are paths, recipes, or names of variants."""

    model: str
    data: DataLike | None = None
    test_data: DataLike | None = None
    """Score on every puzzle of this, and not on a split of `data`."""
    seed: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)
    split: str = "test"
    train_puzzles: int | None = None
    checkpoint: Path | None = None
    device: str = "auto"
    quick: bool = False
    out: Path = Path("runs")
    experiment: str | None = None
    condition: str | None = None
    command: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise RavenError(f"a model's seed is a number from 0 to {MAX_SEED}, not {self.seed}")
        if self.train_puzzles is not None and self.train_puzzles < 1:
            raise RavenError(f"train-puzzles must be at least 1, not {self.train_puzzles}")
        if self.checkpoint and (self.settings or self.train_puzzles or self.seed):
            raise RavenError("a checkpoint is not trained again, so it takes no settings or seeds")
        if self.test_data and self.split != "test":
            raise RavenError("--test-data scores every puzzle, so it takes no --split")
        if not (self.data or (self.checkpoint and self.test_data)):
            raise RavenError("name the data to train on, or a checkpoint and data to score it on")

    @property
    def scored_split(self) -> str:
        return "all" if self.test_data else self.split

    def as_command(self) -> str:
        options = {
            "--data": self.data,
            "--test-data": self.test_data,
            "--checkpoint": self.checkpoint,
            "--seed": self.seed or None,
            "--split": self.split if self.split != "test" else None,
            "--train-puzzles": self.train_puzzles,
        }
        words = [
            word
            for name, value in options.items()
            if value is not None
            for word in (name, str(value))
        ]
        words += [
            word for pair in self.settings.items() for word in ("--set", "{}={}".format(*pair))
        ]
        return self.command or shlex.join(
            ["benchmarks", "run", self.model, *words, *["--quick"] * self.quick]
        )

"""Scoring answers that someone else's model gave."""

import re
import shlex
from pathlib import Path

import numpy as np

from baselines.checkpoints import short_hash
from benchmarks.answer_files import read_predictions
from benchmarks.data import Data
from benchmarks.results import Result
from benchmarks.scoring import make_result
from ravengen.errors import RavenError
from ravengen.formats import open_or_generate


def score(
    predictions: Path,
    data: str,
    split: str = "test",
    column: str | None = None,
    name: str | None = None,
    out: Path = Path("runs"),
) -> tuple[Result, Path]:
    """The result and its folder. A missing, empty or contradicted answer counts as wrong."""
    answers = read_predictions(predictions, column, open_or_generate(data).recipe)
    loaded = Data.load(data, with_keys=False)
    every_id = [puzzle_id.casefold() for puzzle_id in loaded.puzzles.ids]
    wanted = [every_id[row] for row in loaded.rows(split)]
    if not answers.keys() & set(wanted):
        example = f"they look like {wanted[0]}" if wanted else "it has none"
        raise RavenError(
            f"{predictions} has no id from the {split} split of {data}: {example}. See --split"
        )
    given = [set(answers.get(puzzle_id, [-1])) for puzzle_id in wanted]
    chosen = np.array([values.pop() if len(values) == 1 else -1 for values in given])
    ids = {
        "missing": [i for i in wanted if set(answers.get(i, [-1])) == {-1}],
        "repeated": [i for i, values in answers.items() if len(values) > 1],
        "unknown": sorted(answers.keys() - set(every_id)),
        "in_other_splits": sorted(answers.keys() & set(every_id) - set(wanted)),
    }
    options = [
        "--data",
        data,
        *["--split", split] * (split != "test"),
        *["--column", column or ""] * bool(column),
    ]
    command = shlex.join(["benchmarks", "score", str(predictions), *options])
    result = make_result(
        loaded, split, chosen, out, model=name or predictions.stem, ids=ids, command=command
    )
    label = re.sub(r"\W+", "-", result.model, flags=re.ASCII)[:40]
    folder = out / f"score-{label}-{short_hash(loaded.fingerprint, split, chosen.tolist())[:8]}"
    result.write(folder)
    return result, folder

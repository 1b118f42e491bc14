"""Scoring answers that someone else's model gave, from CSV or JSON Lines."""

import csv
import io
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from baselines.checkpoints import short_hash
from benchmarks.data import Data
from benchmarks.results import Result
from benchmarks.scoring import make_result
from ravengen.errors import RavenError
from ravengen.formats.base import reading
from ravengen.grammar import LETTERS

MAX_BYTES = 2**30
_ANSWER_COLUMNS = ("answer", "prediction", "predicted", "choice")
_BLANKS = ("", "-", "NONE", "NULL", "NAN", "NA", "N/A", "#N/A")
_HEADER_WITHIN = 20

Line = tuple[int, object, object]


def _columns(names: Sequence[str], column: str | None) -> tuple[int, int] | None:
    """Where the id and the answer are, if these names are the header."""
    names = [name.strip().casefold() for name in names]
    answers = [
        i
        for i, name in enumerate(names)
        if name in ([column.casefold()] if column else _ANSWER_COLUMNS)
    ]
    if "id" not in names or not answers:
        return None
    if len(answers) > 1 or names.count("id") > 1:
        both = " and ".join(repr(names[i]) for i in answers) if len(answers) > 1 else "'id' twice"
        raise RavenError(f"it has the columns {both}; keep one, or name the answers' with --column")
    return names.index("id"), answers[0]


def _json_lines(text: str, column: str | None) -> Iterator[Line]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError as error:
                raise RavenError(
                    f"line {number} is not JSON ({error}); give one object per line"
                ) from None
            if not isinstance(record, dict) or not (
                places := _columns(list(record), column)
                or _columns([*record, column or "answer"], column)
            ):
                raise RavenError(f"line {number} is not an object with an id and an answer")
            values = [*record.values(), None]
            yield number, values[places[0]], values[places[1]]


def _csv_lines(text: str, column: str | None) -> Iterator[Line]:
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        for _, cells in zip(range(_HEADER_WITHIN), reader, strict=False):
            places = _columns(cells, column)
            # Without a header, a first line of an id and one more cell starts the data.
            if (
                not places
                and not column
                and len(cells) == 2
                and re.fullmatch(r"[\w-]+-\d+", cells[0].strip())
            ):
                yield reader.line_num, cells[0], cells[1]
                places = 0, 1
            if places:
                for row in reader:
                    if any(cell.strip() for cell in row):
                        row += [""] * (max(places) + 1 - len(row))
                        yield reader.line_num, row[places[0]], row[places[1]]
                return
    raise RavenError(
        f"it has no header with the columns id and {column or 'answer'}; "
        "save it as UTF-8 CSV or JSON Lines"
    )


def _answer(number: int, value: object) -> int:
    text = str(value).strip().upper()
    if text in _BLANKS:
        return -1
    if match := re.fullmatch(r"\(?([A-H])[.)]?|([0-7])(?:[.,]0+)?", text):
        return LETTERS.index(match[1]) if match[1] else int(match[2])
    raise RavenError(
        f"line {number}: the answer {str(value)[:40]!r} is neither 0-7 nor A-H; "
        "leave it empty for none"
    )


def read_predictions(path: Path, column: str | None = None) -> dict[str, list[int]]:
    """Every answer given for each id; -1 for an empty one."""
    answers = defaultdict(list)
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise RavenError("it is over the limit of 1 GB")
        # Ids and answers are ASCII, so other columns may be in any spreadsheet's encoding.
        text = path.read_bytes().decode("utf-8-sig", errors="replace")
        lines = _json_lines if text.lstrip().startswith(("{", "[")) else _csv_lines
        for number, name, value in lines(text, column):
            answers[str(name).strip().casefold()].append(_answer(number, value))
    return answers


def score(
    predictions: Path,
    data: str,
    split: str = "test",
    column: str | None = None,
    name: str | None = None,
    out: Path = Path("runs"),
) -> tuple[Result, Path]:
    """The result and its folder. A missing, empty or contradicted answer counts as wrong."""
    answers, loaded = read_predictions(predictions, column), Data.load(data)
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

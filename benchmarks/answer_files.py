"""Reading a model's answers from CSV or JSON Lines, as people and spreadsheets save them."""

import csv
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, tee, zip_longest
from pathlib import Path

from ravengen.errors import RavenError
from ravengen.formats.base import reading
from ravengen.grammar import LETTERS
from ravengen.recipe import VARIANTS, Recipe

MAX_BYTES = 2**30
_ANSWER_COLUMNS = ("answer", "prediction", "predicted", "choice")
_BLANKS = ("", "-", "NONE", "NULL", "NAN", "NA", "N/A", "#N/A")
_HEADER_WITHIN = 20

# The columns of our own exports, in which `answer` is the key.
_EXPORTED = {
    "id",
    "variant",
    "seed",
    "configuration",
    "split",
    "target",
    "answer",
    "prompt",
    "file_name",
}

Record = tuple[int, dict[str, object]]
"""A line's number, and its values by column in lower case."""


def _records(lines: Iterator[str]) -> Iterator[Record]:
    lines, ahead = tee(lines)
    first = next(filter(None, map(str.strip, ahead)), "")
    return (_json_records if first.startswith("{") else _csv_records)(lines)


def _json_records(lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                fields = {name.strip().casefold(): v for name, v in json.loads(line).items()}
            except (ValueError, AttributeError):
                raise RavenError(f"line {number} is not a JSON object; give one per line") from None
            if "id" not in fields:
                raise RavenError(f"line {number} has no id")
            yield number, fields


def _csv_records(lines: Iterator[str]) -> Iterator[Record]:
    csv.field_size_limit(MAX_BYTES)
    for start, line in enumerate(islice(lines, _HEADER_WITHIN)):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip().casefold() for cell in cells]
            if len(names) > 1 and "id" in names:
                return _csv_rows(lines, start + 1, delimiter, names)
            # Without a header, a line of an id and one more cell starts the data.
            if len(names) == 2 and re.fullmatch(r"[\w-]+-\d+", names[0]):
                return _csv_rows(chain([line], lines), start, delimiter, ["id", "answer"])
    raise RavenError("it has no header with id and answer; save it as UTF-8 CSV or JSON Lines")


def _csv_rows(
    lines: Iterator[str], start: int, delimiter: str, names: list[str]
) -> Iterator[Record]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise RavenError(f"it has the column {twice[0]!r} twice")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start
    try:
        for row in reader:
            number = start + reader.line_num
            if any(cell.strip() for cell in row):
                yield number, dict(zip_longest(names, row[: len(names)], fillvalue=""))
    except csv.Error as error:
        raise RavenError(f"line {number + 1} has a stray or unclosed quote ({error})") from None


def _read_records(path: Path, column: str | None) -> tuple[list[Record], set[str]]:
    """The records without columns that scoring ignores, such as prompts, and all columns' names."""
    if path.stat().st_size > MAX_BYTES:
        raise RavenError("it is over the limit of 1 GB")
    used = ("id", "target", "variant", "seed", *_ANSWER_COLUMNS, (column or "").casefold())
    records, names = [], set[str]()
    # Ids and answers are ASCII, so other columns may be in any spreadsheet's encoding.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, fields in _records(file):
            names.update(fields)
            records.append((number, {name: fields[name] for name in used if name in fields}))
    return records, names - {""}


def _answer_column(records: list[Record], names: set[str], column: str | None) -> str:
    found = sorted(names.intersection([column.casefold()] if column else _ANSWER_COLUMNS))
    listed = ", ".join(sorted(names)[:12])
    if len(found) != 1:
        problem = f"it has the columns {listed}" if records else "it has no rows"
        raise RavenError(f"{problem}; name the one with the model's answers with --column")
    if (
        not column
        and {"target", "variant", "answer"} <= names
        and all(
            str(fields.get("answer")) == LETTERS[_answer(n, fields.get("target"))]
            for n, fields in records
        )
    ):
        if names - _EXPORTED:
            raise RavenError(
                f"its 'answer' is the exported key; name one of {listed} with --column"
            )
        warnings.warn("this is the exported answer key, so it scores 100%", stacklevel=2)
    return found[0]


def _check_same_data(records: list[Record], recipe: Recipe) -> None:
    """Ids are alike in all datasets, so answers to another one would just score at chance."""
    for number, fields in records:
        if fields.get("variant") in VARIANTS:
            stated = fields["variant"], str(fields.get("seed", recipe.seed)).removesuffix(".0")
            if stated != (recipe.variant, str(recipe.seed)):
                raise RavenError(
                    f"line {number} is about {stated[0]}, seed {stated[1]}, "
                    f"and --data is {recipe.variant}, seed {recipe.seed}"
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


def read_predictions(
    path: Path, column: str | None = None, recipe: Recipe | None = None
) -> dict[str, list[int]]:
    """Every answer given for each id; -1 for an empty one."""
    answers = defaultdict(list)
    with reading(path):
        records, names = _read_records(path, column)
        name = _answer_column(records, names, column)
        if recipe:
            _check_same_data(records, recipe)
        for number, fields in records:
            answers[str(fields["id"]).strip().casefold()].append(_answer(number, fields.get(name)))
    return answers

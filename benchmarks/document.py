"""A report as a list of blocks, written as Markdown or as one offline HTML page."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ravengen.errors import RavenError
from ravengen.pages import render_page
from ravengen.staging import write_file

SIGNATURE = "Made by benchmarks report."
"""A report says this, and only a page that says it is replaced."""


class Heading(NamedTuple):
    level: int
    text: str


class Paragraph(NamedTuple):
    text: str


class Commands(NamedTuple):
    lines: Sequence[str]


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]
    """The header first."""


class Chart(NamedTuple):
    title: str
    svg: bytes


Block = Heading | Paragraph | Commands | Table | Chart


def _plain(text: str) -> str:
    """Users name their models and files, so nothing in the text may act as markup."""
    return re.sub(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def write_document(title: str, blocks: Sequence[Block], stem: Path) -> str:
    """Write `stem.md`, its charts `stem-<n>.svg`, and `stem.html`. Returns the Markdown."""
    for page in (stem.with_name(stem.name + suffix) for suffix in (".md", ".html")):
        if page.is_file() and SIGNATURE.encode() not in page.read_bytes():
            raise RavenError(f"{page} exists and is not a report; choose another --out")
    parts, charts = [f"# {title}"], 0
    for block in blocks:
        match block:
            case Heading(level, text):
                parts.append(f"{'#' * level} {_plain(text)}")
            case Paragraph(text):
                parts.append(_plain(text))
            case Commands(lines):
                parts.append("\n".join("    " + " ".join(line.splitlines()) for line in lines))
            case Table(rows):
                cells = [[_plain(cell) for cell in row] for row in rows]
                cells.insert(1, ["---"] * len(cells[0]))
                parts.append("\n".join(f"| {' | '.join(row)} |" for row in cells))
            case Chart(caption, svg):
                charts += 1
                write_file(path := stem.with_name(f"{stem.name}-{charts}.svg"), svg)
                parts.append(f"![{_plain(caption)}](<{path.name}>)")
    markdown = "\n\n".join(parts) + "\n"
    kinds = [(type(block).__name__, block) for block in blocks]
    write_file(
        stem.with_name(f"{stem.name}.html"),
        render_page("benchmarks", "report.html", title=title, blocks=kinds),
    )
    write_file(stem.with_name(f"{stem.name}.md"), markdown.encode(errors="replace"))
    return markdown

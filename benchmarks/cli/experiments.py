"""`benchmarks report`, `ablate`, `sweep` and `speed`."""

import shlex
from pathlib import Path
from typing import Any

import click

from benchmarks.cli.options import SEEDS, batch_options, print_results
from ravengen.cli.common import PATH, json_option, print_json, say, table
from ravengen.errors import RavenError


@click.command()
@click.argument("paths", nargs=-1, type=PATH)
@click.option(
    "--out",
    type=PATH,
    help="The name for the .md and .html, or their folder; for latex or csv, a file.  "
    "[default: runs/report; for latex or csv, none]",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "latex", "csv"]),
    help="What to print.  [default: markdown, or what the ending of --out says]",
)
@click.option(
    "--table",
    "kinds",
    multiple=True,
    type=click.Choice(["datasets", "configurations", "regimes", "paired"]),
    help="For latex or csv: only this kind of table. Repeatable.",
)
@click.option(
    "--against",
    metavar="NAME",
    help="The run that paired tests compare the others with.  [default: the most accurate]",
)
def report(
    paths: tuple[Path, ...],
    out: Path | None,
    form: str | None,
    kinds: tuple[str, ...],
    against: str | None,
) -> None:
    """Turn result files into Markdown and one HTML page, or into tables for a paper.

    PATHS are result files or folders of them; by default, runs.

    \b
      benchmarks report
      benchmarks report --format latex --against Ours --out tables.tex
    """
    from benchmarks.report import export, sections
    from benchmarks.results import by_series, find_results

    paths = paths or (Path("runs"),)
    endings = {"latex": ".tex", "csv": ".csv"}
    form = form or next((f for f, end in endings.items() if out and out.suffix == end), None)
    if form in endings:
        text = export.export(by_series(find_results(paths)), form, kinds, against)
        if out:
            out = out / "report" if out.is_dir() else out
            out = out if out.suffix else out.with_suffix(endings[form])
            export.write_export(out, text)
            say(f"Wrote {out}")
        click.echo(text, nl=False)
        return
    if kinds:
        raise RavenError("--table goes with --format latex or csv")
    stem = out or (paths[0] if paths[0].is_dir() else paths[0].parent)
    if stem.is_dir():
        stem /= "report"
    elif stem.suffix in (".md", ".html"):
        stem = stem.with_suffix("")
    click.echo(sections.report(paths, stem, against), nl=False)
    say(f"Wrote {stem}.md and {stem}.html")


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--variant", "variants", multiple=True, default=["raven", "fair", "sealed"], show_default=True
)
@click.option("--seeds", type=SEEDS, default=3, show_default=True, metavar="N")
@batch_options
def ablate(workers: int | None, scheduler: str | None, as_json: bool, **options: Any) -> None:
    """Run the ablations of the three-stage model. A rerun resumes.

    NAMES are any of reasoner, vae, perception, holdout, transfer and data; by default, all.
    """
    from benchmarks.experiments.ablations import EXPERIMENTS, ablation_tasks
    from benchmarks.experiments.batch import run_all
    from benchmarks.report.tables import by_condition
    from benchmarks.results import by_series

    tasks = ablation_tasks(**options, log=say)
    results = list(run_all(tasks, workers, scheduler, progress=True))
    if as_json:
        print_results(results)
        return
    for name, experiment in EXPERIMENTS.items():
        if series := by_series(result for result in results if result.experiment == name):
            click.echo(f"{experiment.question}\n{table(by_condition(series), '  ')}\n")


@click.command()
@click.argument("path", type=PATH)
@batch_options
def sweep(as_json: bool, **options: Any) -> None:
    """Search a model's settings on val, from a TOML file. A rerun resumes."""
    from baselines.user.arguments import spelled
    from benchmarks.experiments import sweep
    from benchmarks.report.tables import by_condition

    outcome = sweep.sweep(progress=True, **options)
    if as_json:
        print_results(
            [*(result for runs in outcome.on_val for result in runs), *outcome.on_test],
            best=outcome.best,
        )
        return
    click.echo(table(by_condition([*outcome.on_val, outcome.on_test])))
    words = [w for key, value in outcome.best.items() for w in ("--set", f"{key}={spelled(value)}")]
    click.echo(f"\nBest on val: {shlex.join(words)}")


@click.command()
@click.argument("groups", nargs=-1)
@click.option(
    "--puzzles",
    "counts",
    type=click.IntRange(70),
    multiple=True,
    help="Dataset size. Repeatable.  [default: 70000]",
)
@click.option("--quick", is_flag=True, help="The same as --puzzles 700.")
@click.option(
    "--folder", type=PATH, help="Where to write the scratch data.  [default: the temporary folder]"
)
@json_option
def speed(
    groups: tuple[str, ...],
    counts: tuple[int, ...],
    quick: bool,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Time commands and API calls beside raven-gen and np.load, in one run.

    GROUPS are any of main, variants, families, formats, tools, loaders, loaders80, tasks, harness
    and model, or all; by default, main. The comparison with raven-gen needs: pip install raven-gen
    """
    import msgspec

    from benchmarks.speed.suite import as_rows, measure

    if quick and counts:
        raise RavenError("--quick means --puzzles 700, so give only one of them")
    timings = measure(groups or ("main",), counts or (700 if quick else 70_000,), folder, say)
    if as_json:
        print_json({"timings": msgspec.to_builtins(timings)})
    else:
        click.echo(table(as_rows(timings)))

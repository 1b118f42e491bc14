"""Running any model over a protocol. A suite is a TOML file of conditions."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from benchmarks.data import QUICK_SAMPLES, DataLike, drawable, open_data, restricted
from benchmarks.harness import CannotFineTuneError, Harness, NotFirstProcessError
from benchmarks.job import SUITE, Job, command_line
from benchmarks.results import Result
from ravengen.core.family import variant_names
from ravengen.core.recipe import Recipe, variant_named
from ravengen.errors import RavenError
from ravengen.io.base import reading

DataEntry = str | dict[str, Any]
"""A path, a variant's name, or the arguments of `Recipe.of`."""


class Condition(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None
    """Without one, the run is an ordinary run on its data."""
    data: DataEntry = {}
    test_data: DataEntry | None = None
    train_share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1
    init: str | None = None
    """The name of an earlier condition, whose model this one fine-tunes."""


class Suite(msgspec.Struct, forbid_unknown_fields=True):
    conditions: Annotated[list[Condition], msgspec.Meta(min_length=1, max_length=1000)]
    summary: str = ""
    variant: str | None = None
    """For the conditions that name none."""
    families: list[str] = []
    """The only ones whose variants `--data` may name, if the conditions mean nothing in others."""


def built_in_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("suites").glob("*.toml"))}


def read_suite(path: Path) -> Suite:
    """The suite in the file at `path`."""
    with reading(path):
        try:
            suite = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Suite)
        except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
            raise RavenError(str(error)) from None
        earlier: set[str] = set()
        for condition in suite.conditions:
            if condition.init and condition.init not in earlier:
                raise RavenError(f"init = {condition.init!r} names no earlier condition")
            if condition.name in earlier:
                raise RavenError(f"two conditions are named {condition.name!r}")
            if not condition.name and condition != Condition(data=condition.data):
                raise RavenError("a condition with more than data needs a name")
            earlier |= {condition.name} if condition.name else set()
    return suite


def _data(entry: DataEntry, variant: str | None, job: Job, num_samples: int | None) -> DataLike:
    if isinstance(entry, str):
        if variant_named(entry) not in variant_names() or Path(entry).exists():
            if num_samples:
                raise RavenError(f"--num-samples cannot apply to the stored dataset {entry}")
            return entry
        entry = {"variant": entry}
    arguments: dict[str, Any] = {"variant": variant or "", **entry}
    if size := num_samples or (QUICK_SAMPLES if job.quick else None):
        arguments["num_samples"] = size
    try:
        recipe = Recipe.of(**arguments)
    except (TypeError, AttributeError, ValueError) as error:
        raise RavenError(f"{entry} does not describe a dataset: {error}") from None
    if job.configs:
        restricted(open_data(recipe), job.configs)
    # This refuses a holdout that changes nothing in these configurations, or leaves too little.
    drawable(Recipe.of(**{**arguments, "configs": job.configs}) if job.configs else recipe)
    return recipe


def _jobs(
    harness: Harness, name: str, suite: Suite, job: Job, variant: str | None, size: int | None
) -> list[tuple[Condition, Job]]:
    """A checked job for each condition that can apply."""
    changes = [variant if variant != suite.variant else None, ", ".join(job.configs)]
    is_changed = any(changes)
    changes.append(f"{size:,} per configuration" if size else None)
    words = "; ".join(filter(None, changes))
    jobs, skipped = [], []
    for condition in suite.conditions:
        try:
            entries = [e for e in (condition.data, condition.test_data) if e is not None]
            data, *test_data = (_data(entry, variant, job, size) for entry in entries)
        except RavenError as error:
            skipped.append(f"{condition.name or condition.data}: {error}")
            if not is_changed or len(skipped) == len(suite.conditions):
                raise RavenError(f"suite {name}, {skipped[0]}") from None
            continue
        own = replace(job, data=data, test_data=tuple(test_data), train_share=condition.train_share)
        if condition.name:
            experiment = SUITE + name + (f" ({words})" if words else "")
            own = replace(own, experiment=experiment, condition=condition.name)
        harness.check(own)
        jobs.append((condition, own))
    for reason in skipped:
        harness.log(f"Skipping {reason}")
    return jobs


def run_suite(
    harness: Harness,
    name: str,
    job: Job,
    variants: Sequence[str] = (),
    seeds: range = range(1),
    num_samples: int | None = None,
) -> list[Result]:
    """Train and score a model under each condition, skipping the runs that have finished.

    Args:
        harness: Runs the jobs.
        name: A built-in suite, or the path of a TOML file.
        job: The model and its options. Its data and seed do not count.
        variants: Run it on these, in place of the suite's own variant.
        seeds: The model seeds.
        num_samples: Puzzles per configuration, for a cheaper run.
    """
    path = built_in_suites().get(name, Path(name).expanduser())
    if not path.is_file():
        known = ", ".join(built_in_suites())
        raise RavenError(f"unknown suite {name!r}. Choose from {known}, or give a TOML file")
    suite = read_suite(path)
    if job.checkpoint or job.init or job.test_data:
        raise RavenError("a suite takes no --checkpoint, --init or --test-data")
    if job.train_puzzles and any(condition.train_share < 1 for condition in suite.conditions):
        raise RavenError(f"the suite {name} sets the number of training puzzles itself")
    if variants and not suite.variant:
        raise RavenError(f"the suite {name} names its own data, so it takes no --data")
    if unknown := [v for v in variants if variant_named(v) not in variant_names()]:
        raise RavenError(f"with a suite, --data is a variant's name, not {unknown[0]}")
    for variant in variants:
        family, _ = variant_names()[variant_named(variant)]
        if suite.families and family.name not in suite.families:
            taken = " and ".join(suite.families)
            raise RavenError(f"the suite {name} is for {taken} puzzles, and not for {variant}")
    if num_samples is not None and num_samples < 10:
        raise RavenError("--num-samples must be at least 10, so that every split has puzzles")
    options = job.option_words(
        ("--suite", name),
        *(("--data", variant) for variant in variants),
        ("--num-samples", num_samples),
        ("--seed", seeds.start or None),
        ("--seeds", len(seeds) if len(seeds) > 1 else None),
    )
    job = replace(job, command=command_line(["run", job.model, *options], job.device, job.quick))
    chosen: list[str | None] = [*map(variant_named, variants)]
    plans = [
        _jobs(harness, path.stem, suite, job, each, num_samples)
        for each in chosen or [suite.variant]
    ]
    results = []
    for plan in plans:
        folders: dict[tuple[str | None, int], Path] = {}
        for condition, each in plan:
            try:
                for seed in seeds:
                    if condition.init and (condition.init, seed) not in folders:
                        raise CannotFineTuneError(f"{condition.init} was skipped")
                    init = folders[condition.init, seed] if condition.init else None
                    with suppress(NotFirstProcessError):
                        results += harness.run(replace(each, seed=seed, init=init), True)
                    folders[condition.name, seed] = harness.folder
            except CannotFineTuneError as error:
                harness.log(f"Skipping {condition.name}: {error}")
    return results

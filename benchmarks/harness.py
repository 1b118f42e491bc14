"""One run: train a model on `train` and `val`, then score it on puzzles that it has not seen."""

import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from baselines.checkpoints import Checkpoints, short_hash
from baselines.interface import Environment, Model
from benchmarks.asking import ask
from benchmarks.data import Data, DataLike
from benchmarks.job import Job
from benchmarks.registry import build, check_installed, code_version, full_settings
from benchmarks.results import RESULT_FILE, Result, read_results
from benchmarks.run_folder import Card, load_model, read_seen, run_folder_of
from benchmarks.scoring import make_result, whole_families
from ravengen.arrays import Array
from ravengen.errors import RavenError
from ravengen.overlap import repeats
from ravengen.rendering.panels import draw
from ravengen.sampling import sample_at
from ravengen.statistics import Estimate

_TWIN_FAMILIES = 1400
_DIAGNOSED = 3500


class NotFirstProcessError(Exception):
    """Under `torchrun`, every process trains, and the first alone goes on to score."""


class Harness:
    """Runs jobs one after another, and keeps the datasets that it read last."""

    def __init__(self, log: Callable[[str], None] = lambda _: None, progress: bool = False) -> None:
        self.log, self.progress = log, progress
        self._loaded: dict[tuple[DataLike, bool], Data] = {}

    def _load(self, data: DataLike, quick: bool) -> Data:
        loaded = self._loaded.pop((data, quick), None) or Data.load(data, quick)
        self._loaded = {**dict(list(self._loaded.items())[-1:]), (data, quick): loaded}
        return loaded

    def run(self, job: Job, keep_finished: bool = False) -> Result:
        """With `keep_finished`, a job that already has its result file is not run again."""
        # Whatever a user's model prints must not end up among the results.
        with redirect_stdout(sys.stderr):
            settings = full_settings(job.model, job.settings, job.quick)
            check_installed(job.model)
            scored, split = self._load(job.test_data or job.data or "", job.quick), job.scored_split
            if not len(scored.rows(split)):
                name = scored.dataset.name
                raise RavenError(f"{name} has no {split} puzzles; --test-data scores all of it")
            scoring = short_hash(scored.fingerprint, split, job.experiment, job.condition)[:6]
            if job.checkpoint:
                saved = run_folder_of(job.checkpoint)
                _refuse_overlap(scored, split, read_seen(saved))
                model, card = load_model(saved, job.model, job.device)
                folder = job.out / f"{saved.resolve().name}-on-{_slug(scored)}-{scoring}"
            else:
                data = self._load(job.data or "", job.quick)
                train = _training_rows(job, data, scored)
                origin = short_hash(data.fingerprint, len(train), job.seed)
                name = f"{re.sub(r'[^A-Za-z0-9_]+', '-', job.model)}-{_slug(data)}-seed{job.seed}"
                key = short_hash(origin, settings, scoring, code_version(job.model))
                folder = job.out / f"{name}-{key[:8]}"
                if keep_finished and (folder / RESULT_FILE).exists():
                    return read_results(folder / RESULT_FILE)[0]
                model, card = self._train(job, settings, data, train, Checkpoints(folder, origin))
            result = self._score(job, model, card, scored)
        result.write(folder)
        return result

    def _train(
        self, job: Job, settings: dict[str, Any], data: Data, train: Array, checkpoints: Checkpoints
    ) -> tuple[Model, Card]:
        model = build(job.model, settings, Environment(job.seed, job.device, checkpoints, self.log))
        self.log(f"{job.model} on {data.dataset.name}, seed {job.seed}: {checkpoints.folder}")
        _make_folder(checkpoints.folder)
        val, start = data.rows("val"), time.perf_counter()
        model.fit(data.split(train), data.split(val))
        if "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0":
            raise NotFirstProcessError
        seconds = dict(getattr(model, "stage_seconds", {}))
        seconds["train"] = sum(seconds.values()) or time.perf_counter() - start
        source = data.source("train", len(train))
        card = Card(job.model, settings, job.seed, source, job.quick, seconds)
        card.write(checkpoints.folder, data.keys[np.concatenate([train, val])])
        return model, card

    def _score(self, job: Job, model: Model, card: Card, scored: Data) -> Result:
        split = job.scored_split
        rows = scored.rows(split)
        chosen, solving = ask(
            model, scored.puzzles[rows], lambda wanted: scored.images(rows[wanted]), self.progress
        )
        extras: dict[str, Any] = {}
        if job.model == "model" and not job.experiment:
            from benchmarks.diagnosis import diagnose  # noqa: PLC0415 (needs torch)

            extras["stages"] = diagnose(model, scored, _evenly(rows, _DIAGNOSED))
        recipe = scored.dataset.recipe
        if recipe and recipe.variant == "sealed" and not recipe.twins and not job.experiment:
            extras["twin_families"] = _score_twins(model, scored, _evenly(rows, _TWIN_FAMILIES))
        return make_result(
            scored,
            split,
            chosen,
            job.out,
            str(getattr(model, "device", "cpu")),
            model=job.model,
            trained_on=card.trained_on,
            model_seed=card.model_seed,
            settings=card.settings,
            supervision=str(getattr(model, "supervision", "not stated")),
            oracle=bool(getattr(model, "oracle", getattr(model, "reads", "") == "attributes")),
            budget=getattr(model, "budget", None),
            quick=card.quick or job.quick,
            experiment=job.experiment,
            condition=job.condition,
            seconds={
                name: round(value, 2) for name, value in {**card.seconds, "solve": solving}.items()
            },
            command=job.as_command(),
            **extras,
        )


def _training_rows(job: Job, data: Data, scored: Data) -> Array:
    """The rows to train on, once it is sure that none of them is to be scored."""
    if not len(train := data.rows("train")):
        raise RavenError(f"{data.dataset.name} has no train puzzles")
    train = np.sort(np.random.default_rng(job.seed).permutation(train)[: job.train_puzzles])
    seen = train if job.scored_split == "val" else np.concatenate([train, data.rows("val")])
    _refuse_overlap(scored, job.scored_split, data.keys[seen])
    return train


def _slug(data: Data) -> str:
    return (
        data.dataset.variant
        or re.sub(r"\W+", "-", Path(data.dataset.name).stem, flags=re.ASCII)[:40]
    )


def _evenly(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RavenError(f"cannot write {folder}: {error.strerror}") from None


def _refuse_overlap(scored: Data, split: str, seen: Array) -> None:
    rows = scored.rows(split)
    if (repeated := rows[repeats(scored.keys[rows], seen) >= 0]).size:
        raise RavenError(
            f"{len(repeated):,} puzzles of {scored.dataset.name} overlap the training data, "
            "such as "
            f"{scored.puzzles[repeated[:1]].ids[0]}. Score on data from another seed; "
            "for one seed, raven, fair and iraven share their contexts"
        )


def _score_twins(model: Model, scored: Data, rows: Array) -> Estimate | None:
    """Make all eight twins of these sealed puzzles, and ask the model each."""
    assert scored.dataset.recipe
    recipe, shown = replace(scored.dataset.recipe, twins=True), scored.puzzles[rows]
    twins = sample_at(
        recipe, shown.config.repeat(8), (8 * shown.index[:, None] + np.arange(8)).ravel()
    )
    chosen, _ = ask(model, twins, lambda wanted: draw(twins[wanted], recipe.size))
    return whole_families(twins, chosen == twins.target)

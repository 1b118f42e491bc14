"""The ablations of the three-stage model, as data."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.data import drawable
from benchmarks.job import Job, command_line
from ravengen.core.constraints import REGIMES
from ravengen.core.recipe import Recipe
from ravengen.errors import RavenError
from ravengen.families.raven.grammar import CONFIGURATIONS

# Hundreds of runs have to fit a laptop, so perception trains far less than by default.
BUDGET = {
    "cnn_puzzles": 2100,
    "cnn_steps": 1000,
    "vae_steps": 600,
    "map_puzzles": 2100,
    "mlp_steps": 1500,
}
NUM_SAMPLES = 1000
_ORACLE = {"perception": "oracle"}
_REASONERS: dict[str, dict[str, object]] = {"cognitive map": {}, "MLP": {"reasoner": "mlp"}}


class Condition(NamedTuple):
    """`name` is "row", or "row / series" where several series share a row."""

    name: str
    settings: Mapping[str, object] = {}
    data: Mapping[str, Any] = {}
    test_data: Mapping[str, Any] | None = None
    train_puzzles: int | None = None


class Experiment(NamedTuple):
    question: str
    conditions: Sequence[Condition]


def _both_reasoners(row: str, settings: Mapping[str, object], **more: Any) -> list[Condition]:
    return [
        Condition(f"{row} / {name}", {**settings, **own}, **more)
        for name, own in _REASONERS.items()
    ]


_FULL_SIZE = {"num_samples": 10_000}

EXPERIMENTS = {
    "reasoner": Experiment(
        "The cognitive map against an MLP on the same attributes",
        [
            *_both_reasoners("perceived attributes, 4,200 puzzles", {}),
            *_both_reasoners(
                "true attributes, 42,000 puzzles", {**_ORACLE, "mlp_steps": 10_000}, data=_FULL_SIZE
            ),
        ],
    ),
    "vae": Experiment(
        "Attribute supervision and the KL term",
        [
            Condition("all labels, KL annealed"),
            Condition("KL constant", {"vae_kl_schedule": "constant"}),
            Condition("KL off", {"vae_kl_schedule": "off"}),
            Condition("10% of labels in the VAE", {"vae_labels": 0.1}),
            Condition("1% of labels in the VAE", {"vae_labels": 0.01}),
            Condition("no labels in the VAE", {"vae_labels": 0}),
            Condition("no labels in the VAE, and the MLP", {"vae_labels": 0, "reasoner": "mlp"}),
            Condition("1% of labels in the CNN too", {"cnn_labels": 0.01, "vae_labels": 0.01}),
        ],
    ),
    "perception": Experiment(
        "True attributes in place of perception",
        [Condition("perceived attributes"), Condition("true attributes", _ORACLE)],
    ),
    "holdout": Experiment(
        "Held-out regimes, on true attributes",
        [
            c
            for regime in REGIMES
            for c in _both_reasoners(regime, _ORACLE, data={"holdout": regime})
        ],
    ),
    "transfer": Experiment(
        "Trained on one configuration and tested on the other six, on true attributes",
        [
            condition
            for one in CONFIGURATIONS
            for condition in _both_reasoners(
                one.title,
                _ORACLE,
                data={"configs": [one], "num_samples": 7 * NUM_SAMPLES},
                test_data={"configs": [c for c in CONFIGURATIONS if c != one], "num_samples": 200},
            )
        ],
    ),
    "data": Experiment(
        "Accuracy against the number of training puzzles",
        [
            condition
            for count in (42, 420, 4200)
            for condition in (
                Condition(f"{count} / whole model from pixels", train_puzzles=count),
                *_both_reasoners(str(count), _ORACLE, train_puzzles=count),
            )
        ],
    ),
}


def ablation_tasks(
    names: Sequence[str],
    variants: Sequence[str],
    seeds: int,
    out: Path,
    device: str = "auto",
    quick: bool = False,
    log: Callable[[str], None] = print,
) -> list[list[Job]]:
    """Jobs in groups that share their data. `log` is told of conditions that cannot apply."""
    if unknown := [name for name in names if name not in EXPERIMENTS]:
        raise RavenError(f"unknown ablation {unknown[0]!r}. Choose from: {', '.join(EXPERIMENTS)}")
    tasks: dict[tuple[Recipe, int], list[Job]] = {}
    variants = list(dict.fromkeys(variants))
    for variant in variants:
        Recipe.of(variant)  # An unknown name is an error, and no reason to skip.
    options = [word for variant in variants for word in ("--variant", variant)]
    for name in dict.fromkeys(names or EXPERIMENTS):
        command = command_line(["ablate", name, *options, "--seeds", str(seeds)], device, quick)
        for condition in EXPERIMENTS[name].conditions:
            settings = {
                k: v
                for k, v in {**BUDGET, **condition.settings}.items()
                if not (quick and k in BUDGET)
            }
            for variant in variants:
                arguments = {"variant": variant, "num_samples": NUM_SAMPLES, **condition.data}
                try:
                    data = drawable(Recipe.of(**arguments))
                except RavenError as error:
                    log(f"Skipping {condition.name} on {variant}: {error}")
                    continue
                for seed in range(seeds):
                    job = Job(
                        "model",
                        data,
                        (Recipe.of(variant, **condition.test_data),) if condition.test_data else (),
                        seed,
                        settings,
                        train_puzzles=condition.train_puzzles,
                        device=device,
                        quick=quick,
                        out=out.absolute(),
                        experiment=name,
                        condition=condition.name,
                        command=command,
                    )
                    # Runs from pixels are long, so each of their seeds can have a worker.
                    tasks.setdefault((data, -1 if condition.data else seed), []).append(job)
    if not tasks:
        raise RavenError(f"none of these ablations applies to {', '.join(variants)}")
    return list(tasks.values())

"""Names for series in tables and charts, which say how each differs from those beside it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from baselines.registry import MODELS, full_settings
from baselines.user.arguments import spelled
from benchmarks.results import Result, Source

Series = Sequence[Result]


def _with_details(name: str, source: Source) -> str:
    details = [f"{option}={value}" for option, value in source.options.items()]
    details += [source.part] if source.part else []
    return f"{name} ({'; '.join(details)})" if details else name


def source_name(source: Source, beside: Iterable[Result]) -> str:
    """A dataset's name, with its fingerprint if results `beside` it have others of that name."""
    name = _with_details(source.name, source)
    others = (other for r in beside for other in (r.scored_on, r.trained_on) if other)
    if any(
        _with_details(o.name, o) == name and o.fingerprint != source.fingerprint for o in others
    ):
        return f"{name} [{source.fingerprint[:6]}]"
    return name


def data_name(result: Result, beside: Iterable[Result] = ()) -> str:
    """The puzzles that a result was scored on."""
    split = result.scored_on.split
    suffix = {"test": "", "all": " (every puzzle)"}.get(split, f" ({split})")
    return source_name(result.scored_on, beside) + suffix


def numbered(labels: Sequence[str], places: Sequence[Hashable]) -> list[str]:
    """The labels, with a number added to each that its place already has."""
    seen: Counter[Hashable] = Counter()
    unique = []
    for label, place in zip(labels, places, strict=True):
        seen[label, place] += 1
        unique.append(label if seen[label, place] == 1 else f"{label} #{seen[label, place]}")
    return unique


def _code_differences(result: Result, others: Sequence[Result]) -> list[str]:
    same_model = [other for other in others if other.model == result.model]
    found = []
    if result.factory and any(other.factory != result.factory for other in same_model):
        found.append(result.factory)
    if any(other.code != result.code for other in same_model):
        newest = max(same_model, key=lambda other: other.finished)
        kind = "answers" if result.model_seed is None else "code"
        found.append(
            f"{kind} {result.code[:6] if result.code else 'not recorded'}"
            + (" (latest)" if result.code == newest.code else "")
        )
    if result.weights:
        found.append(f"checkpoint {result.weights[:6]}")
    return found


def _setting_differences(result: Result, others: Sequence[Result]) -> list[str]:
    peers = [o for o in others if (o.model, o.quick) == (result.model, result.quick)]
    built = result.factory or result.model
    defaults = full_settings(built, {}, result.quick) if built in MODELS else {}
    found = []
    for name, value in result.settings.items():
        if f", {name}=" in f", {result.condition}" or (name, value) in defaults.items():
            continue
        # A setting that another version of the code lacks is told apart by the code.
        rivals = [o for o in peers if name in o.settings or o.code == result.code]
        if any(name not in o.settings or repr(o.settings[name]) != repr(value) for o in rivals):
            found.append(f"{name}={spelled(value)}")
    for name, digest in result.inputs.items():
        same_name = [o for o in peers if o.settings.get(name) == result.settings.get(name)]
        if any(other.inputs.get(name) != digest for other in same_name):
            found.append(f"{name} file {digest[:6]}")
    return found


def _training_differences(result: Result, others: Sequence[Result]) -> list[str]:
    found = _setting_differences(result, others)
    if trained := result.trained_on:
        peers = [o for o in others if (o.model, o.quick) == (result.model, result.quick)]
        # A run with a limit says so itself; results of the first release do not record one.
        sources = [o.trained_on for o in peers if o.trained_on and not o.train_puzzles]
        if (result.train_puzzles and not result.experiment) or any(
            s.fingerprint == trained.fingerprint and s.count != trained.count for s in sources
        ):
            found.append(f"{trained.count:,} training puzzles")
    return found


def differences(result: Result, others: Sequence[Result]) -> list[str]:
    """What, apart from the scored puzzles, sets a result apart from others of its model."""
    found = []
    trained = result.trained_on
    scored = result.scored_on
    if trained and (trained.fingerprint, trained.options) != (scored.fingerprint, scored.options):
        found.append(f"trained on {source_name(trained, others)}")
    if result.init:
        found.append(f"fine-tuned from {result.init}")
    return found + _training_differences(result, others) + _code_differences(result, others)


def model_name(result: Result) -> str:
    return result.model + " (oracle)" * result.oracle + " (quick)" * result.quick


def model_labels(series: Sequence[Series]) -> list[str]:
    """A label per series. No two that were scored on the same puzzles share one."""
    latest = _latest(series)
    labels = [", ".join([model_name(result), *differences(result, latest)]) for result in latest]
    return numbered(labels, [result.scored_on.content for result in latest])


def suite_labels(series: Sequence[Series]) -> list[str]:
    """A label per series of one suite, whose conditions differ in their data by design."""
    latest, labels = _latest(series), []
    for result in latest:
        words = [model_name(result), *_setting_differences(result, latest)]
        words += [f"{result.train_puzzles:,} training puzzles"] if result.train_puzzles else []
        labels.append(", ".join(words + _code_differences(result, latest)))
    return numbered(labels, [(result.condition, result.scored_on.content) for result in latest])


def condition_column(result: Result) -> str:
    source = replace(result.scored_on, part=None)
    name = _with_details(result.variant or source.name, source)
    return f"{name} (val)" if result.scored_on.split == "val" else name


def condition_labels(series: Sequence[Series]) -> list[str]:
    """For one experiment: each series' condition, and whatever else differs between its runs."""
    latest = _latest(series)
    several_models = len({result.model for result in latest}) > 1
    labels = []
    for result in latest:
        # An ablation's conditions differ in settings and data by design; a sweep's do not.
        is_sweep = (result.experiment or "").startswith("sweep ")
        peers = [o for o in latest if is_sweep or o.condition == result.condition]
        words = [(result.condition or "") + " (quick)" * result.quick]
        if several_models:
            words.append(result.model)
        same_column = [o for o in peers if (o.variant, o.quick) == (result.variant, result.quick)]
        if any(o.scored_on.fingerprint != result.scored_on.fingerprint for o in same_column):
            words.append(f"on {source_name(result.scored_on, same_column)}")
        words += _training_differences(result, peers) + _code_differences(result, latest)
        labels.append(", ".join(filter(None, words)))
    return numbered(labels, [condition_column(result) for result in latest])


def _latest(series: Sequence[Series]) -> list[Result]:
    return [max(runs, key=lambda result: result.finished) for runs in series]

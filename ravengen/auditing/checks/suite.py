"""Each check's failures, from a scan."""

from collections.abc import Sequence

import numpy as np

from ravengen.auditing.checks import splits
from ravengen.auditing.checks.pictures import illegible, mismatches
from ravengen.auditing.checks.soundness import usually
from ravengen.auditing.results import TITLES, Example, Fault
from ravengen.auditing.scan import Scan
from ravengen.core.arrays import Array, groups
from ravengen.core.constraints import Constraints
from ravengen.core.spec import SPLITS
from ravengen.io.dataset import Dataset
from ravengen.io.npz.reader import INFERRED_ANSWERS

_EXAMPLES = 10
# Where candidates turn up in other puzzles' contexts this often, panels are too few to tell.
_FEW_PANELS = 0.02


def _id(dataset: Dataset, scan: Scan, row: int) -> str:
    return f"{dataset.configurations[scan.config[row]].name}-{scan.index[row]}"


def fault_in(dataset: Dataset, scan: Scan, rows: Array, details: Sequence[str] = ()) -> Fault:
    examples = [
        Example(row, _id(dataset, scan, row), details[i] if details else "")
        for i, row in enumerate(rows[:_EXAMPLES].tolist())
    ]
    return Fault(len(rows), examples)


def _habitual_copies(scan: Scan) -> Array:
    """Copies that no rule is known to explain, where most puzzles have one."""
    flags = scan.flags
    parts = [rows for labels in (scan.config, scan.split) for _, rows in groups(labels)]
    parts = [rows for rows in parts if flags["in_another_context"][rows].mean() < _FEW_PANELS]
    answers = flags["answer_in_context"] & ~flags["is_sure"]
    return usually(answers, parts) | usually(flags["distractor_in_context"], parts)


def _varied_rows(dataset: Dataset, scan: Scan) -> Array:
    """The rows of configurations with so many possible puzzles that chance repeats none."""
    limits = dataset.recipe.constraints if dataset.recipe else Constraints()
    is_narrow = np.array([dataset.family.may_repeat(c, limits) for c in dataset.configurations])
    return np.flatnonzero(~is_narrow[scan.config])


def _copies(dataset: Dataset, scan: Scan, pairs: Array) -> Fault:
    details = [
        f"in {SPLITS[scan.split[row]]}, "
        f"which is {_id(dataset, scan, like)} in {SPLITS[scan.split[like]]}"
        for row, like in pairs.T[:_EXAMPLES]
    ]
    return fault_in(dataset, scan, pairs[0], details)


def run_checks(
    dataset: Dataset, scan: Scan, others: Sequence[tuple[Dataset, Scan]]
) -> dict[str, Fault]:
    """Every check that could run on a dataset, also against the `others` that are audited."""
    failing = {name: scan.flags[name] for name in TITLES if name in scan.flags}
    failing["copied_candidate"] = failing["copied_candidate"] | _habitual_copies(scan)
    if "reads_as_stored" in scan.flags and (mismatch := mismatches(scan.flags)) is not None:
        failing["picture_mismatch"] = mismatch
    if (unreadable := illegible(scan.flags)) is not None:
        failing["illegible_panel"] = unreadable
    if INFERRED_ANSWERS in dataset.provenance.notes and not np.any(failing.get("wrong_label", 0)):
        failing.pop("wrong_label", None)
    faults = {name: fault_in(dataset, scan, np.flatnonzero(f)) for name, f in failing.items()}

    varied = _varied_rows(dataset, scan)
    if varied.size:
        faults["repeated_puzzle"] = _copies(dataset, scan, splits.within_splits(scan, varied))
    faults["split_leak"] = _copies(dataset, scan, splits.across_splits(scan, varied))

    if others:
        seen: dict[int, str] = {}
        for other, theirs in others:
            for row, like in splits.seen_in_training(scan, theirs).T.tolist():
                seen.setdefault(
                    row,
                    f"in test, which is {_id(other, theirs, like)} in the train of {other.name}",
                )
        rows = np.array(list(seen))
        faults["seen_in_training"] = fault_in(dataset, scan, rows, list(seen.values()))
    return faults

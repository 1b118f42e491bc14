"""A progress bar that shows only on a terminal."""

from typing import Any

from tqdm import tqdm


def progress_bar(total: int, label: str, shown: bool = True, unit: str = " puzzles") -> "tqdm[Any]":
    return tqdm(total=total, desc=label, unit=unit, leave=False, disable=None if shown else True)

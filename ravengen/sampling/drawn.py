"""What a variant is asked for, and what it hands back."""

from typing import NamedTuple

from ravengen.arrays import Array
from ravengen.constraints import Constraints
from ravengen.grammar import Configuration
from ravengen.sampling.matrix import Plan
from ravengen.stream import Stream


class Request(NamedTuple):
    """A batch of puzzles of one configuration."""

    configuration: Configuration
    constraints: Constraints
    in_test: Array
    stream: Stream
    target: Array
    """Where each answer goes."""


class Drawn(NamedTuple):
    plans: list[Plan]
    objects: list[Array]
    """For each component: (puzzles, 16, slots, 4)."""
    changes: Array
    found: Array
    """False where the bounded search gave up."""

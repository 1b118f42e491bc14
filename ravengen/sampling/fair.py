"""RAVEN-FAIR's wrong candidates: each is one change from any earlier candidate."""

from collections.abc import Sequence

from ravengen.sampling.changes import Candidates
from ravengen.sampling.matrix import Matrix
from ravengen.sampling.pool import grow_pool
from ravengen.stream import Stream


def draw_candidates(matrices: Sequence[Matrix], stream: Stream) -> Candidates:
    return grow_pool(matrices, stream, lambda draws, is_open: draws.choose("parent", is_open))

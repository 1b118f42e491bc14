"""RAVEN's wrong candidates: seven copies of the answer, each with one change."""

from collections.abc import Sequence

import numpy as np

from ravengen.sampling.changes import Candidates
from ravengen.sampling.matrix import Matrix
from ravengen.sampling.pool import grow_pool
from ravengen.stream import Stream


def draw_candidates(matrices: Sequence[Matrix], stream: Stream) -> Candidates:
    return grow_pool(matrices, stream, lambda draws, _: np.zeros(len(draws), dtype=np.intp))

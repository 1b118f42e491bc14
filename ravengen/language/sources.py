"""Which puzzle stands at each position of `Tasks`. Configurations take turns."""

import math
import warnings
from typing import Protocol

import numpy as np

from ravengen.core.arrays import Array, groups, spans
from ravengen.core.domains import Domain
from ravengen.core.features import rule_groups
from ravengen.core.hashing import UNKNOWN, attribute_keys
from ravengen.core.puzzles import Puzzles
from ravengen.core.recipe import Recipe
from ravengen.core.rng import Rng
from ravengen.core.sampling import sample_at
from ravengen.core.spec import SPLITS, TEST, TRAIN, VAL
from ravengen.errors import DatasetWarning, RavenError
from ravengen.io.dataset import Dataset
from ravengen.io.read_attributes import with_read_attributes
from ravengen.language.derivation import Derivation

MAX_COUNT = 10**9
# Each redraw of a position takes an index that no position and no dataset has.
_REDRAW_STRIDE = 2**30
_MAX_REDRAWS = 2**16
_BATCH = 2000
# Of a batch, at least this many must be usable.
_RAREST = 8
# With so many contexts under Constant rules alone, no two puzzles are alike by chance.
_AMPLE = 1e14
_SPLIT_BY_KEY = np.array([TRAIN] * 14 + [VAL, TEST])


class Source(Protocol):
    stride: int
    """Positions this far apart are of one configuration, as a rule."""

    def __len__(self) -> int: ...

    def take(self, positions: Array) -> Puzzles: ...


def serving_order(dataset: Dataset, rows: Array) -> Array:
    """A `dataset`'s `rows` with configurations in turn, so that any start covers them evenly."""
    config, index = dataset.listing.config[rows], dataset.listing.index[rows]
    turn = np.empty(len(rows), dtype=np.int64)
    for number, members in groups(config):
        order = index[members]
        if dataset.recipe and dataset.recipe.twins:
            # Twins may be stored in the order of their answers, and those of a set are alike.
            order = Rng.named(f"serving order {number}", order).bits("order")
        turn[members] = order.argsort(kind="stable").argsort()
    return rows[np.lexsort((config, turn))]


def _is_among(keys: Array, ordered: Array) -> Array:
    return ordered.searchsorted(keys, "right") > ordered.searchsorted(keys)


def _variety(domain: Domain) -> float:
    """One over the chance that two values drawn from a `domain` are the same."""
    return 1 / float(np.square(domain.prior / domain.prior.sum()).sum())


class StoredSource:
    """A split of a dataset, less what has no attributes and, in `train`, what `test` has too."""

    def __init__(
        self,
        dataset: Dataset,
        split: str,
        configs: list[str],
        count: int | None,
        active_rules: int | None,
    ) -> None:
        self.dataset = dataset
        rows = dataset.rows(split, configs)
        keys = self._context_keys(rows)
        unusable = {"have no XML and no clear picture": keys == UNKNOWN}
        if split == "train":
            test = np.sort(self._context_keys(dataset.rows("test")))
            unusable["are in test too"] = _is_among(keys, test) & (keys != UNKNOWN)
        for reason, left_out in unusable.items():
            if left_out.all() and len(rows):
                raise RavenError(f"all {split} puzzles of {dataset.name} {reason}")
            if left_out.any():
                message = f"left out {left_out.sum():,} puzzles that {reason}"
                warnings.warn(message, DatasetWarning, stacklevel=3)
        rows = rows[~np.any(list(unusable.values()), axis=0)]
        if active_rules is not None and len(rows):
            active = [
                Derivation(self._read(rows[part])).active_rules for part in spans(range(len(rows)))
            ]
            rows = rows[np.concatenate(active) == active_rules]
        if len(rows) < (count or 1):
            wanted = f", and count is {count:,}" if count else ""
            raise RavenError(f"{dataset.name} has {len(rows):,} such puzzles in {split}{wanted}")
        self.rows = serving_order(dataset, rows)[:count]
        self.stride = len(np.unique(dataset.listing.config[self.rows]))

    def _read(self, rows: Array) -> Puzzles:
        return with_read_attributes(self.dataset, rows, self.dataset[rows])

    def _context_keys(self, rows: Array) -> Array:
        parts = (attribute_keys(self._read(rows[part])).context for part in spans(range(len(rows))))
        return np.concatenate([np.empty(0, np.uint64), *parts])

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Array) -> Puzzles:
        return self._read(self.rows[positions])


class GeneratedSource:
    """A split of a recipe's dataset, and then as many extra puzzles as are asked for.

    An extra puzzle is redrawn until a hash of its context falls to its split, and no other split
    of the dataset has it. So splits never meet, whatever their counts.
    """

    def __init__(
        self, recipe: Recipe, split: str, count: int | None, active_rules: int | None
    ) -> None:
        self.recipe, self.split, self.active_rules = recipe, SPLITS.index(split), active_rules
        self._keys: dict[tuple[int, int], Array] = {}
        self._stored = len(self._dataset_indices(self.split))
        if not self._stored:
            raise RavenError(f"these options leave no puzzles in {split}")
        configs = [recipe.spec.configurations.index(c) for c in recipe.configurations]
        self._may_repeat = [config for config in configs if not self._is_ample(config)]
        self._configs = np.array(configs if active_rules is None else self._with_room(configs))
        self.stride = len(self._configs)
        self._count = count or self._stored * self.stride
        if self._count > self._stored * self.stride:
            self._check_some_are_left()

    def __len__(self) -> int:
        return self._count

    def _is_narrow(self, config: int) -> bool:
        configuration = self.recipe.spec.configurations[config]
        return self.recipe.family.may_repeat(configuration, self.recipe.constraints)

    def _is_ample(self, config: int) -> bool:
        features = self.recipe.family.features(self.recipe.spec.configurations[config])
        rows = math.prod(max(_variety(f.domain) for f in group) for group in rule_groups(features))
        return rows**self.recipe.spec.geometry.rows > _AMPLE and not self._is_narrow(config)

    def _dataset_indices(self, split: int) -> Array:
        index = np.arange(self.recipe.num_samples)
        return index[self.recipe.split_of(index) == split]

    def _draw(self, config: Array | int, nth: Array) -> Puzzles:
        """The `nth` puzzles of this split, in a dataset without end."""
        tenths = np.flatnonzero(self.recipe.split_of(np.arange(10)) == self.split)
        index = nth // len(tenths) * 10 + tenths[nth % len(tenths)]
        return sample_at(self.recipe, np.broadcast_to(config, index.shape), index)

    def _with_room(self, configs: list[int]) -> list[int]:
        """Those in which enough puzzles have the number of active rules that is asked for."""
        drawn = {config: self._draw(config, np.arange(_BATCH)) for config in configs}
        kept = [config for config in configs if self._is_wanted(drawn[config]).sum() >= _RAREST]
        titles = ", ".join(
            self.recipe.spec.configurations[c].title for c in configs if c not in kept
        )
        problem = f"hardly any puzzle of {titles} has {self.active_rules} active rules"
        if not kept:
            raise RavenError(f"{problem}; ask for another number, or limit `rules`")
        if titles:
            warnings.warn(f"{problem}, so none is served", DatasetWarning, stacklevel=4)
        return kept

    def _check_some_are_left(self) -> None:
        for config in filter(self._is_narrow, self._configs.tolist()):
            extra = self._draw(config, self._stored + np.arange(_BATCH))
            if self._is_apart(extra).sum() < _RAREST:
                raise self._too_few(config)

    def _too_few(self, config: int) -> RavenError:
        return RavenError(
            f"{self.recipe.spec.configurations[config].title}: these options allow too few puzzles "
            f"to keep {SPLITS[self.split]} apart from the other splits. Widen them, or lower count"
        )

    def _dataset_keys(self, config: int, split: int) -> Array:
        if (config, split) not in self._keys:
            index, keys = self._dataset_indices(split), [np.empty(0, np.uint64)]
            for part in spans(range(len(index)), _BATCH):
                puzzles = sample_at(self.recipe, np.full(len(part), config), index[part])
                keys.append(attribute_keys(puzzles).context)
            self._keys[config, split] = np.sort(np.concatenate(keys))
        return self._keys[config, split]

    def _is_wanted(self, puzzles: Puzzles) -> Array:
        if self.active_rules is None:
            return np.ones(len(puzzles), dtype=bool)
        return Derivation(puzzles).active_rules == self.active_rules

    def _is_apart(self, puzzles: Puzzles) -> Array:
        apart = np.ones(len(puzzles), dtype=bool)
        is_extra = puzzles.index >= self.recipe.num_samples
        for config, rows in groups(puzzles.config):
            if config not in self._may_repeat:
                continue
            keys, extra = attribute_keys(puzzles[rows]).context, is_extra[rows]
            if self.split == TRAIN:
                apart[rows] &= ~_is_among(keys, self._dataset_keys(config, TEST))
            if extra.any():
                own = _SPLIT_BY_KEY[keys % np.uint64(len(_SPLIT_BY_KEY))] == self.split
                for other in {TRAIN, VAL, TEST} - {self.split}:
                    own &= ~_is_among(keys, self._dataset_keys(config, other))
                apart[rows] &= own | ~extra
        return apart

    def take(self, positions: Array) -> Puzzles:
        nth, turn = np.divmod(positions, self.stride)
        config = self._configs[turn]
        puzzles = self._draw(config, nth)
        failed, attempt = np.flatnonzero(~(self._is_wanted(puzzles) & self._is_apart(puzzles))), 1
        while failed.size:
            if attempt > _MAX_REDRAWS:
                raise self._too_few(config[failed[0]])
            # Stragglers take ever more attempts in one call, and the first that succeeds counts.
            width = max(min(2 * attempt, _BATCH // len(failed)), 1)
            later = np.add.outer((attempt + np.arange(width)) * _REDRAW_STRIDE, nth[failed])
            redrawn = self._draw(np.tile(config[failed], width), later.ravel())
            good = (self._is_wanted(redrawn) & self._is_apart(redrawn)).reshape(width, -1)
            puzzles[failed] = redrawn[good.argmax(axis=0) * len(failed) + np.arange(len(failed))]
            failed, attempt = failed[~good.any(axis=0)], attempt + width
        return puzzles

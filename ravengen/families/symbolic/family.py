"""The symbolic family: three rows of tuples of numbers, as in I-RAVEN-X."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from ravengen.core.arrays import Array
from ravengen.core.constraints import Constraints
from ravengen.core.domains import Domain, Span
from ravengen.core.family import ALL_PANELS, PROMPT_ONLY, Family, Request
from ravengen.core.features import Feature
from ravengen.core.puzzles import Puzzles
from ravengen.core.rules import (
    PARAMETER_BOUNDS,
    RULE_KEYS,
    RULES,
    rule_in_words,
    with_each_parameter,
)
from ravengen.core.solver import rule_parameters
from ravengen.core.spec import Column, Geometry, PlainConfiguration
from ravengen.errors import RavenError, checked_whole
from ravengen.families.symbolic.rules import (
    WideArithmetic,
    WideConstant,
    WideDistribute,
    WideProgression,
)
from ravengen.families.symbolic.sampling import Attribute, draw_inductive, draw_iraven, draw_sealed
from ravengen.families.symbolic.text import SymbolicNotation

MIN_COLUMNS, MAX_COLUMNS = 3, 50
MAX_LEVELS = 100_000
MAX_CONFOUNDERS = 300
# With fewer levels, the same context can come up in two splits.
_AMPLE_LEVELS, _AMPLE_UNDER_ANY_RULE = 100, 1000

RULED_ATTRIBUTES = ("type", "size", "color")
_RULES = WideConstant, WideProgression, WideArithmetic, WideDistribute
_SAMPLERS = {"iraven": draw_iraven, "sealed": draw_sealed, "inductive": draw_inductive}


@dataclass(frozen=True)
class Symbolic(Family):
    """Each panel has a type, a size and a color, and then its confounders.

    Args:
        columns: Panels in a row.
        levels: How many values an attribute has.
        confounders: Further attributes, which are random in every panel.
        smoothing: Makes prompts show each value as a distribution over it and its two
            neighbours, in which the true value has at least this probability.
    """

    columns: int = 10
    levels: int = 1000
    confounders: int = 0
    smoothing: float | None = field(default=None, metadata=PROMPT_ONLY)

    name = "symbolic"
    variants: ClassVar[Mapping[str, str]] = {
        "iraven": "I-RAVEN-X (Hersche et al. 2024): each attribute is right, or borrows a value",
        "sealed": "the candidates are the answers of eight twin puzzles, so they give nothing away",
        "inductive": "as sealed, and twins share their last row, so it gives nothing away either",
    }
    variant_names: ClassVar[Mapping[str, str]] = {"iraven": "iravenx"}
    configurations = (PlainConfiguration("center_single", "Center"),)

    def __post_init__(self) -> None:
        for name, low, high in (
            ("columns", MIN_COLUMNS, MAX_COLUMNS),
            ("levels", MIN_COLUMNS, MAX_LEVELS),
            ("confounders", 0, MAX_CONFOUNDERS),
        ):
            object.__setattr__(self, name, checked_whole(name, getattr(self, name), low, high))
        if self.levels < self.columns:
            raise RavenError(
                f"a row of {self.columns} different values needs at least that many levels, "
                f"not {self.levels}"
            )
        smoothing = self.smoothing
        if smoothing is not None and not (
            isinstance(smoothing, int | float) and 0.5 < smoothing <= 1
        ):
            raise RavenError(
                "smoothing is the least probability of the true value, "
                f"above 0.5 and up to 1; not {smoothing!r}"
            )

    @property
    def geometry(self) -> Geometry:
        return Geometry(columns=self.columns)

    @property
    def arrays(self) -> Mapping[str, Column]:
        shape = (self.geometry.panels, len(RULED_ATTRIBUTES) + self.confounders)
        return {
            "values": Column("<i4", shape, -1, 0, self.levels, per_panel=True),
            "rules": Column("i1", (len(RULED_ATTRIBUTES),), -1, -1, len(RULES) - 1),
            "rule_params": Column(
                "i1", (len(RULED_ATTRIBUTES),), 0, *PARAMETER_BOUNDS, fingerprinted=False
            ),
        }

    @property
    def bounds(self) -> Mapping[str, Span]:
        return dict.fromkeys(RULED_ATTRIBUTES, (0, self.levels - 1))

    @cached_property
    def _features(self) -> tuple[Feature, ...]:
        top = self.levels - 1
        ruled = [
            Feature(
                Domain(name, 0, top),
                with_each_parameter(_RULES, Domain(name, 0, self.levels), self.columns),
                name,
                # In I-RAVEN-X, types add only where one rule is forced on all attributes.
                on_request=("arithmetic",) if name == "type" else (),
            )
            for name in RULED_ATTRIBUTES
        ]
        return (
            *ruled,
            *(Feature(Domain(f"confounder{i}", 0, top)) for i in range(self.confounders)),
        )

    def features(self, configuration: object) -> tuple[Feature, ...]:
        return self._features

    def values(self, puzzles: Puzzles, panels: slice = ALL_PANELS) -> Array:
        return puzzles.values[:, panels]

    def tags(self, puzzles: Puzzles) -> dict[str, Array]:
        return {
            f"{name}:{key}": puzzles.rules[:, i] == code
            for i, name in enumerate(RULED_ATTRIBUTES)
            for code, key in enumerate(RULE_KEYS)
        }

    def rule_lines(self, puzzle: Puzzles) -> list[str]:
        rules = zip(
            RULED_ATTRIBUTES, puzzle.rules[0].tolist(), puzzle.rule_params[0].tolist(), strict=True
        )
        said = [f"{name} {rule_in_words(code, step)}" for name, code, step in rules if code >= 0]
        return [", ".join(said)] if said else []

    def notation(self) -> SymbolicNotation:
        return SymbolicNotation(self.columns, self.levels, self.confounders, self.smoothing)

    def may_repeat(self, configuration: object, constraints: Constraints) -> bool:
        if constraints.ranges or constraints.holdout:
            return True
        return self.levels < (_AMPLE_UNDER_ANY_RULE if constraints else _AMPLE_LEVELS)

    def sample(self, request: Request, puzzles: Puzzles) -> Array:
        ruled = len(RULED_ATTRIBUTES)
        attributes = [Attribute.of(feature, request) for feature in self._features[:ruled]]
        drawn = _SAMPLERS[request.recipe.variant](attributes, request)
        puzzles.values[..., :ruled], puzzles.rules[:] = drawn.values, drawn.rules
        shape = self.geometry.panels, self.confounders
        puzzles.values[..., ruled:] = request.rng.below("confounders", self.levels, *shape)
        self.find_rule_params(puzzles)
        return drawn.found

    def find_rule_params(self, puzzles: Puzzles) -> None:
        """Fill `rule_params` from the matrices, so that every format gives the same ones."""
        matrices = puzzles.completed(puzzles.values[..., : len(RULED_ATTRIBUTES)]).T
        for i, grid in enumerate(matrices):
            puzzles.rule_params[:, i] = rule_parameters(
                grid, self._features[i], puzzles.rules[:, i]
            )

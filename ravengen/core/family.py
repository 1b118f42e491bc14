"""What a family of puzzles provides, and the registry that finds one by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ravengen.core.arrays import Array
from ravengen.core.domains import Span
from ravengen.core.features import Feature
from ravengen.core.prompts import Notation, PromptFormat
from ravengen.core.rng import Rng, mix
from ravengen.core.spec import Column, Geometry, PlainConfiguration
from ravengen.errors import RavenError

if TYPE_CHECKING:
    from ravengen.core.constraints import Constraints
    from ravengen.core.puzzles import Puzzles
    from ravengen.core.recipe import Recipe

ALL_PANELS = slice(None)
PROMPT_ONLY = {"shapes puzzles": False}
"""Metadata for an option that changes how puzzles are worded, and not which ones are drawn."""


class Request(NamedTuple):
    """A batch of puzzles to draw, of one configuration and on one side of any holdout."""

    recipe: "Recipe"
    configuration: Any
    held_out: bool
    """Whether these are the `test` puzzles of a recipe with a holdout."""
    rng: Rng
    target: Array
    """Where each answer goes."""

    def take(self, rows: Array) -> "Request":
        return self._replace(rng=self.rng[rows], target=self.target[rows])


class Renderer(NamedTuple):
    """The `draw` functions take puzzles and a panel size, and all give the same pixels."""

    draw: Callable[["Puzzles", int], Array]
    """(puzzles, panels, size, size) uint8."""
    draw_each: Callable[["Puzzles", int], Iterator[Array]]
    """One puzzle at a time, while its pixels are still in the cache."""
    draw_compressed: Callable[["Puzzles", int], list[bytes]]
    """A zlib stream for each puzzle."""
    trace: Callable[["Puzzles", Any, int], None]
    """Draws one puzzle's panel with a number on a cairo context, as vector graphics."""
    draw_readable: Callable[["Puzzles", int], Array]
    """Other pixels than those: one puzzle's panels for vision models, drawn without cairo."""


class PictureReading(NamedTuple):
    """What some puzzles' pictures show."""

    puzzles: "Puzzles"
    """The same puzzles, with the attributes that fit their pictures best."""
    pictures: Array
    """What those attributes look like."""
    legible: Array
    """Whether they fit well."""
    sure: Array
    """Whether no others fit, and nothing else is in the pictures."""
    contradicts: Array
    """(puzzles, panels): whether one plainly shows other attributes than it came with."""


class Family(ABC):
    """A kind of puzzle. A subclass is a frozen dataclass, and its fields are its options."""

    name: ClassVar[str]
    variants: ClassVar[Mapping[str, str]] = {}
    """A summary of each variant that `sample` draws. A family that is only read has none."""
    variant_names: ClassVar[Mapping[str, str]] = {}
    """Names for variants of this family, where they are not `<variant>-<family>`."""
    paired_variants: ClassVar[tuple[str, ...]] = ()
    """Variants that, without custom limits, share their matrices and answers for each seed."""
    generator_version: ClassVar[int] = 2
    """The first that generates it."""
    format_version: ClassVar[int] = 2
    """The first that stores it."""
    has_pictures: ClassVar[bool] = False
    renderer: ClassVar[Renderer | None] = None
    configurations: ClassVar[tuple[Any, ...]]
    configuration_type: ClassVar[type] = PlainConfiguration
    configuration_aliases: ClassVar[Mapping[str, str]] = {}

    @property
    def geometry(self) -> Geometry:
        return Geometry()

    @property
    @abstractmethod
    def arrays(self) -> Mapping[str, Column]:
        """Its columns of `Puzzles`, besides `config`, `index`, `split` and `target`."""

    @property
    def bounds(self) -> Mapping[str, Span]:
        """The lowest and highest level of each attribute that `--range` can limit."""
        return {}

    @abstractmethod
    def features(self, configuration: Any) -> tuple[Feature, ...]:
        """What the last axis of `values` holds. Every configuration has as many."""

    @abstractmethod
    def values(self, puzzles: "Puzzles", panels: slice = ALL_PANELS) -> Array:
        """One whole number for each (puzzle, panel, feature)."""

    @abstractmethod
    def tags(self, puzzles: "Puzzles") -> dict[str, Array]:
        """Which puzzles are labelled with each `attribute:rule`, such as `color:progression`."""

    @abstractmethod
    def rule_lines(self, puzzle: "Puzzles") -> list[str]:
        """One puzzle's rules in words; nothing if they are not stored."""

    def has_values(self, puzzles: "Puzzles") -> Array:
        """Which puzzles have values. Some files hold only pixels and answers."""
        return np.ones(len(puzzles), dtype=bool)

    def notation(self) -> Notation:
        """How its panels are written for language models."""
        raise RavenError(f"{self.name} puzzles have no attributes to write as text")

    def text(self, puzzles: "Puzzles") -> Iterator[str]:
        """Each puzzle as a multiple-choice prompt in the default format."""
        notation, template = self.notation(), "".join(PromptFormat().template(puzzles.spec))
        legends = [notation.legend(configuration) for configuration in puzzles.configurations]
        for row, config in enumerate(puzzles.config.tolist()):
            yield f"{legends[config]}\n\n{template % tuple(notation.panels(puzzles, row))}"

    def sample(self, request: Request, puzzles: "Puzzles") -> Array:
        """Fill its own arrays of `puzzles`, and say for which ones a sound puzzle was found."""
        raise NotImplementedError

    def may_repeat(self, configuration: Any, constraints: "Constraints") -> bool:
        """Whether its contexts may be so few that splits must be kept apart by redrawing."""
        return bool(constraints) or configuration not in self.configurations

    def check(self, name: str, values: Array) -> None:  # noqa: B027 (bounds suffice for most)
        """Refuse an array from a file on other grounds than its column's bounds."""

    def panel_keys(self, puzzles: "Puzzles", noise: bool) -> Array:
        """A hash of each panel: (puzzles, panels). Confounders count only with `noise`."""
        values = self.values(puzzles)
        values = values if noise else values[..., puzzles.spec.ruled_places]
        places = mix(np.arange(1, values.shape[2] + 1, dtype=np.uint64))
        return mix(values.astype(np.uint64) + places).sum(axis=2)

    def noise(self, puzzles: "Puzzles") -> dict[str, Array]:
        """What no rule acts on, such as confounders, by name: each (panels, puzzles)."""
        features = enumerate(self.features(puzzles.configurations[0]))
        values, ruled = self.values(puzzles).T, puzzles.spec.ruled_places
        return {feature.name: values[place] for place, feature in features if place not in ruled}

    def object_inputs(self, puzzles: "Puzzles") -> list[Array]:
        """What the audit's learner should see of the candidates beyond their values."""
        return []

    def read_pictures(self, puzzles: "Puzzles", images: Array) -> PictureReading | None:
        """The attributes in these puzzles' `images`, if the family can read them."""
        return None

    def check_pictures(self) -> None:
        if not self.has_pictures:
            raise RavenError(f"{self.name} puzzles are numbers, and have no pictures")

    def checked_renderer(self) -> Renderer:
        self.check_pictures()
        if self.renderer is None:
            raise RavenError(f"{self.name} pictures are only stored; ravengen cannot draw them")
        return self.renderer

    def options(self, shaping: bool = False) -> dict[str, Any]:
        """Its options by name; with `shaping`, only those that decide which puzzles are drawn."""
        own: Any = self
        kept = [f for f in fields(own) if not (shaping and f.metadata == PROMPT_ONLY)]
        return {field.name: getattr(self, field.name) for field in kept}

    @classmethod
    def variant_name(cls, variant: str) -> str:
        """The name that stands for both the family and the variant, such as `iravenx`."""
        return cls.variant_names.get(variant, f"{variant}-{cls.name}")


_REGISTRY: dict[str, type[Family]] = {}


def register(family: type[Family]) -> None:
    """Make a `family` known by its name. The first built-in one is the default."""
    families()[family.name] = family


def families() -> dict[str, type[Family]]:
    """Every registered family by name."""
    import_module("ravengen.families.builtin")
    return _REGISTRY


def default_family() -> Family:
    return next(iter(families().values()))()


def make_family(name: str, options: Mapping[str, Any]) -> Family:
    """The family `name` with these options, each of which it must have."""
    if name not in families():
        raise RavenError(f"unknown family {name!r}. Choose from: {', '.join(families())}")
    for option in options.keys() - families()[name]().options().keys():
        owners = [other for other, family in families().items() if option in family().options()]
        if not owners:
            raise RavenError(f"unknown option {option!r}")
        raise RavenError(f"--{option} is an option of the {owners[0]} family, and not of {name}")
    return families()[name](**options)


def variant_names() -> dict[str, tuple[type[Family], str]]:
    """The family and variant that each name stands for."""
    return {
        family.variant_name(variant): (family, variant)
        for family in families().values()
        for variant in family.variants
    }

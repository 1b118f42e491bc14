"""The published XML of one puzzle: every panel's objects, then the rules."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from operator import itemgetter
from typing import NamedTuple, NoReturn
from xml.parsers import expat

import numpy as np

from ravengen.errors import RavenError
from ravengen.formats.base import check_column
from ravengen.formats.published_meta import configuration_named
from ravengen.grammar import (
    ANGLES,
    ATTRIBUTES,
    LAYOUT_TARGETS,
    MAX_COMPONENTS,
    MAX_SLOTS,
    RULE_NAMES,
    RULED,
    Component,
    Configuration,
    Slot,
)
from ravengen.puzzles import Puzzles
from ravengen.rendering.geometry import turned_box
from ravengen.rendering.masks import coverage
from ravengen.rendering.panels import windows

_XML_NAMES = [attribute.title() for attribute in ATTRIBUTES]
_LEVELS = itemgetter("Type", "Size", "Color", "Angle")
# Masks and turned boxes follow from the rest, and would take half of the parser's time.
_UNREAD = re.compile(rb' mask="[^"]*"(?: real_bbox="[^"]*")?')


def _numbers(values: Sequence[float]) -> str:
    # Loaders use this text as a dictionary key: "1", never "1.0".
    return "[" + ", ".join(repr(value).removesuffix(".0") for value in values) + "]"


@cache
def _entity_ending(slot: Slot, shape: int, size_level: int, angle: int, size: int) -> str:
    solid = coverage(shape, slot.side, size_level, angle, size)[0] == 255
    in_panel, in_tile = windows(slot, len(solid) // 2, size)
    panel = np.zeros((size, size), dtype=bool)
    panel[in_panel] = solid[in_tile]
    runs = np.flatnonzero(np.diff(panel.reshape(-1), prepend=False, append=False)) + 1
    runs[1::2] -= runs[::2]
    box = [round(value, 4) for value in turned_box(shape, slot, size_level, ANGLES[angle])]
    return (
        f'Size="{size_level}" Type="{shape}" bbox="{_numbers(slot)}" '
        f'mask="[{",".join(map(str, runs.tolist()))}]" real_bbox="{box}" />'
    )


@cache
def _all_slots(component: Component) -> str:
    return "[" + ", ".join(map(_numbers, component.slots)) + "]"


def encode_xml(puzzles: Puzzles, size: int) -> Iterator[str]:
    """Each puzzle's XML; an empty string for one without attributes."""
    for row, has_attributes in enumerate(puzzles.has_attributes):
        yield "".join(_elements(puzzles, row, size)) if has_attributes else ""


def _elements(puzzles: Puzzles, row: int, size: int) -> Iterator[str]:
    configuration = puzzles.configurations[puzzles.config[row]]
    components = list(enumerate(configuration.components))
    openings = [
        f'Position="{_all_slots(part)}" Uniformity="{puzzles.uniformity[row, i]}" '
        f'name="{part.layout}">'
        for i, part in components
    ]
    objects = [puzzles.cells[row, :, i, : len(part.slots)].tolist() for i, part in components]
    yield "<Data><Panels>"
    for panel in range(16):
        yield f'<Panel><Struct name="{configuration.structure}">'
        for i, part in components:
            entities = [
                f'<Entity Angle="{angle}" Color="{color}" '
                f"{_entity_ending(slot, shape, level, angle, size)}"
                for slot, (shape, level, color, angle) in zip(
                    part.slots, objects[i][panel], strict=True
                )
                if shape >= 0
            ]
            yield f'<Component id="{i}" name="{part.name}"><Layout Number="{len(entities) - 1}" '
            yield openings[i]
            yield from entities
            yield "</Layout></Component>"
        yield "</Struct></Panel>"
    yield "</Panels><Rules>"
    for i, _ in components:
        yield f'<Rule_Group id="{i}">'
        targets = LAYOUT_TARGETS[puzzles.layout_attr[row, i]], *map(str.title, RULED)
        for target, rule in zip(targets, puzzles.rules[row, i].tolist(), strict=True):
            yield f'<Rule attr="{target}" name="{RULE_NAMES[rule]}" />' * (rule >= 0)
        yield "</Rule_Group>"
    yield "</Rules>"
    if puzzles.changes[row].any():
        yield "<Modified_attributes>"
        for candidate, masks in enumerate(puzzles.changes[row].tolist()):
            changes = "".join(
                f'<Attribute component_id="{i}" name="{name}" />'
                for i, mask in enumerate(masks)
                for bit, name in enumerate(_XML_NAMES)
                if mask >> bit & 1
            )
            yield f'<Candidate id="{candidate}"' + (f">{changes}</Candidate>" if changes else " />")
        yield "</Modified_attributes>"
    yield "</Data>"


class _Layout(NamedTuple):
    panel: int
    component: int
    attributes: dict[str, str]
    entities: list[dict[str, str]]


def _refuse_doctype(*_: object) -> NoReturn:
    raise RavenError("XML with a DOCTYPE or entities is not read")


@cache
def _slot_finder(component: Component) -> Callable[[str], int]:
    return lru_cache(maxsize=256)(partial(_slot_number, component.slots))


def _slot_number(slots: tuple[Slot, ...], bbox: str) -> int:
    distances = np.abs(np.array(slots)[:, :2] - json.loads(bbox)[:2]).max(axis=1)
    if not distances.min() < 0.02:
        raise RavenError(f"an Entity's bbox {bbox[:60]} is none of its layout's slots")
    return int(distances.argmin())


def read_xml(data: bytes, into: Puzzles, row: int, expected: Configuration | None) -> Configuration:
    """Fill one row's attributes and rules, and return its configuration."""
    elements: list[tuple[str, dict[str, str]]] = []
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = lambda tag, attributes: elements.append((tag, attributes))
    parser.Parse(_UNREAD.sub(b"", data), True)

    layouts: list[_Layout] = []
    nodes, rules = ["Scene"], []
    panel = component = candidate = -1
    for tag, attributes in elements:
        if tag == "Entity":
            layouts[-1].entities.append(attributes)
        elif tag == "Layout":
            component += 1
            layouts.append(_Layout(panel, component, attributes, []))
        elif tag == "Panel":
            panel, component = panel + 1, -1
        elif tag == "Rule":
            rules.append(attributes)
        elif tag == "Candidate":
            candidate += 1
        elif tag == "Attribute":
            bit = _XML_NAMES.index(attributes["name"])
            into.changes[row, candidate, int(attributes["component_id"])] |= 1 << bit
        if panel == 0 and tag in ("Struct", "Component", "Layout"):
            nodes += [attributes["name"], *["/", "/"] * (tag == "Layout")]
    if panel != 15:
        raise RavenError(f"it has {panel + 1} Panel elements, not 16")
    configuration = configuration_named([*nodes, "/", "/"], expected)
    count = len(configuration.components)
    if len(layouts) != 16 * count or len(rules) not in (0, 4 * count):
        raise RavenError(f"it needs {count} layouts in each panel and {4 * count} rules")

    places, levels = list[int](), list[str]()
    finders = [_slot_finder(part) for part in configuration.components]
    for layout in layouts:
        slot_number = finders[layout.component]
        start = (layout.panel * MAX_COMPONENTS + layout.component) * MAX_SLOTS
        if not layout.entities:
            raise RavenError(f"panel {layout.panel} has a layout with no Entity")
        for entity in layout.entities:
            places.append(start + slot_number(entity["bbox"]))
            levels += _LEVELS(entity)
    if len(set(places)) < len(places):
        raise RavenError("two Entity elements share a slot")
    objects = np.fromiter(map(int, levels), np.int8, len(levels))
    into.cells[row].reshape(-1, 4)[places] = objects.reshape(-1, 4)
    into.uniformity[row, :count] = [
        int(layout.attributes["Uniformity"]) for layout in layouts[:count]
    ]
    if rules:
        into.rules[row, :count] = np.reshape([RULE_NAMES.index(r["name"]) for r in rules], (-1, 4))
        into.layout_attr[row, :count] = [LAYOUT_TARGETS.index(rule["attr"]) for rule in rules[::4]]
    for name in ("cells", "uniformity"):
        check_column(name, getattr(into, name)[row], 0)
    return configuration

"""Puzzles in words: their rules, and prompts for language models."""

from collections.abc import Iterator

from ravengen.grammar import LAYOUT_TARGETS, LETTERS, RULE_NAMES, RULED, Configuration
from ravengen.puzzles import Puzzles

PICTURE_PROMPT = (
    "The picture shows a 3x3 matrix of panels whose last one is missing, and below it eight "
    "options, lettered A to H. The same rules hold in each row of the matrix. "
    "Which option completes it?"
)
ASK_FOR_LETTER = (
    "End your reply with a line of the form 'ANSWER: X', where X is the option's letter."
)


def rule_in_words(rule: int, parameter: int) -> str:
    name = RULE_NAMES[rule].lower().replace("_", " ")
    if not parameter:
        return name
    return (
        f"{name} {parameter:+}"
        if name == "progression"
        else f"{name} {'plus' if parameter > 0 else 'minus'}"
    )


def rule_lines(puzzle: Puzzles) -> list[str]:
    """A line for each component of one puzzle; none if its rules are not stored."""
    lines = []
    for i, component in enumerate(puzzle.configurations[puzzle.config[0]].components):
        targets = LAYOUT_TARGETS[puzzle.layout_attr[0, i]].lower(), *RULED
        rules = zip(
            targets, puzzle.rules[0, i].tolist(), puzzle.rule_params[0, i].tolist(), strict=True
        )
        said = [
            f"{target} {rule_in_words(rule, step)}" for target, rule, step in rules if rule >= 0
        ]
        # One slot has no layout to speak of.
        said = said[len(component.slots) == 1 :]
        lines += [f"{component.name}: {', '.join(said)}"] if said else []
    return lines


def _legend(configuration: Configuration) -> str:
    sentences = [
        "Complete a 3x3 matrix of panels. The same rules hold in each of its rows.",
        "An object is written (type,size,color), as levels: type 1-5 (triangle, square, pentagon, "
        "hexagon, circle), size 0-5 (small to large), color 0-9 (white to black).",
    ]
    parts = configuration.components
    if len(parts) > 1:
        sentences.append(
            "A panel has two parts with rules of their own, "
            f"written {parts[0].name} / {parts[1].name}."
        )
    sentences += [
        f"{part.name} has {len(part.slots)} slots, listed in order in brackets, with - for "
        "an empty one. A rule may act on how many slots are filled, or on which. An "
        "attribute that differs between the objects of a panel may follow no rule."
        for part in parts
        if len(part.slots) > 1
    ]
    return "\n".join(sentences)


def text_prompts(puzzles: Puzzles) -> Iterator[str]:
    """Each puzzle as text, without its answer. Angles are left out: no rule acts on them."""
    legends = {
        configuration: _legend(configuration) for configuration, _ in puzzles.by_configuration()
    }
    for config, cells in zip(puzzles.config.tolist(), puzzles.cells, strict=True):
        configuration = puzzles.configurations[config]
        parts = []
        for i, component in enumerate(configuration.components):
            template = "[{}]" if len(component.slots) > 1 else "{}"
            parts.append(
                [
                    template.format(
                        " ".join(f"({t},{s},{c})" if t >= 0 else "-" for t, s, c in panel)
                    )
                    for panel in cells[:, i, : len(component.slots), :3].tolist()
                ]
            )
        panels = [" / ".join(panel) for panel in zip(*parts, strict=True)]
        grid = [*panels[:8], "?"]
        rows = "\n".join(f"Row {r + 1}: {'; '.join(grid[3 * r : 3 * r + 3])}" for r in range(3))
        options = "\n".join(
            f"{letter}: {panel}" for letter, panel in zip(LETTERS, panels[8:], strict=True)
        )
        question = f"Which option completes the matrix? {ASK_FOR_LETTER}"
        yield f"{legends[configuration]}\n\n{rows}\n\nOptions:\n{options}\n\n{question}"

from collections import Counter

import numpy as np
import pytest

import ravengen
from baselines.settings import ThreeStageSettings
from baselines.three_stage.cognitive_map import CognitiveMap, ninth_panel
from baselines.three_stage.percepts import true_scenes


def learn(puzzles):
    solved = [
        p.solved(puzzles.target[scene.rows])
        for scene in true_scenes(puzzles)
        for p in scene.components
    ]
    return CognitiveMap.learn(solved, ThreeStageSettings())


def accuracy(memory, puzzles, scenes=None):
    return np.concatenate(
        [
            memory.scores(s).argmax(axis=1) == puzzles.target[s.rows]
            for s in scenes or true_scenes(puzzles)
        ]
    ).mean()


@pytest.fixture(scope="module")
def memory():
    return learn(ravengen.sample("raven", num_samples=500))


def test_it_learns_every_rule_and_nothing_else(memory):
    assert Counter((m.kind, m.pattern) for m in memory.maps) == {
        ("levels", "constant"): 1,
        ("levels", "progression"): 4,
        ("levels", "arithmetic"): 4,
        ("levels", "distribute three"): 2,
        ("sets", "constant"): 1,
        ("sets", "progression"): 4,
        ("sets", "arithmetic"): 2,
        ("sets", "distribute three"): 2,
        ("bags", "constant"): 1,
    }
    assert "third = first + second + 1" in str(memory)


def test_it_knows_only_what_it_was_shown():
    rules = dict.fromkeys(("type", "size", "color"), ("constant", "progression"))
    narrow = learn(ravengen.sample("fair", num_samples=400, configs="Center", rules=rules))
    assert {m.pattern for m in narrow.maps} == {"constant", "progression"}
    assert (
        accuracy(
            narrow,
            ravengen.sample(
                "sealed", num_samples=200, configs="Center", rules={"color": "arithmetic"}
            ),
        )
        < 0.7
    )


def test_it_solves_mixed_panels_and_noise_on_another_variant(memory):
    assert accuracy(memory, ravengen.sample("sealed", seed=9, num_samples=200)) >= 0.998


def test_it_weighs_uncertain_percepts(memory):
    puzzles = ravengen.sample(
        "sealed", seed=9, num_samples=300, configs="Center", rules={"color": "progression"}
    )
    (scene,) = true_scenes(puzzles)
    color = scene.components[0].color
    # In three panels the likeliest color is far off, and the true one comes second.
    color[:, [1, 3, 7]] = 0.4 * color[:, [1, 3, 7]] + 0.6 * np.roll(color[:, [1, 3, 7]], 5, axis=-1)
    assert accuracy(memory, puzzles, [scene]) > 0.98
    color[:] = np.eye(10)[color.argmax(axis=-1)]
    assert accuracy(memory, puzzles, [scene]) < 0.9


def test_it_survives_small_squares_that_read_one_size_too_large(memory):
    puzzles = ravengen.sample("fair", seed=9, num_samples=600, configs="O-IG")
    inner = puzzles.cells[:, :, 1]
    inner[..., 1][(inner[..., 0] == 2) & (inner[..., 1] == 2)] = 3
    assert accuracy(memory, puzzles) > 0.98


def test_it_predicts_the_ninth_panel_from_the_context_alone(memory):
    puzzles = ravengen.sample("fair", seed=9, num_samples=100, configs="Center")
    context = true_scenes(puzzles)[0].components[0].panels(slice(0, 8))
    guesses = memory.predict(context)
    ninths = [ninth_panel(guesses, context, row)[0] for row in range(100)]
    assert np.array_equal(ninths, puzzles.matrices[:, 8, 0, 0, :3])

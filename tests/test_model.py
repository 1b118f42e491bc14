"""The three-stage model from pixels. One short training serves most of these tests."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import foreign_copy
from PIL import Image

import ravengen
from baselines.checkpoints import Checkpoints, read_stage
from baselines.interface import Environment, Split
from baselines.settings import ThreeStageSettings
from baselines.three_stage.discovery import Measured, discover
from baselines.three_stage.examples import Part, true_labels
from baselines.three_stage.explanation import explain
from baselines.three_stage.model import ThreeStage
from baselines.three_stage.percepts import Objects
from baselines.three_stage.vae import Gaussian
from benchmarks.evaluate import ask
from benchmarks.run_folder import load_model
from ravengen.core.arrays import BITS
from ravengen.core.puzzles import Puzzles
from ravengen.errors import RavenError

TINY = "--set cnn_steps=4 --set vae_steps=4 --set vae_batch=8 --set mlp_steps=4"
pytestmark = pytest.mark.xdist_group("trained model")


def fitted(puzzles, images=None, **settings):
    environment = Environment(0, "cpu", Checkpoints(Path(), ""))
    model = ThreeStage(ThreeStageSettings(**settings), environment)
    train = Split(puzzles, images or (lambda rows: puzzles[rows].draw()))
    model.fit(train, train)
    return model


@pytest.fixture(scope="module")
def trained(bench, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    outcome = bench("run model --quick --json --data fair --out", out)
    return next(out.glob("model-*")), json.loads(outcome.stdout)["results"][0]


def test_it_learns_and_every_stage_is_scored(trained):
    folder, result = trained
    assert result["accuracy"] > 0.9
    assert result["stages"]["cnn_configuration"] > 0.98
    assert (
        min(
            result["stages"][f"vae_{name}"]
            for name in ("type", "size", "color", "number", "position")
        )
        > 0.85
    )
    assert result["stages"]["predicted_answer_right"] > 0.8
    for stage in ("cnn", "vae", "map"):
        facts = read_stage(next(folder.glob(f"{stage}-*"))).facts
        assert (facts["stage"], facts["settings"]["cnn_steps"]) == (
            stage,
            result["settings"]["cnn_steps"],
        )


def test_shuffling_the_candidates_does_not_change_the_chosen_panel(trained):
    model, _ = load_model(trained[0], "model", "cpu")
    puzzles = ravengen.sample("sealed", seed=8, num_samples=20)
    images = ravengen.draw(puzzles)
    seats = np.random.default_rng(0).permutation(8)
    shuffled = np.concatenate([images[:, :8], images[:, 8 + seats]], axis=1)
    assert np.array_equal(
        ask(model, Split(puzzles, images.__getitem__))[0],
        seats[ask(model, Split(puzzles, shuffled.__getitem__))[0]],
    )


def test_scores_do_not_depend_on_what_was_read_before(trained, monkeypatch):
    images = ravengen.sample("sealed", seed=8, num_samples=8).draw()
    fresh, used = (load_model(trained[0], "model", "cpu")[0] for _ in range(2))
    expected = fresh.predict(images)
    used.predict(images[::2])
    assert np.allclose(used.predict(images), expected, atol=1e-3)
    monkeypatch.setattr("baselines.three_stage.perception._MOST_KNOWN_CROPS", 10)
    assert np.allclose(used.predict(images), expected, atol=1e-3)


def test_setting_a_slice_redraws_the_object():
    puzzles = ravengen.sample("fair", num_samples=60, configs="Center")
    # After so few steps, the free units would carry the color if they came cheap.
    budget = {"cnn_steps": 60, "vae_steps": 300, "vae_batch": 32, "vae_style": 1}
    perception = fitted(puzzles, vae_kl_weight=0.05, **budget).perception

    def drawn(size, color):
        circle = Objects(np.array([True]), {"type": [4], "size": [size], "color": [color]})
        return perception.imagine([circle], ravengen.CONFIGURATIONS[0], 160)

    assert drawn(3, 1)[80, 80] > drawn(3, 8)[80, 80] + 60
    assert (drawn(5, 9) < 128).sum() > 1.5 * (drawn(0, 9) < 128).sum()


def test_the_latent_is_sampled_and_its_divergence_is_right():
    latent = Gaussian(torch.full((20_000,), 1.0), torch.full((20_000,), 4.0).log())
    sample = latent.sample(torch.Generator().manual_seed(0))
    assert (sample.mean().item(), sample.std().item()) == pytest.approx((1, 2), abs=0.05)
    expected = torch.distributions.kl_divergence(
        torch.distributions.Normal(1, 2), torch.distributions.Normal(0, 1)
    )
    assert latent.divergence().item() / 20_000 == pytest.approx(expected.item(), rel=1e-3)


def test_a_checkpoint_scores_the_same_and_refuses_its_training_data(bench, trained):
    folder, result = trained
    outcome = bench("run model --quick --json --data fair --checkpoint", folder)
    assert (
        json.loads(outcome.stdout)["results"][0]["per_configuration"] == result["per_configuration"]
    )
    assert "training" not in outcome.stderr
    assert (
        "overlap"
        in bench("run model --quick --test-data raven --checkpoint", folder, code=2).stderr
    )
    assert (
        "not of 'scl'" in bench("run scl --quick --data fair --checkpoint", folder, code=2).stderr
    )


def test_a_damaged_checkpoint_is_named(bench, trained):
    shutil.copytree(trained[0], "copy")
    weights = next(Path("copy").glob("vae-*"))
    torch.save({"pickled": True}, weights)
    assert weights.name in bench("memory --checkpoint copy", code=2).stderr


def test_explain_and_memory_read_as_sentences(bench, trained):
    shutil.copytree(trained[0], f"runs/{trained[0].name}")
    text = bench("explain fair center_single-8").stdout
    assert text.count("In row ") == 9
    assert text.count(" fails: the ") == 7
    assert Image.open("explanation.png").width > 900
    Image.new("L", (2, 2)).save("mine.png")
    assert "mine.png" in bench("explain fair 0 --out mine.png", code=2).stderr
    assert Image.open("mine.png").width == 2
    assert "changes by +1 at each step" in bench("memory").stdout


def test_training_is_repeatable_and_blind_to_test_data(bench, stored):
    shutil.copy(stored["bare"], "changed.h5")
    with h5py.File("changed.h5", "r+") as file:
        other = ravengen.sample("raven", seed=77, num_samples=10)
        for row in np.flatnonzero(other.split == 2):
            file["cells"][row], file["target"][row] = other.cells[row], other.target[row]
    for out, data, seed in (
        ("a", stored["bare"], 0),
        ("b", "changed.h5", 0),
        ("c", stored["bare"], 1),
    ):
        bench(f"run model {TINY} --set reasoner=mlp --seed {seed} --out {out} --data", data)

    def weights(out):
        return [
            hash(a.tobytes())
            for path in sorted(Path(out).glob("*/*.safetensors"))
            for _, a in sorted(read_stage(path).arrays.items())
        ]

    assert weights("a") == weights("b") != weights("c")


def test_it_trains_on_the_published_layout_if_there_is_xml(bench, stored):
    folder = foreign_copy(stored["npz"])
    assert (
        json.loads(bench(f"run model {TINY} --json --data", folder).stdout)["results"][0]["variant"]
        is None
    )
    next(folder.rglob("*_train.xml")).unlink()
    assert "have no XML" in bench(f"run model {TINY} --data", folder, code=2).stderr


@pytest.mark.parametrize(
    ("settings", "variant", "reason"),
    [
        ({"supervision": "answers", "perception": "oracle"}, "fair", "supervision=answers may not"),
        ({"supervision": "answers"}, "iraven-mesh", "needs attribute labels"),
        ({"supervision": "answers", "reasoner": "mlp"}, "fair", "reasoner=mlp takes only"),
        ({"reasoner": "mlp"}, "iravenx", "reasoner=mlp takes only"),
    ],
)
def test_it_refuses_what_it_cannot_train(settings, variant, reason):
    with pytest.raises(RavenError, match=reason):
        fitted(ravengen.sample(variant, num_samples=1), **settings)


def test_it_reads_explains_and_draws_the_mesh():
    puzzles = ravengen.sample("iraven-mesh", num_samples=60, configs="L-R")
    model = fitted(puzzles, cnn_steps=200, vae_steps=120, vae_batch=32)
    dataset = ravengen.open_dataset(
        ravengen.generate("iraven-mesh", "unseen.h5", seed=1, num_samples=10, configs="L-R").path
    )
    unseen = dataset[:]
    (scene,) = model.scenes(unseen.draw())
    lines = scene.components[-1].likeliest()
    assert (lines.filled == BITS[unseen.mesh]).mean() > 0.98
    assert "The rules of Mesh" in explain(model, dataset, 0)[0]
    # Candidates that are all the same tie, and the first is taken.
    unseen.cells[:, 8:], unseen.mesh[:, 8:] = unseen.cells[:, 8:9], unseen.mesh[:, 8:9]
    figures = model.diagnose(Split(unseen, lambda rows: unseen[rows].draw()))
    assert figures["map_on_true_attributes"] == (unseen.target == 0).mean()
    unseen.cells[:] = -1
    nothing = Objects(np.array([False]), {})
    drawn = model.perception.imagine(
        [nothing, nothing, Objects(BITS[unseen.mesh[0, 0]], {})], scene.configuration, 160
    )
    # Only the divider and the corners of lines differ.
    assert np.count_nonzero(drawn != unseen.draw()[0, 0]) < 200


def test_it_discovers_attributes_from_answers_and_does_not_name_them():
    puzzles = ravengen.sample("sealed", num_samples=3000, configs="Center")
    blank = Puzzles.blank(puzzles.spec, len(puzzles))
    blank.config[:], blank.target[:] = puzzles.config, puzzles.target
    budget = {"cnn_puzzles": 500, "cnn_steps": 200, "vae_steps": 100, "map_puzzles": 500}
    model = fitted(blank, lambda rows: puzzles[rows].draw(), discovery_steps=500, **budget)
    assert [own.levels for own in model.perception.schema.ruled] == [5, 6, 10]
    assert "no attribute or rule labels" in model.supervision
    dataset = ravengen.open_dataset(
        ravengen.generate("sealed", "unseen.h5", seed=1, num_samples=60, configs="Center").path
    )
    loaded = ThreeStage(model.settings, model.environment)
    loaded.load()
    assert (loaded.predict(dataset[:].draw()).argmax(axis=1) == dataset[:].target).mean() > 0.85
    text, _ = explain(loaded, dataset, 0)
    assert "In row 1 attribute 3 " in text
    assert not re.search("type|size|color|circle|triangle", text)


def test_discovery_orders_levels_and_ignores_units_that_are_no_attribute():
    puzzles, random = ravengen.sample("sealed", num_samples=80), np.random.default_rng(0)
    parts, measured, truth = [], [], []
    for configuration, rows in puzzles.by_configuration():
        for place, component in enumerate(configuration.components):
            parts.append(Part(configuration, place, component, rows, None, None))
            truth.append(true_labels(parts[-1], puzzles))
            shape, size, color, _ = np.moveaxis(truth[-1].levels.clip(0), 3, 0)
            scrambled = np.array([0, 3, 1, 4, 2])[shape]
            units = np.stack([-color, shape + size, scrambled, 0 * size, -size, shape**1.2], axis=3)
            units = units * (1 + component.smallest_side / 4) + random.normal(0, 0.05, units.shape)
            measured.append(Measured(truth[-1].filled, units, 0 * size))
    attributes, labels = discover(parts, measured, puzzles.target)
    assert [own.levels for own in attributes if own.ruled] == [5, 6, 10]
    found, true = (np.concatenate([o.levels[o.filled] for o in each]) for each in (labels, truth))
    assert np.array_equal(found[:, 1:3], true[:, 1:3])
    # No rule tells which end the types start from.
    assert np.array_equal(found[:, 0], true[:, 0]) or np.array_equal(found[:, 0], 4 - true[:, 0])
    noise = [own._replace(units=random.normal(size=own.units.shape)) for own in measured]
    with pytest.raises(RavenError, match="no attribute could be discovered"):
        discover(parts, noise, puzzles.target)


def test_the_map_alone_runs_on_symbolic_puzzles(bench):
    options = {"columns": 5, "confounders": 2, "smoothing": 0.51}
    ravengen.generate("iravenx", "wide.h5", num_samples=500, **options)
    (result,) = json.loads(bench("run model --json --data wide.h5").stdout)["results"]
    assert (result["accuracy"], result["oracle"]) == (1, False)
    assert "column 5 = column 1 + column 2 + column 3 + column 4" in bench("memory").stdout


def test_an_ablation_runs_every_condition_and_reports(bench, trained):
    shutil.copytree(trained[0], f"runs/{trained[0].name}")
    found = json.loads(bench("ablate perception --quick --seeds 1 --variant fair --json").stdout)[
        "results"
    ]
    perceived, true = (result["accuracy"] for result in found)
    assert perceived == trained[1]["accuracy"] <= true
    assert "| true attributes (quick) |" in bench("report").stdout

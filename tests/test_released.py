"""Files that earlier releases wrote. Add a folder for each format version, and never change one."""

from pathlib import Path

import pytest
from helpers import digest

import ravengen
from benchmarks.results import read_results
from benchmarks.run_folder import load_model
from ravengen.version import FORMAT_VERSION

RELEASED = Path(__file__).with_name("released")
FORMAT_1, FORMAT_2 = RELEASED / "format-1", RELEASED / "format-2"


def test_the_current_format_has_samples():
    assert (RELEASED / f"format-{FORMAT_VERSION}").is_dir()


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        *(
            (name, "b7ebfdfe55b799b9c80c917bd0f23c5d")
            for name in ("images.h5", "shards", "npz", "parquet")
        ),
        ("bare.h5", "c33775f3ca7a3deae702d96c5b8420d3"),
    ],
)
def test_format_1_datasets_open_whole(name, fingerprint):
    dataset = ravengen.open_dataset(FORMAT_1 / name)
    assert dataset.measure_fingerprint() == fingerprint
    assert dataset.recipe.seed == 1
    assert dataset.images(0).shape == (1, 16, 160, 160)


def test_a_format_1_checkpoint_and_result_open_whole():
    model, card = load_model(FORMAT_1 / "run", "model", "cpu")
    (result,) = read_results(FORMAT_1 / "run" / "result.json")
    scores = model.predict(ravengen.open_dataset(FORMAT_1 / "bare.h5").images(range(10)))
    # As the release that wrote it predicted.
    assert scores.argmax(axis=1).tolist() == [3, 3, 3, 3, 0, 7, 4, 1, 5, 4]
    for row, released in {
        8: [-24.4279, -27.7018, -24.3863, -27.7823, -24.4277, -24.266, -27.7871, -27.8365],
        9: [-27.6757, -24.3499, -27.6077, -21.5842, -21.231, -27.9767, -27.557, -27.7538],
    }.items():
        assert scores[row].tolist() == pytest.approx(released, abs=2e-4)
    assert (result.settings, result.trained_on) == (card.settings, card.trained_on)
    assert (result.variant, result.scored_on.count) == ("sealed", 2)


def test_format_1_xml_is_written_again_to_the_byte():
    ravengen.export(FORMAT_1 / "npz", "again", "npz")
    old, new = (
        [*map(digest, sorted(Path(p).glob("*/*.xml")))] for p in (FORMAT_1 / "npz", "again")
    )
    assert old == new != []


def test_a_format_2_symbolic_dataset_opens_whole():
    dataset = ravengen.open_dataset(FORMAT_2 / "symbolic.h5")
    assert dataset.measure_fingerprint() == "a84841324556f060c70603b64b2a2534"
    assert ravengen.verify(dataset, workers=1) is None


@pytest.mark.parametrize(
    ("run", "name", "released"),
    [
        ("run-model", "model", [-31.123, -27.583, -31.201, -27.587, -31.203, -31.202, -31.205]),
        ("run-symbolic", "model", [0, -27.631, 0, -27.631, -27.631, -27.631, -55.262]),
        ("run-resnet", "resnet", [-0.3115, 0.1043, 0.3148, -0.2960, 0.3265, -0.2582, -0.1110]),
        ("run-slotnet", "slotnet", [-4.0154, -1.4431, -4.0142, -1.4431, -4.0142, -1.8134, -1.8134]),
    ],
)
def test_format_2_checkpoints_and_results_open_whole(run, name, released):
    model, card = load_model(FORMAT_2 / run, name, "cpu")
    (result,) = read_results(FORMAT_2 / run / "result.json")
    if card.trained_on.family == "symbolic":
        question = ravengen.open_dataset(FORMAT_2 / "symbolic.h5")[0].without_labels()
    else:
        question = ravengen.open_dataset(FORMAT_2 / "mesh.h5").images(0)
    assert model.predict(question)[0, :7].tolist() == pytest.approx(released, abs=1e-3)
    assert (result.settings, result.trained_on) == (card.settings, card.trained_on)

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import ravengen
from baselines.checkpoints import Checkpoints, read_stage
from baselines.end_to_end.resnet import Block
from baselines.interface import Environment
from baselines.registry import find_model
from baselines.weights import Optimiser

TINY = "--set image_size=32 --set width=4 --set batch=8 --set epochs=3"


def network(name):
    return find_model(name).build(
        {"image_size": 32, "width": 4}, Environment(0, "cpu", Checkpoints(Path(), ""))
    )


def weights(out):
    (path,) = Path(out).glob("*/*.safetensors")
    return {name: hash(array.tobytes()) for name, array in read_stage(path).arrays.items()}


@pytest.mark.parametrize("name", ["resnet", "blind", "scl"])
def test_scores_follow_the_candidates_and_only_blind_ignores_the_context(name):
    model, images = network(name), ravengen.draw(ravengen.sample("fair", num_samples=1))
    scores, positions = model.predict(images), np.array([3, 1, 0, 7, 2, 6, 5, 4])
    assert np.array_equal(
        model.predict(np.concatenate([images[:, :8], images[:, 8 + positions]], axis=1)),
        scores[:, positions],
    )
    images[:, :8] = 0
    assert np.array_equal(model.predict(images), scores) == (name == "blind")


@pytest.mark.parametrize("width", [2, 4, 7, 8, 12])
def test_a_narrow_block_has_the_gradients_that_double_precision_gives(width):
    torch.manual_seed(0)
    block = Block(width, 2 * width, 2)
    maps = torch.rand(8, width, 20, 20).to(memory_format=torch.channels_last)
    gradients = []
    for kind in (torch.float32, torch.float64):
        loss = block.to(kind)(maps.to(kind)).square().mean()
        gradients.append([g.float() for g in torch.autograd.grad(loss, [*block.parameters()])])
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_learning_rate_warms_up_holds_and_falls():
    module = torch.nn.Linear(1, 1)
    optimiser, rates = Optimiser(module, 2.0, 100), []
    for _ in range(100):
        rates.append(optimiser.algorithm.param_groups[0]["lr"])
        optimiser.step(module.bias.sum())
    assert [rates[step] for step in (0, 4, 5, 29, 99)] == pytest.approx([0.2, 1.8, 2, 2, 1 / 70])


def test_autocast_is_not_built_for_a_device_without_it(monkeypatch):
    model = network("scl")
    model.device = "mps"
    monkeypatch.delattr(torch, "autocast")
    assert isinstance(model._precision(), nullcontext)


def test_scl_learns_from_answers_alone(bench):
    ravengen.generate("iraven", "center.h5", configs="Center", num_samples=2000, images=False)
    line = (
        "run scl --data center.h5 --json --set image_size=32 --set width=8 --set halvings=3 "
        "--set epochs=3 --set batch=32"
    )
    (result,) = json.loads(bench(line).stdout)["results"]
    assert result["accuracy"] > 0.25
    assert result["budget"].startswith("3 epochs of 1,200 puzzles")


def test_resuming_gives_the_same_weights_as_not_stopping(run_straight_and_resumed, stored):
    run_straight_and_resumed(f"run resnet {TINY} --data {stored['bare']}")
    assert weights("resumed") == weights("straight")


def test_torchrun_trains_one_model_on_two_processes(stored):
    launcher = (
        "torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint "
        "127.0.0.1:0 --local-addr 127.0.0.1"
    )
    line = f"{launcher} -m benchmarks run scl {TINY} --device cpu --json --data {stored['bare']}"
    printed = subprocess.run(
        [sys.executable, "-m", *line.split()],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    ).stdout
    assert json.loads(printed)["results"][0]["hardware"]["processes"] == 2
    assert len(list(Path("runs").glob("*/result.json"))) == 1

"""The built-in models, and how to build them or a user's own."""

import inspect
import os
import sys
from collections.abc import Mapping
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from baselines.interface import Environment, Model
from baselines.settings import (
    BlindSettings,
    NoSettings,
    ResNetSettings,
    SclSettings,
    ThreeStageSettings,
)
from ravengen.errors import RavenError, require


class Entry(NamedTuple):
    summary: str
    factory: str
    settings: type[NoSettings] = NoSettings
    quick: Mapping[str, object] = {}
    """Settings for `--quick`."""


_QUICK_STAGES = {
    "cnn_puzzles": 700,
    "cnn_steps": 400,
    "vae_steps": 300,
    "map_puzzles": 700,
    "mlp_steps": 300,
}
_QUICK_NETWORK = {"epochs": 0.5, "image_size": 32}

MODELS = {
    "model": Entry(
        "CNN, supervised VAE and cognitive map",
        "baselines.three_stage.model:ThreeStage",
        ThreeStageSettings,
        _QUICK_STAGES,
    ),
    "random": Entry("a seeded guess", "baselines.simple:Random"),
    "majority": Entry(
        "majority vote on the candidates' attributes, with no context", "baselines.simple:Majority"
    ),
    "solver": Entry("oracle: the rule solver on true attributes", "baselines.simple:Solver"),
    "resnet": Entry(
        "ResNet-18 on all 16 panels, from answers only",
        "baselines.end_to_end.resnet:build",
        ResNetSettings,
        _QUICK_NETWORK,
    ),
    "blind": Entry(
        "the same on the candidates alone",
        "baselines.end_to_end.blind:build",
        BlindSettings,
        _QUICK_NETWORK,
    ),
    "scl": Entry(
        "Scattering Compositional Learner, from answers only",
        "baselines.end_to_end.scl:build",
        SclSettings,
        _QUICK_NETWORK,
    ),
}


def _load(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


def _users_factory(name: str) -> Any:
    if ":" not in name:
        raise RavenError(
            f"unknown model {name!r}. Choose from {', '.join(MODELS)}, "
            "or give package.module:factory"
        )
    # As with `python -m`, a module in the current folder can be named.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        factory = _load(name)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise RavenError(f"cannot load the model {name}: {error}") from None
    if not callable(factory):
        raise RavenError(f"{name} is not a class or function")
    return factory


def full_settings(name: str, given: Mapping[str, object], quick: bool = False) -> dict[str, Any]:
    """Every setting of a model: its defaults, overridden by those given."""
    if name not in MODELS:
        parameters = inspect.signature(_users_factory(name)).parameters
        plain = bool | int | float | str
        defaults = {key: p.default for key, p in parameters.items() if isinstance(p.default, plain)}
        return {
            key: value for key, value in defaults.items() if key not in ("seed", "device")
        } | dict(given)
    entry = MODELS[name]
    try:
        settings = msgspec.convert(
            {**(entry.quick if quick else {}), **given}, entry.settings, strict=False
        )
    except msgspec.ValidationError as error:
        raise RavenError(f"bad setting for {name}: {error}. See benchmarks list {name}") from None
    return msgspec.structs.asdict(settings)


def code_version(name: str) -> str:
    """Changes with the file that holds a user's model, so that its old results are not reused."""
    file = (
        None
        if name in MODELS
        else getattr(inspect.getmodule(_users_factory(name)), "__file__", None)
    )
    return sha256(Path(file).read_bytes()).hexdigest() if file else ""


def check_installed(name: str) -> None:
    if name in MODELS and MODELS[name].settings is not NoSettings:
        require("torch", "torch")
        require("safetensors", "torch")


def build(name: str, settings: Mapping[str, Any], environment: Environment) -> Model:
    model: Model
    if entry := MODELS.get(name):
        check_installed(name)
        return _load(entry.factory)(entry.settings(**full_settings(name, settings)), environment)
    factory = _users_factory(name)
    signature = inspect.signature(factory)
    offered = {
        "seed": environment.seed,
        "device": environment.device,
        "folder": environment.checkpoints.folder,
    }
    arguments = {
        key: value for key, value in offered.items() if key in signature.parameters
    } | dict(settings)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise RavenError(f"cannot call {name}: {error}") from None
    model = factory(**arguments)
    for method in ("fit", "predict"):
        if not callable(getattr(model, method, None)):
            raise RavenError(f"the model from {name} has no {method} method")
    return model

"""Between torch modules and checkpoint arrays, and the choice of device."""

from collections.abc import Mapping

import torch
from torch import nn

from ravengen.arrays import Array
from ravengen.errors import RavenError


def arrays_of(module: nn.Module) -> dict[str, Array]:
    return {name: value.cpu().contiguous().numpy() for name, value in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise RavenError(f"the checkpoint does not fit its own settings: {error}") from None


def choose_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise RavenError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from None
    return name


class Optimiser:
    """AdamW with a learning rate that warms up and then falls linearly to zero."""

    def __init__(self, module: nn.Module, rate: float, steps: int, decay: float = 0.01) -> None:
        self.adam = torch.optim.AdamW(module.parameters(), rate, weight_decay=decay, fused=True)
        self.rate, self.steps = rate, steps

    def step(self, loss: torch.Tensor, step: int) -> None:
        progress = (step + 0.5) / self.steps
        for group in self.adam.param_groups:
            group["lr"] = self.rate * min(progress / 0.05, 1, (1 - progress) / 0.7)
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()

    def arrays(self) -> dict[str, Array]:
        state = self.adam.state_dict()["state"]
        return {
            f"{i}.{name}": v.cpu().contiguous().numpy()
            for i, own in state.items()
            for name, v in own.items()
        }

    def load(self, arrays: Mapping[str, Array]) -> None:
        saved = self.adam.state_dict()
        for key, array in arrays.items():
            number, _, name = key.partition(".")
            saved["state"].setdefault(int(number), {})[name] = torch.tensor(array)
        self.adam.load_state_dict(saved)

"""Between torch modules and checkpoint arrays, and the choice of device."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from ravengen.core.arrays import Array
from ravengen.errors import RavenError

# The shares of all steps over which the learning rate rises, and falls.
_WARM_UP, _DECAY = 0.05, 0.7


def _array(tensor: torch.Tensor) -> Array:
    # NumPy has no bfloat16.
    tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return tensor.detach().cpu().numpy().copy()


def arrays_of(module: nn.Module) -> dict[str, Array]:
    state = module.state_dict()
    if others := [name for name, value in state.items() if not isinstance(value, torch.Tensor)]:
        raise RavenError(
            f"checkpoints hold only tensors, and the network's {others[0]} is not one. "
            "Keep it in a buffer, or let get_extra_state return a tensor"
        )
    return {name: _array(value) for name, value in state.items()}


def load_arrays(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    for buffer in module.buffers():
        # One that was made by expand() cannot be written to.
        if buffer.layout == torch.strided and 0 in buffer.stride():
            buffer.data = buffer.clone()
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise RavenError(f"the saved weights do not fit the network: {error}") from None


def choose_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise RavenError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from None
    return name


def _linear(progress: float) -> float:
    return min(progress / _WARM_UP, 1, (1 - progress) / _DECAY)


def _cosine(progress: float) -> float:
    return min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)


_SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": _linear,
    "cosine": _cosine,
    "constant": lambda _: 1,
}
_ADAMW = partial(torch.optim.AdamW, fused=True)


class Optimiser:
    """An optimiser with its schedule. By default the rate warms up, holds, and falls to zero.

    Args:
        module: Whose parameters to train.
        rate: The highest learning rate.
        steps: How many steps the schedule lasts.
        decay: The weight decay.
        algorithm: Makes torch's optimiser; by default, AdamW.
        schedule: "linear", "cosine" or "constant".
        max_norm: Clip the gradient to this norm, unless it is 0.
    """

    def __init__(
        self,
        module: nn.Module,
        rate: float,
        steps: int,
        decay: float = 0.01,
        algorithm: Callable[..., torch.optim.Optimizer] = _ADAMW,
        schedule: str = "linear",
        max_norm: float = 0,
    ) -> None:
        self.parameters, self.max_norm = list(module.parameters()), max_norm
        self.algorithm = algorithm(self.parameters, rate, weight_decay=decay)
        self._factor = lambda step: _SCHEDULES[schedule]((step + 0.5) / steps)
        self.schedule = LambdaLR(self.algorithm, self._factor)

    def step(self, loss: torch.Tensor) -> None:
        self.algorithm.zero_grad()
        loss.backward()
        if self.max_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.max_norm)
        self.algorithm.step()
        self.schedule.step()

    def arrays(self) -> dict[str, Array]:
        state = self.algorithm.state_dict()["state"]
        return {
            f"{i}.{name}": _array(v)
            for i, own in state.items()
            for name, v in own.items()
            if v is not None
        }

    def load(self, arrays: Mapping[str, Array], steps_done: int) -> None:
        saved = self.algorithm.state_dict()
        for key, array in arrays.items():
            number, _, name = key.partition(".")
            saved["state"].setdefault(int(number), {})[name] = torch.tensor(array)
        self.algorithm.load_state_dict(saved)
        self.schedule = LambdaLR(self.algorithm, self._factor, last_epoch=steps_done - 1)

"""The ResNet-18 baseline of Zhang et al. 2019: panels as channels, and one output per candidate."""

import torch
from torch import Tensor, nn

from baselines.end_to_end.training import EndToEnd
from baselines.interface import Environment
from baselines.settings import ResNetSettings


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            nn.ReLU(),
            _convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, 1)
        self.stride = stride

    def forward(self, maps: Tensor) -> Tensor:
        # torch's strided 1x1 convolution corrupts memory on some CPUs when channels are few.
        strided = maps[..., :: self.stride, :: self.stride]
        return (self.residual(maps) + self.shortcut(strided)).relu()


class ResNet(nn.Module):
    """It sees the candidates, and the first `context` panels.

    With `candidates="each"` it scores one candidate at a time, beside the mean of all eight. That
    learns far sooner than the paper's stack of eight.
    """

    def __init__(self, context: int, settings: ResNetSettings) -> None:
        super().__init__()
        self.context, self.each = context, settings.candidates == "each"
        channels = settings.width
        stem = _convolution(context + (2 if self.each else 8), channels, 7, 2)
        layers: list[nn.Module] = [stem, nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        for stage in range(4):
            outputs = settings.width << stage
            layers += [Block(channels, outputs, 2 if stage else 1), Block(outputs, outputs, 1)]
            channels = outputs
        head = nn.Linear(channels, 1 if self.each else 8)
        self.layers = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)

    def forward(self, images: Tensor) -> Tensor:
        """(puzzles, 16, size, size) to (puzzles, 8)."""
        context, candidates = images[:, : self.context], images[:, 8:]
        if self.each:
            context = torch.cat([context, candidates.mean(dim=1, keepdim=True)], dim=1)
            context, candidates = (
                context.repeat_interleave(8, dim=0),
                candidates.flatten(0, 1)[:, None],
            )
        inputs = torch.cat([context, candidates], dim=1).to(memory_format=torch.channels_last)
        return self.layers(inputs).view(-1, 8)


def build(settings: ResNetSettings, environment: Environment) -> EndToEnd:
    return EndToEnd(lambda: ResNet(8, settings), settings, environment)

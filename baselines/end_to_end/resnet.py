"""The ResNet-18 baseline of Zhang et al. 2019: panels as channels, and one output per candidate."""

from torch import Tensor, nn

from baselines.end_to_end.training import EndToEnd
from baselines.interface import Environment
from baselines.settings import EndToEndSettings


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
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.residual(maps) + self.shortcut(maps)).relu()


class ResNet(nn.Module):
    """`panels` are those of the 16 that it may look at."""

    def __init__(self, panels: range, width: int) -> None:
        super().__init__()
        self.panels = slice(panels.start, panels.stop)
        layers: list[nn.Module] = [
            _convolution(len(panels), width, 7, 2),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
        ]
        channels = width
        for stage in range(4):
            outputs = width << stage
            layers += [Block(channels, outputs, 2 if stage else 1), Block(outputs, outputs, 1)]
            channels = outputs
        self.layers = nn.Sequential(
            *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 8)
        )

    def forward(self, images: Tensor) -> Tensor:
        """(puzzles, 16, size, size) to (puzzles, 8)."""
        return self.layers(
            images[:, self.panels].permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        )


def build(settings: EndToEndSettings, environment: Environment) -> EndToEnd:
    return EndToEnd(lambda: ResNet(range(16), settings.width), settings, environment)

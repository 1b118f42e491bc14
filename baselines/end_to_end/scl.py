"""The Scattering Compositional Learner of Wu et al. 2020.

An object network describes each panel. Its output is split into groups, and one attribute network
is applied to every group: that is the scattering. One relationship network then looks at each
attribute across the nine panels, and an output network scores the completed matrix.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from baselines.end_to_end.training import EndToEnd
from baselines.interface import Environment
from baselines.settings import SclSettings

OBJECTS, ATTRIBUTES, RELATIONS = 10, 8, 5
FEATURES = OBJECTS * ATTRIBUTES


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class FeedForwardResidual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(FEATURES, FEATURES),
            nn.LayerNorm(FEATURES),
            nn.ReLU(),
            nn.Linear(FEATURES, FEATURES),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class Scl(nn.Module):
    def __init__(self, settings: SclSettings) -> None:
        super().__init__()
        channels, side, layers = 1, settings.image_size, list[nn.Module]()
        for number, outputs in enumerate([settings.width] * 2 + [2 * settings.width] * 2):
            stride = 2 if number < settings.halvings else 1
            layers += [
                nn.Conv2d(channels, outputs, 3, stride, 1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
            ]
            channels, side = outputs, -(-side // stride)
        self.convolutions = nn.Sequential(*layers)
        self.objects = nn.Sequential(
            nn.Linear(channels * side**2, FEATURES), nn.ReLU(), FeedForwardResidual()
        )
        self.attribute = _mlp(ATTRIBUTES, 128, ATTRIBUTES)
        self.after_attribute = FeedForwardResidual()
        self.relationship = _mlp(9, 64, 32, RELATIONS)
        self.output = _mlp(FEATURES * RELATIONS, 128, 1)

    def forward(self, images: Tensor) -> Tensor:
        """(puzzles, 16, size, size) to (puzzles, 8)."""
        panels = images.flatten(0, 1)[:, None].to(memory_format=torch.channels_last)
        objects = self.objects(
            self.convolutions(panels).permute(0, 2, 3, 1).flatten(1)
        )  # (panels, 80)
        attributes = self.attribute(objects.view(-1, 16, OBJECTS, ATTRIBUTES)).flatten(2)
        context, candidates = self.after_attribute(attributes).split(
            8, dim=1
        )  # each (puzzles, 8, 80)
        known = context.transpose(1, 2)[:, None].expand(-1, 8, -1, -1)
        matrices = torch.cat([known, candidates[..., None]], dim=3)  # (puzzles, 8, 80, 9)
        return self.output(self.relationship(matrices).flatten(2))[..., 0]


def build(settings: SclSettings, environment: Environment) -> EndToEnd:
    return EndToEnd(lambda: Scl(settings), settings, environment)

"""The same ResNet without the context. Whatever it scores above chance is a leak in the data."""

from baselines.end_to_end.resnet import ResNet
from baselines.end_to_end.training import EndToEnd
from baselines.interface import Environment
from baselines.settings import BlindSettings


def build(settings: BlindSettings, environment: Environment) -> EndToEnd:
    return EndToEnd(lambda: ResNet(0, settings), settings, environment)

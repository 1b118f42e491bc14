"""Stages 1 and 2 together: from pixels to percepts, and from percepts back to pixels."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from baselines.crops import WHOLE_PANEL, CropKey, Cutter, slot_window
from baselines.three_stage.cnn import Cnn
from baselines.three_stage.cutting import cut_slots, with_lines
from baselines.three_stage.percepts import Objects, Percept, Scene
from baselines.three_stage.schema import Schema
from baselines.three_stage.vae import GAIN, Latent, Vae
from ravengen.core.arrays import Array, groups
from ravengen.families.raven.grammar import MESH, TURNS_TO_REPEAT, Component, Configuration

# Enough puzzles to share crops, and few enough to stay in the cache.
_BLOCK = 32
_UPRIGHT = 3
# One panel settles the configuration if it gives one this log-probability.
_SURE = -0.005
# About 100 MB at the default width.
_MOST_KNOWN_CROPS = 120_000


@dataclass
class Perception:
    cnn: Cnn
    vae: Vae
    schema: Schema
    _known: dict[CropKey, Array] = field(default_factory=dict, repr=False)
    """The CNN's features of crops that it has read. A dataset has few different objects."""

    def _cutter(self) -> Cutter:
        if len(self._known) > _MOST_KNOWN_CROPS:
            self._known.clear()
        return Cutter(self._known)

    def _features(self, cutter: Cutter) -> Tensor:
        """Those of every crop that the `cutter` has numbered."""
        if cutter.collected:
            fresh = self.cnn.features(cutter.crops()).cpu().numpy()
            self._known.update(zip(cutter.collected, fresh, strict=True))
        features = torch.from_numpy(np.array([self._known[key] for key in cutter.numbers]))
        return features.to(self.cnn.dense.weight.device)

    def _votes(self, panels: Array) -> Array:
        """Each configuration's log-probability, summed over each puzzle's `panels`."""
        cutter = self._cutter()
        blocks = range(0, len(panels), _BLOCK)
        numbers = np.concatenate([cutter.cut(panels[i : i + _BLOCK], WHOLE_PANEL) for i in blocks])
        votes = self.cnn.configuration(self._features(cutter)).log_softmax(dim=1)
        return votes.clamp(min=-10).cpu().numpy()[numbers].sum(axis=1)

    def _recognise(self, images: Array) -> Array:
        """Each puzzle's configuration, from its first panel, or by the vote of four if in doubt."""
        votes = self._votes(images[:, :1])
        if (unsure := np.flatnonzero(votes.max(axis=1) < _SURE)).size:
            votes[unsure] += self._votes(images[unsure, 2:8:2])
        return votes.argmax(axis=1)

    def by_vae(self, features: Tensor) -> Latent:
        return self.vae.beliefs(self.vae.encode(features).mean)

    def by_cnn(self, features: Tensor) -> Latent:
        """What the CNN's own heads make of its features, for scoring it alone."""
        beliefs = {name: head.softmax(dim=1) for name, head in self.cnn.logits(features).items()}
        return beliefs | {"position": self.cnn.filled(features).sigmoid()}

    @torch.no_grad()
    def see(self, images: Array, *readers: Callable[[Tensor], Latent]) -> list[list[Scene]]:
        """The scenes in `images`, (puzzles, 16, size, size), as each of `readers` sees them."""
        seen: list[list[Scene]] = [[] for _ in readers]
        for config, rows in groups(self._recognise(images)):
            configuration, cutter = self.schema.configurations[config], self._cutter()
            components, blocks = self.schema.components(configuration), []
            for start in range(0, len(rows), _BLOCK):
                block = _take(images, rows[start : start + _BLOCK])
                blocks.append(cut_slots(cutter, block, configuration, self.schema))
            members = [np.concatenate(numbers) for numbers in zip(*blocks, strict=True)]
            features = self._features(cutter)
            for scenes, read in zip(seen, readers, strict=True):
                beliefs = {name: belief.cpu().numpy() for name, belief in read(features).items()}
                pairs = zip(members, components, strict=True)
                percepts = [self._percept(beliefs, *pair) for pair in pairs]
                scenes.append(Scene(configuration, rows, percepts))
        return seen

    def _percept(self, beliefs: dict[str, Array], members: Array, component: Component) -> Percept:
        position = beliefs["position"][members, 0]
        if component is MESH:
            return Percept(_count_distribution(position), position, {}, component)
        expected = torch.from_numpy(position.sum(axis=2)).to(self.vae.number_height.device)
        number = self.vae.encode_number(expected).mean[..., : members.shape[2] + 1]
        levels = {a.name: beliefs[a.name].take(members, axis=0) for a in self.schema.ruled}
        return Percept((GAIN * number).softmax(dim=2).cpu().numpy(), position, levels, component)

    @torch.no_grad()
    def imagine(self, components: list[Objects], configuration: Configuration, size: int) -> Array:
        """Decode one panel, `size` px wide, from the objects of its `components`."""
        panel = np.zeros((size, size), dtype=np.float32)
        for component, objects in zip(configuration.components, components, strict=False):
            for place in np.flatnonzero(objects.filled):
                slot = component.slots[place]
                drawn = self._decode(
                    {k: int(v[place]) for k, v in objects.levels.items()}, slot.side
                )
                window = panel[slot_window(slot, size)]
                resized = functional.interpolate(drawn[None], window.shape, mode="bicubic")
                np.maximum(window, resized[0, 0].cpu().numpy(), out=window)
        pixels = (255 - 255 * panel.clip(0, 1)).round().astype(np.uint8)
        return with_lines(pixels, components[-1].filled) if self.schema.mesh else pixels

    def _decode(self, levels: dict[str, int], side: float) -> Tensor:
        if "angle" in self.vae.attributes:
            levels = {"angle": _UPRIGHT % int(TURNS_TO_REPEAT[levels["type"] + 1]), **levels}
        beliefs = {
            name: torch.eye(n)[[levels.get(name, 0)]] for name, n in self.vae.attributes.items()
        }
        beliefs |= {"position": torch.ones(1, 1), "style": torch.zeros(1, self.vae.widths["style"])}
        device = self.vae.number_height.device
        beliefs = {name: belief.to(device) for name, belief in beliefs.items()}
        return self.vae.decode(beliefs, torch.tensor([side], device=device))


def _take(images: Array, rows: Array) -> Array:
    """`images[rows]` for rising `rows`, without a copy if they lie together."""
    return images[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] < len(rows) else images[rows]


def _count_distribution(position: Array) -> Array:
    """The Poisson binomial distribution of the count. A black shape can leave lines in doubt."""
    counts = np.zeros((*position.shape[:2], position.shape[2] + 1))
    counts[..., 0] = 1
    for present in np.moveaxis(position, 2, 0)[..., None]:
        counts = (1 - present) * counts + present * np.roll(counts, 1, axis=2)
    return counts

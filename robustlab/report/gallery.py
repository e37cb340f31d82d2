"""Examples of attacked images, for the HTML page, W&B and the callback."""

from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from robustlab.data.images import as_bytes
from robustlab.evaluation.results import Results

MOST_GALLERIES = 24


@dataclass(frozen=True)
class Gallery:
    """One attack's examples.

    Attributes:
        picture: A column for each image: clean, attacked, the perturbation around grey, and any views of the attacked.
        gain: How many times the perturbation is magnified.
        answers: For each column, the label and the model's answers before and after the attack.
    """

    title: str
    picture: Image.Image
    gain: float
    answers: list[list[str]]

    @property
    def caption(self) -> str:
        """The title and the answers, as one line."""
        columns = "; ".join(f"{label}: {before} -> {after}" for label, before, after in self.answers)
        return f"{self.title}, perturbation x{self.gain:.4g}. {columns}"


def _strip(rows: list[Tensor]) -> Image.Image:
    images = torch.cat([row if row.shape[1] == 3 else row.mean(1, keepdim=True).expand(-1, 3, -1, -1) for row in rows])
    return Image.fromarray(as_bytes(make_grid(images, len(rows[0]), pad_value=1)).permute(1, 2, 0).numpy())


def galleries(results: Results) -> list[Gallery]:
    """For the attacks that changed any of their examples, the adaptive ones first."""
    changed = [(key, rows) for key, rows in results.examples.items() if not torch.equal(*rows[:2])]
    changed.sort(key=lambda item: (item[0][1] != "adaptive", item[0][1].startswith("transfer")))
    found = []
    for (attack, threat), (clean, attacked, *views) in changed[:MOST_GALLERIES]:
        gain = 0.5 / float((attacked - clean).abs().max())
        picture = _strip([clean, attacked, 0.5 + gain * (attacked - clean), *views])
        found.append(Gallery(f"{attack} ({threat})", picture, gain, results.answers[attack, threat]))
    return found

"""What every certificate shares: the classifier that it is about, and the proof for a batch."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.losses import score_of, without
from robustlab.attacks.core.victim import ROUNDING, Victim
from robustlab.attacks.probing.calling import Caller


@dataclass(frozen=True)
class Proof:
    """What a certificate found for each image of a batch.

    Attributes:
        right: Whether the classifier answers the clean image with its label.
        proved: Whether it is proved to do so under every attack that the certificate covers.
        radius: For smoothing, the L2 radius that is proved; 0 if none.
        abstained: For smoothing, whether no class had a clear majority.
    """

    right: Tensor
    proved: Tensor
    radius: Tensor | None = None
    abstained: Tensor | None = None


def clearly_right(logits: Tensor, labels: Tensor, dtype: torch.dtype) -> Tensor:
    """Whether the label leads by more than a model that computes in `dtype` could round away in another batch."""
    size = logits.nan_to_num(neginf=0).abs().amax(1).clamp_min(0.1)
    lead = score_of(logits, labels) - without(logits, labels).amax(1)
    return is_right(logits, labels) & (lead > max(ROUNDING, 4 * torch.finfo(dtype).eps) * size)


class CertifiedClassifier(nn.Module):
    """The classifier that a certificate is about. Like any model, it maps images in [0, 1] to class scores.

    Attributes:
        base: The model that it is built on.
        prefix: What the `model` of its rows starts with; nothing if it is the model itself.
        description: The classifier, in words.
        confidence: The least chance that a proof of one image holds.
        passes: The images that it has put through the model so far.
    """

    prefix = ""
    description: str
    confidence = 1.0
    attack_name: str | None = None

    def __init__(self, base: Caller) -> None:
        super().__init__()
        self.base, self.passes, self.training = base, 0, False
        self.class_names = [str(name) for name in getattr(base.model, "class_names", range(base.logits.shape[1]))]

    def certify(self, images: Tensor, labels: Tensor) -> Proof:
        """For each image, whether the classifier is right, and whether that is proved."""
        raise NotImplementedError

    def attack(self, victim: Victim, images: Tensor, labels: Tensor) -> Tensor:
        """Images that the certificate covers, made to mislead it through `victim`, a way into the model."""
        raise NotImplementedError

    def call(self, images: Tensor) -> Tensor:
        """The model's logits, counted in `passes`."""
        self.passes += len(images)
        return self.base(images)

    @torch.no_grad()
    def explain(self, images: Tensor) -> list[dict[str, Any]]:
        """For each image: its `class`, that class's `probability`, and whether the answer is `certified`. Smoothing
        adds the proved `radius`, and whether it `abstains`."""
        best = self(images).softmax(1).max(1)
        proof = self.certify(images, best.indices)
        columns = {"probability": best.values, "certified": proof.proved}
        columns |= {"radius": proof.radius, "abstains": proof.abstained} if proof.radius is not None else {}  # type: ignore[dict-item]
        return [
            {"class": self.class_names[answer], **{key: values[number].item() for key, values in columns.items()}}
            for number, answer in enumerate(best.indices.tolist())
        ]

    def in_words(self, explanation: dict[str, Any]) -> list[str]:
        """One of `explain`'s answers, as lines to print."""
        verdict = "certified" if explanation["certified"] else "not certified"
        if explanation.get("abstains"):
            verdict = "abstains, since no class has a clear majority"
        elif "radius" in explanation:
            verdict += f"; proved up to L2 radius {explanation['radius']:.3f}"
        return [f"{self.description}: {verdict}"]

"""`certify-smoothing`: randomised smoothing (Cohen et al., 2019), sampling only until a verdict is settled."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from scipy.special import betaincinv, ndtr, ndtri
from torch import Tensor

from robustlab.attacks.core.batches import usual_batch_size
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.norms.pgd import pgd
from robustlab.attacks.probing.calling import Caller
from robustlab.certificates.classifier import CertifiedClassifier, Proof, clearly_right
from robustlab.runtime.errors import require

FIRST_LOOK, VOTES = 256, 1000
"""The fewest samples that a verdict rests on, and the samples behind an answer without a proof."""
LAST_SHARE = 0.6
"""The share of alpha that is kept for the last look, which decides the closest cases."""
GIVING_UP = 0.001
"""The chance, at each look, of giving up on an image that could be proved. That can only lower the figure."""


def lower_bound(count: int, total: int, alpha: float) -> float:
    """The exact (Clopper-Pearson) one-sided bound on a probability."""
    return float(betaincinv(count, total - count + 1, alpha)) if count else 0.0


@dataclass(frozen=True, kw_only=True)
class SmoothingCertificate:
    """Proves the smoothed classifier's answer within an L2 radius.

    Args:
        sigma: The deviation of the Gaussian noise, in pixel units of [0, 1]. The model should be trained on it.
        eps: The radius to prove.
        samples: The most that one image gets.
        alpha: The chance that an image's proof is wrong, over all its looks together.
        early: Stop once the verdict at `eps` is settled. Without it, the curve is tight at every radius.
    """

    sigma: float = 0.25
    eps: float = 0.5
    samples: int = 100_000
    alpha: float = 0.001
    early: bool = True

    def __post_init__(self) -> None:
        require(self.sigma > 0 and 0 < self.alpha < 0.5, "sigma must be positive, and alpha between 0 and 0.5")

    def looks(self) -> list[tuple[int, float]]:
        """The counts of samples at which an image is tested, each with its part of alpha. The parts add up to alpha."""
        halves = (self.samples >> halvings for halvings in reversed(range(1, self.samples.bit_length())))
        earlier = [count for count in halves if count >= FIRST_LOOK and self.early]
        spent = (1 - LAST_SHARE) * self.alpha if earlier else 0
        return [*((count, spent / len(earlier)) for count in earlier), (self.samples, self.alpha - spent)]

    def classifier(self, base: Caller, shape: Sequence[int], seed: int, is_random: bool) -> CertifiedClassifier:
        """The classifier that this certificate is about."""
        most = self.sigma * ndtri(lower_bound(self.samples, *self.looks()[-1]))
        advice = f"raise sigma or samples, or lower eps from {self.eps:g}"
        require(most > self.eps, f"{self.samples:,} samples at sigma {self.sigma:g} prove at most {most:.3g}; {advice}")
        return Smoothed(base, self, seed)

    def training_images(self, images: Tensor) -> Tensor:
        """Each image with new noise, which is not clipped to [0, 1]."""
        return images + self.sigma * torch.randn_like(images)


class Smoothed(CertifiedClassifier):
    """Answers with the class that the model gives most often under Gaussian noise."""

    prefix = "smoothed-"
    attack_name = "PGD averaged over the noise"

    def __init__(self, base: Caller, settings: SmoothingCertificate, seed: int) -> None:
        super().__init__(base)
        self.settings, self.seed, self.confidence = settings, seed, 1 - settings.alpha
        self.description = f"the model smoothed by Gaussian noise of deviation {settings.sigma:g}"

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """The logarithm of each class's share of 1,000 votes."""
        votes = [self._count(image, VOTES, self._generator(image, "answer")) for image in images]
        return ((torch.stack(votes) + 1e-3) / VOTES).log()

    def certify(self, images: Tensor, labels: Tensor) -> Proof:
        found = [self._radius(image, label) for image, label in zip(images, labels.tolist(), strict=True)]
        radius, abstained = torch.tensor(found, dtype=torch.float64, device=images.device).T
        return Proof(radius > 0, radius > self.settings.eps, radius, abstained.bool())

    def attack(self, victim: Victim, images: Tensor, labels: Tensor) -> Tensor:
        def scores(points: Tensor) -> tuple[Tensor, Tensor]:
            return victim.scores(self.settings.training_images(points))

        noisy = replace(victim, scores=scores, stops=False, draws=8)
        return pgd(noisy, images, labels, self.seed, eps=self.settings.eps, norm="l2", steps=10, random_start=False)

    def _radius(self, image: Tensor, label: int) -> tuple[float, bool]:
        """The proved radius, and whether the classifier abstains.

        Each look bounds the label's probability from below. The chances that they are wrong add up to alpha, so they
        all hold together, wherever the sampling stops. The label is given, so no samples go on choosing a class.
        """
        settings, random = self.settings, self._generator(image, "proof")
        looks, needed = settings.looks(), ndtr(settings.eps / settings.sigma)
        votes, drawn, least = torch.zeros(len(self.class_names), dtype=torch.long), 0, 0.0
        for total, alpha in looks:
            votes, drawn = votes + self._count(image, total - drawn, random).cpu(), total
            least = max(least, lower_bound(count := int(votes[label]), total, alpha))
            most = 1 - lower_bound(total - count, total, GIVING_UP)
            if least > needed or lower_bound(int(most * settings.samples), *looks[-1]) <= needed:
                break
        clear = least > 0.5 or lower_bound(int(votes.max()), total, alpha) > 0.5
        return max(settings.sigma * float(ndtri(least)), 0), not clear

    def _generator(self, image: Tensor, purpose: str) -> torch.Generator:
        """The noise belongs to the image, whatever its batch."""
        key = zlib.crc32(image.cpu().numpy().tobytes(), zlib.crc32(f"{purpose} {self.seed}".encode()))
        return torch.Generator(image.device).manual_seed(key)

    def _count(self, image: Tensor, samples: int, random: torch.Generator) -> Tensor:
        """Votes for each class. A near tie is a vote for none."""
        votes = torch.zeros(len(self.class_names), dtype=torch.long, device=image.device)
        size = usual_batch_size(image[None], image.device)
        for first in range(0, samples, size):
            noise = image.new_empty(min(size, samples - first), *image.shape).normal_(0, 1, generator=random)
            answers = (logits := self.call(noise.mul_(self.settings.sigma).add_(image))).argmax(1)
            votes.index_add_(0, answers, clearly_right(logits, answers, self.base.dtype).long())
        return votes

"""A pipeline of local sensors, which proves in one pass what a patch cannot do to its answer."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from kemlp.model.local import LocalSensors
from kemlp.model.pipeline import SOFTENING, Pipeline
from robustlab.attacks.core.losses import score_of
from robustlab.attacks.core.victim import ROUNDING
from robustlab.certificates.patch import Patch
from robustlab.models.pipeline import Surrogate

MOST_VALUES = {"cpu": 1 << 21, "cuda": 1 << 26}
"""Proofs are made for as many images at once as keep pixels times classes to this; on a CPU, within its cache."""


class CertifiedPipeline(Pipeline):
    """A `Pipeline` whose scores are linear in local votes, so a patch can take only what the windows it touches gave.

    Attributes:
        patch: The side of the patch that it is trained against, and that `explain` rules classes out for.
    """

    kind, reads_with = "kemlp-certified", LocalSensors
    sensors: LocalSensors

    def __init__(self, main: dict[str, Any], rules: dict[str, Any], sensors: dict[str, Any], patch: int) -> None:
        super().__init__(main, rules, sensors, hard=False)
        self.config, self.patch = {"main": main, "rules": rules, "sensors": sensors, "patch": patch}, patch
        self.square(patch)

    def square(self, size: int) -> Patch:
        """A patch of that side on this pipeline's images."""
        return Patch((self.shape[1], self.shape[2]), size)

    def most_taken(self, votes: Tensor, signals: Tensor, weights: Tensor, labels: Tensor, patch: Patch) -> Tensor:
        """Images x classes: the most that the patch can take from the label's lead over each class, through sensors.

        `weights` is sensors x classes. A vote that favours the label over the rival may fall to 0, and one that favours
        the rival may rise to 1. A sensor that the two classes weigh alike cancels, which is where the rules pay.
        """
        sensors, shares = self.sensors, self.sensors.shares().to(votes)
        backing = weights.T[labels][..., None] - weights  # image x sensor x rival
        harm = (votes * shares) @ backing + shares @ (-backing).relu()
        local = patch.totals(harm.mT.unflatten(2, (sensors.side, sensors.side)), sensors.window, sensors.stride)
        whole = (signals[..., None] * backing + (-backing).relu())[:, ~sensors.is_local] if sensors.given else None
        return local.amax(2) if whole is None else local.amax(2) + whole.sum(1)

    def within_reach(self, images: Tensor, labels: Tensor, patch: Patch) -> tuple[Tensor, Tensor]:
        """The logits, and as images x classes whether the patch might bring each other class level with the label."""
        size = max(MOST_VALUES["cuda" if images.is_cuda else "cpu"] // (images[0].numel() * len(self.class_names)), 1)
        parts = zip(images.split(size), labels.split(size), strict=True)
        found = [self._within_reach(self._read(part), classes, patch) for part, classes in parts]
        return torch.cat([scores for scores, _ in found]), torch.cat([rivals for _, rivals in found])

    def _read(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        votes = self.sensors.votes(images)
        return self.main(images).softmax(1), self.sensors.signals(votes, images), votes

    def _within_reach(self, read: tuple[Tensor, Tensor, Tensor], labels: Tensor, patch: Patch) -> tuple[Tensor, Tensor]:
        """The main model sees the patch, so its whole vote may go to the rival.

        A lead must remain that is far above any rounding error: a ten-thousandth of all the weight on the two classes.
        """
        main, signals, votes = read
        scores, weights, vote = self.graph(main, signals), self.graph.by_class(), self.graph.main_weight
        taken = self.most_taken(votes, signals, weights, labels, patch)
        taken = taken + vote * (score_of(main, labels)[:, None] - main) + vote.abs()
        mass = weights.abs().sum(0) + self.graph.bias.abs() + vote.abs()
        safe = score_of(scores, labels)[:, None] - scores - taken > ROUNDING * (mass[labels, None] + mass)
        return scores, ~safe & ~F.one_hot(labels, scores.shape[1]).bool()

    def surrogates(self) -> list[Surrogate]:
        """Softened votes, and then the real ones."""
        return [Surrogate(partial(self._softened, temperature)) for temperature in (SOFTENING, 1)]

    def _softened(self, temperature: float, images: Tensor) -> tuple[Tensor, Tensor]:
        main, logits = self.main(images), self.sensors.vote_logits(images)

        def scores(softness: float) -> Tensor:
            return self.graph((main / softness).softmax(1), self.sensors.signals((logits / softness).sigmoid(), images))

        climbed = scores(temperature)
        with torch.no_grad():
            return climbed, climbed if temperature == 1 else scores(1)

    def views(self, images: Tensor) -> list[Tensor]:
        """Where the evidence for each image's answer lies: light for it, and dark against."""
        sensors, (main, signals, votes) = self.sensors, self._read(images)
        first, second = self.graph(main, signals).topk(2).indices.T
        backing = self.graph.by_class().T[first] - self.graph.by_class().T[second]
        maps = (((votes - 0.5) * sensors.shares()) @ backing[..., None]).view(-1, 1, sensors.side, sensors.side)
        maps = maps / (2 * maps.abs().amax((2, 3), keepdim=True) + 1e-12) + 0.5
        return [F.interpolate(maps, images.shape[2:])]

    @torch.no_grad()
    def explain(self, images: Tensor) -> list[dict[str, Any]]:
        """As for any pipeline, with `proved_patch`: the side of the largest patch that cannot change the answer, or 0;
        and `ruled_out`: the classes that a patch of the side `patch` cannot bring about."""
        read = self._read(images)
        answers = self.graph(*read[:2]).argmax(1)
        largest = torch.zeros_like(answers)
        for size in range(1, min(self.shape[1:]) + 1):
            if not (proved := ~self._within_reach(read, answers, self.square(size))[1].any(1)).any():
                break
            largest[proved] = size
        possible = self._within_reach(read, answers, self.square(self.patch))[1].scatter(1, answers[:, None], True)
        ruled_out = ([name for name, can in zip(self.class_names, row, strict=True) if not can] for row in possible)
        return [
            each | {"proved_patch": size, "patch": self.patch, "ruled_out": names}
            for each, size, names in zip(super().explain(images), largest.tolist(), ruled_out, strict=True)
        ]

    def in_words(self, explanation: dict[str, Any]) -> list[str]:
        size, usual = explanation["proved_patch"], explanation["patch"]
        lines = [f"proved against any patch up to {size}x{size}" if size else "not proved against any patch"]
        if size < usual:
            lines.append(f"a {usual}x{usual} patch still cannot make it: {', '.join(explanation['ruled_out']) or '-'}")
        return [*super().in_words(explanation), *lines]

"""`certify-patch`: a model's own proof, or else the double masking of PatchCleanser (Xiang et al., 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from robustlab.attacks.core.batches import usual_batch_size
from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.spec import Spec
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.patches.occlusion import occlusion
from robustlab.attacks.patches.sticker import sticker_area
from robustlab.attacks.probing.calling import Caller
from robustlab.attacks.table import ATTACKS
from robustlab.certificates.classifier import CertifiedClassifier, Proof, clearly_right
from robustlab.certificates.patch import Patch, proves_patches
from robustlab.runtime.errors import require

GREY, MOST_MASKS = 0.5, 32


@dataclass(frozen=True, kw_only=True)
class PatchCertificate:
    """Proves an answer against whatever is painted inside a patch.

    Args:
        size: The side of a square patch that may lie anywhere.
        mask: Or a picture that is light where the patch lies.
        sticker: Or the outline of the published stickers, which `optimised-sticker` fills.
        masks: For double masking, the masks along each axis. More are smaller, and cost their fourth power.
    """

    size: int | None = None
    mask: Path | None = None
    sticker: bool = False
    masks: int = 6

    def __post_init__(self) -> None:
        require(sum(map(bool, (self.size, self.mask, self.sticker))) == 1, "give one of size=, mask= and sticker=true")
        require(self.masks <= MOST_MASKS, f"masks must be at most {MOST_MASKS}")

    def patch(self, shape: Sequence[int]) -> Patch:
        """The patch, on images of that (height, width)."""
        mask = None if self.size else sticker_area(shape, self.mask)
        require(mask is None or mask.any(), f"{self.mask}: nothing of the mask is left at {shape[0]}x{shape[1]} pixels")
        return Patch((shape[0], shape[1]), self.size, mask)

    def classifier(self, base: Caller, shape: Sequence[int], seed: int, is_random: bool) -> CertifiedClassifier:
        """The classifier that this certificate is about, for images of that (height, width)."""
        require(not is_random, "a patch certificate needs a model whose answers are not random")
        patch = self.patch(shape)
        return OwnProof(base, patch) if proves_patches(base.model) else DoubleMasking(base, patch, self.masks)

    def training_images(self, images: Tensor) -> Tensor:
        """Each image under two of the masks, drawn at random."""
        masks = self.patch(images.shape[2:]).covers(self.masks).to(images.device)
        first, second = masks[torch.randint(len(masks), (2, len(images)), device=images.device)]
        return images.masked_fill(first | second, GREY)

    def covers(self, attack: Spec) -> bool:
        """Whether that attack keeps to this patch."""
        if attack.kind is ATTACKS["occlusion"]:
            return attack.options["size"] <= (self.size or 0)
        is_sticker = attack.kind in (ATTACKS["sticker"], ATTACKS["optimised-sticker"])
        return is_sticker and not self.size and attack.options.get("mask") == self.mask


class OwnProof(CertifiedClassifier):
    """A model that `proves_patches`, unchanged."""

    def __init__(self, base: Caller, patch: Patch) -> None:
        super().__init__(base)
        self.patch, self.description = patch, f"the model itself, by its own proof against {patch}"

    def forward(self, images: Tensor) -> Tensor:
        return self.call(images)

    def certify(self, images: Tensor, labels: Tensor) -> Proof:
        model = self.base.model
        assert proves_patches(model)
        self.passes += len(images)
        logits, rivals = model.within_reach(images.to(self.base.dtype), labels, self.patch)
        return Proof(right := is_right(logits, labels), right & ~rivals.any(1))


class DoubleMasking(CertifiedClassifier):
    """Asks the model about the image under each mask. If the answers differ, a dissenting one wins only if it holds
    under every second mask too. That gives the label under any patch, if every pair of masks leaves the model right.
    """

    prefix = "masked-"
    attack_name = "an occlusion made on the unmasked model"

    def __init__(self, base: Caller, patch: Patch, count: int) -> None:
        super().__init__(base)
        self.patch, self.masks = patch, patch.covers(count)
        self.description = f"the model under double masking with {len(self.masks)} masks, against {patch}"

    def forward(self, images: Tensor) -> Tensor:
        """The mean logits under one mask, with the answer's raised to the top."""
        logits = self._under_each_mask(images)
        votes = logits.argmax(2)
        answers = votes.mode(1).values
        image, mask = (votes != answers[:, None]).nonzero().T
        with torch.no_grad():
            holds = self._always(images[image], self.masks.to(images.device)[mask], votes[image, mask])
        for number, vote in zip(image[holds].tolist(), votes[image, mask][holds].tolist(), strict=True):
            answers[number] = vote
        mean = logits.mean(1)
        return mean.scatter(1, answers[:, None], mean.amax(1, keepdim=True) + 1)

    def certify(self, images: Tensor, labels: Tensor) -> Proof:
        masks, left = self.masks.to(images.device), torch.arange(len(images), device=images.device)
        step = max(usual_batch_size(images, images.device) // len(images), 1)
        pairs = torch.triu_indices(len(masks), len(masks), device=images.device).T
        # In a mixed order, since neighbouring pairs fail together and an image leaves at its first failure.
        for some in pairs[torch.randperm(len(pairs), generator=torch.Generator().manual_seed(0))].split(step):
            hidden = images[left, None].masked_fill(masks[some[:, 0]] | masks[some[:, 1]], GREY).flatten(0, 1)
            right = clearly_right(self.call(hidden), labels[left].repeat_interleave(len(some)), self.base.dtype)
            if not len(left := left[right.view(len(left), -1).all(1)]):
                break
        proved = torch.zeros_like(labels, dtype=torch.bool).index_fill(0, left, True)
        right = proved.clone()
        if not proved.all():
            right[~proved] = is_right(self(images[~proved]), labels[~proved])
        return Proof(right, proved)

    def attack(self, victim: Victim, images: Tensor, labels: Tensor) -> Tensor:
        size = self.patch.size
        return occlusion(victim, images, labels, 0, size=size, search="gradient", candidates=10) if size else images

    def _under_each_mask(self, images: Tensor) -> Tensor:
        masks = self.masks.to(images.device)
        parts = images.split(max(usual_batch_size(images, images.device) // len(masks), 1))
        logits = [self.call(part[:, None].masked_fill(masks, GREY).flatten(0, 1)) for part in parts]
        return torch.cat(logits).unflatten(0, (len(images), len(masks)))

    def _always(self, images: Tensor, first: Tensor, classes: Tensor) -> Tensor:
        """Whether each image, under its `first` mask and any second one, gets its entry of `classes`."""
        hidden, holds = images.masked_fill(first, GREY), torch.ones_like(classes, dtype=torch.bool)
        for mask in self.masks.to(images.device):
            for left in holds.nonzero()[:, 0].split(usual_batch_size(images, images.device)) if holds.any() else []:
                holds[left] = self.call(hidden[left].masked_fill(mask, GREY)).argmax(1) == classes[left]
        return holds

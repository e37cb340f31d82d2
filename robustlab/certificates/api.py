"""`robustlab.certified_classifier`."""

from collections.abc import Sequence

import torch
from torch import nn

from robustlab.attacks.core.guard import device_of, isolated
from robustlab.attacks.core.spec import Spec, parse
from robustlab.attacks.judge import PROBE
from robustlab.attacks.prepared import Prepared
from robustlab.certificates.classifier import CertifiedClassifier
from robustlab.runtime.errors import require


def classifier_for(spec: Spec, model: Prepared, shape: Sequence[int], seed: int) -> CertifiedClassifier:
    """The classifier that the certificate `spec` is about, on images of that (height, width)."""
    require(not model.batch_dependent, "a model whose answer depends on the rest of its batch cannot be certified")
    return spec.certificate.classifier(model.model, shape, seed, model.random)


def certified_classifier(
    model: nn.Module, spec: str, shape: Sequence[int] | None = None, seed: int = 0
) -> CertifiedClassifier:
    """The classifier that a certificate's row is about: `model` under double masking or smoothing, or `model` itself.

    It is a module from images to class scores. Its `explain(images)` gives each answer with its proof.

    Args:
        model: Maps NCHW images in [0, 1] to logits. It is put in eval mode, and is shared with the result.
        spec: A certificate, such as `certify-patch:size=7` or `certify-smoothing:sigma=0.25,eps=0.5`.
        shape: An image's (channels, height, width), if the model has no `shape` of its own.
        seed: For smoothing's noise.

    Example:
        >>> defended = robustlab.certified_classifier(model, "certify-patch:size=7")
        >>> defended(images).argmax(1), defended.explain(images)
    """
    parsed, shape = parse(spec), shape or getattr(model, "shape", None) or ()
    require(parsed.kind.certifies, f"{spec!r} is an attack; name certify-patch or certify-smoothing")
    require(len(shape) == 3, "give the images' shape=(channels, height, width)")
    device = device_of(model.eval(), torch.device("cpu"))
    with isolated(model, device, seed):
        trial = torch.rand(PROBE, *shape, device=device), torch.zeros(PROBE, dtype=torch.long, device=device)
        return classifier_for(parsed, Prepared(model, *trial), shape[1:], seed)

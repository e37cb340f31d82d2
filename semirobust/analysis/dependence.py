"""Class-conditional mutual information between adjacent layers: the paper's I_j, from which rho comes."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from robustlab.data.split import Split
from robustlab.evaluation.passes import in_batches
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from semirobust.analysis.estimators import copula, edge
from semirobust.model.taps import tap

FEWEST = 10
"""A class with fewer images is left out."""
COMPONENTS, NOISE, REFERENCE = 16, 0.1, 256
"""The copula estimate keeps up to 16 principal components, found on 256 other images, and adds noise of a tenth of each
one's deviation. Without such a stated resolution the information between layers is infinite."""
FIGURES = ("copula", "copula_shuffled", "edge", "edge_shuffled")


def pair_information(x: Tensor, y: Tensor, bases: list[Tensor], random: np.random.Generator) -> list[float]:
    """The four `FIGURES` for one class's samples of two layers."""
    reduced = []
    for values, basis in zip((x, y), bases, strict=True):
        part = (values @ basis[:, : len(x) // 10]).double().numpy()
        reduced.append(part + (NOISE * part.std(0) + 1e-12) * random.standard_normal(part.shape))
    shuffled = copula(reduced[0], random.permutation(reduced[1]))
    return [copula(*reduced), shuffled, *edge(x.numpy(), y.numpy(), random)]


@torch.no_grad()
def dependence(model: Model, depth: int, attacked: Split, reference: Split, seed: int) -> dict[str, dict[str, float]]:
    """For each of the last `depth` layers: `FIGURES` in bits for it and the layer before, and the count n."""
    names, device = list(layers_of(model.network))[-depth - 1 :], model.mean.device

    def outputs(data: Split) -> list[Tensor]:
        taps = (tap(model, images, names) for images, _ in in_batches("layers", data, device))
        batches = [[part.flatten(1).cpu() for part in parts] for parts in taps]
        return [torch.cat(parts) for parts in zip(*batches, strict=True)]

    samples = outputs(reference[reference.sample(REFERENCE, seed)])
    bases = [torch.pca_lowrank(values, min(COMPONENTS, *values.shape), niter=4)[2] for values in samples]
    random, counts = np.random.default_rng(seed), []
    figures: dict[str, list[list[float]]] = defaultdict(list)
    for label in attacked.labels.unique():
        if len(images := attacked[attacked.labels == label]) >= FEWEST:
            counts.append(len(images))
            layers = outputs(images)
            for j, name in enumerate(names[1:]):
                figures[name].append(pair_information(layers[j], layers[j + 1], bases[j : j + 2], random))
    return {
        name: dict(zip(FIGURES, np.average(values, 0, counts).tolist(), strict=True)) | {"n": sum(counts)}
        for name, values in figures.items()
    }

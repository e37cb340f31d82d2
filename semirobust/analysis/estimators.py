"""Estimators of mutual information, in bits, between two arrays of samples x features."""

import numpy as np
from scipy.special import digamma, ndtri
from scipy.stats import rankdata


def copula(x: np.ndarray, y: np.ndarray) -> float:
    """The bias-corrected Gaussian-copula estimate (Ince et al., 2017). It needs many more samples than features."""
    count = len(x)

    def log_determinant(columns: np.ndarray) -> float:
        size = columns.shape[1]
        bias = size * np.log(2 / (count - 1)) + digamma((count - np.arange(1, size + 1)) / 2).sum()
        return np.linalg.slogdet(np.cov(columns.T) + np.eye(size) / count**2)[1] - bias  # finite if ranks agree

    x, y = (ndtri(rankdata(values, axis=0) / (count + 1)) for values in (x, y))
    return float(log_determinant(x) + log_determinant(y) - log_determinant(np.hstack([x, y]))) / (2 * np.log(2))


def edge_cells(values: np.ndarray, random: np.random.Generator, project: bool = True) -> np.ndarray:
    """Each sample's cell in the hash of EDGE (Noshad et al., 2019), with the subnetwork paper's settings."""
    count, features = values.shape
    columns = min(features, max(int(np.log2(count / 10)), 1)) if project else features
    if project:
        deviation = values.std(0)
        scale = np.where(deviation < 1e-4, 1, deviation) * features**0.5
        values = values @ (random.standard_normal((features, columns)) / scale[:, None]).astype(values.dtype)
    rank = max(int(0.43 * count ** (2 / 3 + 0.17 * columns / (columns + 1)) * np.exp(-1 / max(1e4, columns**4))), 1)
    cells = []
    for column in values.T:
        distances = np.abs(random.choice(column, 500)[:, None] - column)
        spacing = np.partition(distances, rank - 1, axis=1)[:, rank - 1].mean() + 1e-4
        width = 0.4 * spacing * 18 * columns / (1 + np.log(features))
        cells.append(np.floor(column / width + random.uniform(0, 0.1)))
    return np.unique(np.stack(cells, 1), axis=0, return_inverse=True)[1].ravel()


def counted(x_cells: np.ndarray, y_cells: np.ndarray) -> float:
    """EDGE's estimate from cell numbers. Each sample's term is clipped to [0.001, 10], which biases it upward."""
    pairs = np.unique(x_cells * (y_cells.max() + 1) + y_cells, return_inverse=True)[1]
    both, x, y = (np.bincount(cells)[cells] for cells in (pairs, x_cells, y_cells))
    return float(np.log2(len(pairs) * both / (x * y)).clip(0.001, 10).mean())


def edge(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> tuple[float, float]:
    """EDGE's estimate, and its estimate for the same samples paired at random."""
    project = max(x.shape[1], y.shape[1]) > 6
    x_cells, y_cells = edge_cells(x, random, project), edge_cells(y, random, project)
    return counted(x_cells, y_cells), counted(x_cells, random.permutation(y_cells))

"""Whether two models differ in robustness, from their verdicts on the same images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, stdtr, stdtrit


@dataclass(frozen=True)
class Difference:
    """The mean difference in accuracy as a fraction, its 95% interval, and a two-sided p-value."""

    mean: float
    low: float
    high: float
    p: float


def paired(ours: NDArray[np.float64], theirs: NDArray[np.float64], tracks: NDArray[np.int64] | None) -> Difference:
    """Each array holds, for each image, the share of a model's seeds that it survived.

    With one seed a side and independent images, the test is McNemar's exact one, and the interval that of Agresti and
    Min (2005). Otherwise both come from Student's t over images, or over tracks where those are known.
    """
    change, n = ours - theirs, len(ours)
    mean = float(change.mean())
    if tracks is None and np.isin([ours, theirs], (0, 1)).all():
        won, lost = int((change > 0).sum()), int((change < 0).sum())
        centre = (won - lost) / (n + 2)
        half = 1.96 * float(np.sqrt(won + lost + 1 - (won - lost) ** 2 / (n + 2))) / (n + 2)
        p = min(2 * float(bdtr(min(won, lost), won + lost, 0.5)), 1) if won + lost else 1
        return Difference(mean, max(centre - half, -1), min(centre + half, 1), p)
    groups = np.arange(n) if tracks is None else np.unique(tracks, return_inverse=True)[1]
    if (count := int(groups.max()) + 1) < 2:
        return Difference(mean, -1, 1, 1)
    error = float(np.sqrt(np.square(np.bincount(groups, change - mean)).sum() * count / (count - 1))) / n
    half = float(stdtrit(count - 1, 0.975)) * error
    p = 2 * float(stdtr(count - 1, -abs(mean) / error)) if error else float(mean == 0)
    return Difference(mean, max(mean - half, -1), min(mean + half, 1), p)

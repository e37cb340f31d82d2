"""Section 4 and appendix A of Gürel et al. (2021), for a binary target.

Everything here assumes that, on clean images and on attacked ones, signals err independently given the target. Where
the paper's statement does not survive exact enumeration, or its proof needs more, the docstring says what differs.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Rates:
    """How often each signal says yes, on clean and on attacked images.

    Attributes:
        yes: Distribution (clean, attacked) x target (0, 1) x signal: the chance that the signal is 1, strictly
            between 0 and 1. Signal 0 is the main model's vote, whose errors need not be symmetric as in the paper.
        permissive: For each further signal, whether it is permissive rather than preventative.
        prior: The chance that the target is 1.
        pi: The weight of the attacked distribution.
    """

    yes: Array
    permissive: NDArray[np.bool_]
    prior: float = 0.5
    pi: float = 0.5

    @classmethod
    def measured(cls, signals: Array, targets: NDArray[np.bool_], permissive: NDArray[np.bool_], pi: float) -> "Rates":
        """From distribution x image x signal zeros and ones. Half a count on each side keeps logarithms finite."""
        yes = [(signals[:, side].sum(1) + 0.5) / (side.sum() + 1) for side in (~targets, targets)]
        return cls(np.stack(yes, 1), permissive, float(targets.mean()), pi)

    @property
    def chances(self) -> Array:
        """Of each distribution and target."""
        return np.outer([1 - self.pi, self.pi], [1 - self.prior, self.prior])

    @property
    def truth_rate(self) -> Array:
        """Distribution x sensor: how often it speaks and is right. A preventative sensor speaks by saying no."""
        return np.where(self.permissive, self.yes[:, 1, 1:], 1 - self.yes[:, 0, 1:])

    @property
    def false_rate(self) -> Array:
        """The paper's false rate: how often each sensor makes its costly error."""
        return np.where(self.permissive, self.yes[:, 0, 1:], 1 - self.yes[:, 1, 1:])


@dataclass(frozen=True)
class Vote:
    """Says that the target is 1 when `signals @ weights + bias` is positive. A tie counts as wrong."""

    weights: Array
    bias: float

    def right(self, signals: Array, targets: NDArray[np.bool_] | bool) -> NDArray[np.bool_]:
        """Whether the vote gives each image's target."""
        return np.where(targets, 1, -1) * (signals @ self.weights + self.bias) > 0

    def margins(self, rates: Rates) -> Array:
        """Distribution x target: the expected lead of the right answer."""
        return (rates.yes @ self.weights + self.bias) * [-1, 1]

    def exact_accuracy(self, rates: Rates) -> float:
        """Weighted robust accuracy, by going through every pattern of signals."""
        patterns = np.array(list(product((0.0, 1.0), repeat=len(self.weights))))
        likelihood = np.where(patterns, rates.yes[:, :, None], 1 - rates.yes[:, :, None]).prod(3)
        right = np.stack([self.right(patterns, target) for target in (False, True)])
        return float(((likelihood * right).sum(2) * rates.chances).sum())


def closed_form(rates: Rates) -> Vote:
    """Appendix A.2's weights, log(truth (1 - false) / (false (1 - truth))), at the two distributions' mean rates."""
    low, high = np.average(rates.yes, 0, rates.chances.sum(1))
    return Vote(logit(high) - logit(low), float(logit(rates.prior) + np.log((1 - high) / (1 - low)).sum()))


def main_alone(rates: Rates) -> Vote:
    """The vote that follows the main model and ignores the sensors."""
    return Vote(np.eye(rates.yes.shape[2])[0], -0.5)


def majority(rates: Rates, main: bool = True) -> Vote:
    """Every signal weighs 1."""
    return Vote(np.r_[float(main), np.ones(len(rates.permissive))], -float((~rates.permissive).sum()) - main / 2)


def lemma_1(rates: Rates) -> Array:
    """Distribution x target: lower bounds on the margins of `closed_form`, whatever `pi` is."""
    least, most = rates.yes.min(0), rates.yes.max(0)
    if_yes, if_no = np.log(least / most[::-1]), np.log((1 - most) / (1 - least[::-1]))
    return (rates.yes * if_yes + (1 - rates.yes) * if_no).sum(2) + logit(rates.prior) * np.array([-1, 1])


def _hoeffding(margins: Array, ranges: Array, rates: Rates) -> float:
    """A margin that is not positive bounds nothing."""
    exponents = -2 * margins.clip(0) ** 2 / max((ranges**2).sum(), 1e-300)
    return float(((1 - np.exp(exponents)) * rates.chances).sum())


def theorem_1(rates: Rates) -> float:
    """A lower bound on the accuracy of `closed_form`.

    The paper asks only that the sensors' parts of each margin be positive, and squares a negative margin like any
    other, which can put the bound above the truth. Its range for the main model's weight is also too small.
    """
    least, most = logit(rates.yes.min(0)), logit(rates.yes.max(0))
    return _hoeffding(lemma_1(rates), (most - least[::-1]).max(0), rates)


def theorem_2(rates: Rates) -> tuple[float, float]:
    """(gamma, threshold). If gamma is the larger, `majority` beats the main model, and so does the best graph.

    The paper has n sensors of each kind. Here n is the larger of the two counts, for which its proof still holds.
    """
    size = max(rates.permissive.sum(), (~rates.permissive).sum()) + 1
    error = ((0.5 - main_alone(rates).margins(rates)) * rates.chances).sum()
    return float(majority(rates).margins(rates).min() / size), float(np.sqrt(-4 / size * np.log(error)))


def corollary_1(rates: Rates) -> float:
    """A lower bound on the accuracy of the sensors' `majority`, without the main model.

    For n alike sensors of each kind it is 1 - exp(-n (truth - false)**2). The paper prints 2n, which is false.
    """
    vote = majority(rates, main=False)
    return _hoeffding(vote.margins(rates), vote.weights, rates)


def error_correlations(signals: Array, targets: NDArray[np.bool_]) -> Array:
    """Signal x signal: the correlation left once the target is known. Independent signals give 0; a constant, NaN."""
    residuals = signals.copy()
    for side in (side for side in (targets, ~targets) if side.any()):
        residuals[side] -= signals[side].mean(0)
    spread = np.sqrt((residuals**2).sum(0))
    spread[spread == 0] = np.nan
    return residuals.T @ residuals / np.outer(spread, spread)

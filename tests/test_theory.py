"""Each of the theory's statements against exact enumeration."""

import json
from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.special import logit
from scipy.stats import binom

from kemlp import theory
from kemlp.model.graph import FactorGraph
from kemlp.model.rules import Rules
from kemlp.theory.bounds import Rates


def random_rates(seed):
    """From useless signals to nearly perfect ones, and from no attack to a total one."""
    random = np.random.default_rng(seed)
    count, quality = random.integers(1, 9), random.uniform(0, 5)
    clean = quality * np.array([[-1], [1]]) + random.normal(size=(2, count + 1))
    attacked = clean * (1 - random.uniform(0, random.choice([0, 0.3, 2]), clean.shape))
    yes = 1 / (1 + np.exp(-np.stack([clean, attacked])))
    return Rates(yes, random.random(count) < 0.5, random.uniform(0.02, 0.98), random.random())


def alike(n, truth, false, main=0.5):
    sides = [[1 - main, *[false] * n, *[1 - truth] * n], [main, *[truth] * n, *[1 - false] * n]]
    return Rates(np.array([sides, sides]), np.arange(2 * n) < n)


ALL = [random_rates(seed) for seed in range(600)]


def test_enumeration_agrees_with_two_binomials():
    gap = np.convolve(binom.pmf(range(5), 4, 0.7), binom.pmf(range(5), 4, 0.2)[::-1])
    rates = alike(4, 0.7, 0.2)
    assert theory.majority(rates, main=False).exact_accuracy(rates) == pytest.approx(gap[5:].sum())
    assert np.allclose(rates.truth_rate, 0.7) and np.allclose(rates.false_rate, 0.2)


def test_the_closed_form_is_the_papers_and_no_vote_beats_it_on_one_distribution():
    assert np.allclose(theory.closed_form(alike(2, 0.7, 0.2)).weights[1:], np.log(0.7 * 0.8 / (0.2 * 0.3)))
    for rates in ALL[:100]:
        rates = Rates(rates.yes[[0, 0]], rates.permissive, rates.prior)
        patterns = np.array(list(product((0, 1), repeat=rates.yes.shape[2])))
        joint = np.where(patterns, rates.yes[0, :, None], 1 - rates.yes[0, :, None]).prod(2)
        bayes = (joint * [[1 - rates.prior], [rates.prior]]).max(0).sum()
        assert theory.closed_form(rates).exact_accuracy(rates) == pytest.approx(bayes)


def test_lemma_1_is_below_the_enumerated_margins_and_meets_them_without_an_attack():
    for rates in ALL:
        vote, patterns = theory.closed_form(rates), np.array(list(product((0, 1), repeat=rates.yes.shape[2])))
        likelihood = np.where(patterns, rates.yes[:, :, None], 1 - rates.yes[:, :, None]).prod(3)
        exact = likelihood @ (patterns @ vote.weights + vote.bias) * [-1, 1]
        assert (theory.lemma_1(rates) <= exact + 1e-9).all()
        assert not np.array_equal(*rates.yes) or np.allclose(theory.lemma_1(rates), exact)


@pytest.mark.parametrize(
    ("bound", "vote"),
    [(theory.theorem_1, theory.closed_form), (theory.corollary_1, lambda rates: theory.majority(rates, main=False))],
)
def test_a_bound_is_never_above_the_exact_accuracy_and_is_often_useful(bound, vote):
    bounds = np.array([bound(rates) for rates in ALL])
    assert (bounds <= np.array([vote(rates).exact_accuracy(rates) for rates in ALL]) + 1e-12).all()
    assert (bounds > 0.5).mean() > 0.1


def test_theorem_1_as_printed_is_above_the_exact_accuracy():
    rates = alike(1, 0.6, 0.4, main=0.6)
    rates = Rates(rates.yes, rates.permissive, prior=0.2)
    margins = theory.lemma_1(rates)
    assert (margins - logit(0.2) * np.array([-1, 1]) > 0).all()  # the paper's condition holds
    printed = 1 - (np.exp(-2 * margins**2 / (3 * (2 * logit(0.6)) ** 2)) * rates.chances).sum()
    assert printed > theory.closed_form(rates).exact_accuracy(rates) > theory.theorem_1(rates)


def test_where_theorem_2s_condition_holds_the_majority_beats_the_main_model():
    grid = product(range(1, 7), (0.6, 0.9, 0.999), (0.001, 0.1, 0.4), (0.2, 0.5, 0.6, 0.7, 0.9))
    met = [rates for rates in [*ALL, *(alike(*point) for point in grid)] if np.greater(*theory.theorem_2(rates))]
    assert len(met) > 20
    assert all(theory.majority(r).exact_accuracy(r) > theory.main_alone(r).exact_accuracy(r) for r in met)


def test_corollary_1_as_printed_is_false():
    error = np.convolve(binom.pmf(range(101), 100, 0.6), binom.pmf(range(101), 100, 0.4)[::-1])[:101].sum()
    assert 1 - theory.corollary_1(alike(100, 0.6, 0.4)) == pytest.approx(np.exp(-100 * 0.2**2))
    assert np.exp(-200 * 0.2**2) < error < np.exp(-100 * 0.2**2)


def test_measured_rates_and_correlations():
    random = np.random.default_rng(0)
    targets = random.random(20_000) < 0.3
    signals = (targets[:, None] ^ (random.random((20_000, 3)) < [0.2, 0.1, 0.1]))[:, [0, 1, 2, 2]].astype(float)
    rates = Rates.measured(np.stack([signals, signals]), targets, np.array([True, False, False]), 0.5)
    assert np.allclose(rates.truth_rate, 0.9, atol=0.01) and np.allclose(rates.false_rate, 0.1, atol=0.01)
    assert np.allclose(theory.error_correlations(signals, targets)[3], [0, 0, 1, 1], atol=0.03)


@pytest.mark.parametrize("hard", [True, False])
def test_flips_are_the_fewest_that_any_choice_of_sensors_needs(hard):
    def items(*groups):
        return [{"view": "whole", "sees": group, "classes": list(group)} for group in groups]

    graph = FactorGraph(Rules({"permissive": items("a", "b", "bc"), "preventative": items("ab", "c")}, "abc"))
    graph.requires_grad_(False).rule_weights.uniform_(0, 2)
    graph.main_weight.fill_(4)
    votes, signals = torch.randn(60, 3).mul(3).softmax(1), torch.rand(60, 5)
    signals = signals.round() if hard else signals
    votes[0, 0] = 100

    def fewest(vote, signal):
        answer = graph(vote[None], signal[None]).argmax()
        for chosen in (list(c) for count in range(1, 6) for c in combinations(range(5), count)):
            tries = signal.repeat(2 ** len(chosen), 1)
            tries[:, chosen] = torch.tensor(list(product((0.0, 1.0), repeat=len(chosen))))
            if (graph(vote[None], tries).argmax(1) != answer).any():
                return len(chosen)
        return -1

    flips = graph.flips(graph(votes, signals), signals).tolist()
    assert flips == list(map(fewest, votes, signals)) and {-1, 1, 2} <= set(flips)


def test_the_report_sets_each_bound_beside_a_measured_accuracy(run):
    panels = json.loads((run / "results.json").read_text())["panels"]
    bounds = panels["Theory: bounds, one class against the rest"]
    assert len(bounds) == 12 and all(0 <= row["Theorem 1"] <= row["closed form, if independent"] for row in bounds)
    assert all(row["closed form, measured"] > 0.5 for row in bounds)
    assert "correlation of sensors" in (run / "report.html").read_text()

"""The theory's figures for a trained pipeline, one class against the rest, as tables for its report."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import torch

from kemlp.model.pipeline import Pipeline
from kemlp.model.rules import Rules
from kemlp.theory import bounds as theory
from robustlab.attacks.core.spec import parse
from robustlab.data.split import Split
from robustlab.evaluation.passes import attacked, outputs
from robustlab.runtime.errors import require

MOST_ENUMERATED = 16
"""Signals of one class, beyond which the accuracy under independence is left out."""
Row = dict[str, Any]


@dataclass
class TheorySettings:
    """The paper's bounds, on validation images.

    Args:
        attack: Makes the attacked distribution: on the whole pipeline, or with GrabCut on its main model.
        limit: Images; 0 leaves the theory out.
    """

    attack: str = "pgd:eps=8/255,steps=10"
    limit: int = 1000

    def __post_init__(self) -> None:
        require(parse(self.attack).ball and self.limit >= 0, "theory needs an attack with an eps, and a limit from 0")


def _class_rows(rules: Rules, label: int, signals: theory.Array, targets: Any) -> Iterator[tuple[str, Row]]:
    """`signals` is distribution x image x (the vote for this class, then every sensor)."""
    own, name = [index for index, each in rules.pairs if each == label], rules.class_names[label]
    signals = signals[:, :, [0, *(index + 1 for index in own)]]
    rates = theory.Rates.measured(signals, targets, rules.permissive().numpy()[own], pi=0.5)
    best, (gamma, threshold), margins = theory.closed_form(rates), theory.theorem_2(rates), theory.lemma_1(rates)

    def measured(vote: theory.Vote) -> float:
        return float(vote.right(signals, targets).mean())

    row = {"class": name, "least margin (Lemma 1)": float(margins.min()), "Theorem 1": theory.theorem_1(rates)}
    row |= {"closed form, if independent": best.exact_accuracy(rates) if len(own) < MOST_ENUMERATED else None}
    row |= {"closed form, measured": measured(best), "Corollary 1": theory.corollary_1(rates)}
    row |= {"sensors' majority, measured": measured(theory.majority(rates, main=False))}
    row |= {"gamma (Theorem 2)": gamma, "needs": threshold, "majority, measured": measured(theory.majority(rates))}
    yield "bounds, one class against the rest", row | {"main model, measured": measured(theory.main_alone(rates))}
    for place, index in enumerate(own):
        row = {"rule": rules.sentence(index, label), "closed-form weight": float(best.weights[place + 1])}
        for side, images in enumerate(("clean", "attacked")):
            row[f"truth rate, {images}"] = float(rates.truth_rate[side, place])
            row[f"false rate, {images}"] = float(rates.false_rate[side, place])
        yield "rates and weights", row
    row, views = {"class": name}, ["main model", *(rules.sensors[index].view for index in own)]
    for side, images in enumerate(("clean", "attacked")):
        matrix = theory.error_correlations(signals[side], targets)
        for title, shared in ("one view", True), ("different views", False):
            pairs = [matrix[a, b] for a, b in combinations(range(1, len(views)), 2) if (views[a] == views[b]) == shared]
            known = [value for value in pairs if np.isfinite(value)]
            row[f"{title}, {images}"] = float(np.mean(known)) if known else None
    yield "mean correlation of sensors' errors (the bounds assume 0)", row


def theory_panels(
    pipeline: Pipeline, val: Split, settings: TheorySettings, device: torch.device
) -> dict[str, list[Row]]:
    """The report's tables of rates, bounds and measured accuracies, by title."""
    val = val[val.sample(settings.limit)]
    both = val, attacked(pipeline.main if pipeline.costly else pipeline, val, settings.attack, device)
    votes = np.stack([outputs(pipeline.main, part, device).argmax(1).numpy() for part in both])
    answers = np.stack([(outputs(pipeline.sensors, part, device) > 0).numpy() for part in both])
    setting = {"validation images": len(val), "attack": settings.attack}
    setting |= {"made on": "the main model" if pipeline.costly else "the pipeline", "worst case": "no"}
    panels: dict[str, list[Row]] = {"Theory: measured on": [setting]}
    for label in val.labels.unique().tolist():
        if not (targets := (val.labels == label).numpy()).all():
            signals = np.concatenate([(votes == label)[..., None], answers], 2).astype(float)
            for title, row in _class_rows(pipeline.rules, label, signals, targets):
                panels.setdefault(f"Theory: {title}", []).append(row)
    return panels

"""A pipeline's answers and weights, in words."""

import math
from typing import Any

from torch import Tensor

from kemlp.model.graph import FactorGraph
from kemlp.model.rules import Rules
from robustlab.runtime.errors import require


def explain(rules: Rules, main: Tensor, scores: Tensor, signals: Tensor, weights: Tensor) -> list[dict[str, Any]]:
    """Sorts the rules that bear on the main model's vote or on the answer, leaving out those with no weight.

    `agreed` rules back the vote. `overruled` rules changed it: they rule it out, or back the answer. `objected` rules
    are against an answer that stood all the same.
    """
    require(scores.isfinite().all(), "the model returns NaN or infinite logits on these images")
    answers, votes = scores.softmax(1).max(1), main.softmax(1).max(1)
    pairs = [pair for pair, weight in zip(rules.pairs, weights.tolist(), strict=True) if weight > 0]
    explanations = []
    for chance, answer, confidence, vote, seen in zip(
        *(t.tolist() for t in (*answers, *votes, signals > 0.5)), strict=True
    ):
        stances: dict[str, list[str]] = {"agreed": [], "overruled": [], "objected": []}
        for index, label in pairs:
            permissive = rules.sensors[index].permissive
            if seen[index] and label == vote:
                stance = "agreed"
            elif seen[index] and permissive:
                stance = "overruled" if label == answer else "objected"
            elif not seen[index] and not permissive and label in (vote, answer):
                stance = "objected" if label == answer else "overruled"
            else:
                continue
            stances[stance].append(rules.sentence(index, label, seen[index]))
        main_vote = {"main": rules.class_names[vote], "main_probability": confidence}
        explanations.append({"class": rules.class_names[answer], "probability": chance, **main_vote, **stances})
    return explanations


def panels(rules: Rules, graph: FactorGraph, rates: Tensor) -> dict[str, list[dict[str, Any]]]:
    weights, names = (
        graph.rule_weights.tolist(),
        ("truth_rate", "false_rate", "attacked_truth_rate", "attacked_false_rate"),
    )
    summary = {"main model's weight": graph.main_weight.item(), "mean rule weight": sum(weights) / len(weights)}
    return {
        "Factor graph": [summary | {"rules": len(weights), "sensors": len(rules.sensors)}],
        "Rule weights": [
            {"rule": rules.sentence(*pair), "kind": rules.sensors[pair[0]].kind, "weight": weight}
            for pair, weight in zip(rules.pairs, weights, strict=True)
        ],
        "Sensors on validation images": [
            {"sensor": f"{sensor.view} {sensor.sees}", "kind": sensor.kind}
            | {name: None if math.isnan(rate) else rate for name, rate in zip(names, measured, strict=True)}
            for sensor, measured in zip(rules.sensors, rates.tolist(), strict=True)
        ],
    }

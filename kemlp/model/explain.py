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
    columns = (values.tolist() for values in (*answers, *votes, signals, scores))
    for chance, answer, confidence, vote, levels, score in zip(*columns, strict=True):
        seen = [level > 0.5 for level in levels]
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
        if answer != vote:
            stances["overruled"] = _deciding(rules, weights.tolist(), levels, vote, answer, score[answer] - score[vote])
        main_vote = {"main": rules.class_names[vote], "main_probability": confidence}
        explanations.append({"class": rules.class_names[answer], "probability": chance, **main_vote, **stances})
    return explanations


def _deciding(
    rules: Rules, weights: list[float], levels: list[float], vote: int, answer: int, lead: float
) -> list[str]:
    """The rules that favour `answer` over `vote`, strongest first: every clear one, and as many hesitant ones as the
    answer needed for its `lead`. Where no sensor is sure, as on a picture of none of the classes, those decide."""
    shared = {index for index, sensor in enumerate(rules.sensors) if {vote, answer} <= set(sensor.classes)}
    pushes = []
    for (index, label), weight in zip(rules.pairs, weights, strict=True):
        permissive = rules.sensors[index].permissive
        if label == (answer if permissive else vote):
            belief = levels[index] if permissive else 1 - levels[index]
            pushes.append((weight * belief, index not in shared, belief, rules.sentence(index, label, permissive)))
    needed, sentences = sum(push for push, *_ in pushes) - lead, []
    for push, telling, belief, sentence in sorted(pushes, reverse=True):
        if push > 0 and telling and (belief > 0.5 or needed >= 0):
            sentences.append(sentence if belief > 0.5 else f"{sentence} (the sensor is only {belief:.1%} sure)")
        needed -= push
    return sentences or ["no rule: the graph's weights and bias alone favour this class"]


def panels(rules: Rules, graph: FactorGraph, rates: Tensor) -> dict[str, list[dict[str, Any]]]:
    """Tables of the graph's weights and the sensors' rates, by title."""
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

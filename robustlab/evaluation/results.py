"""A battery's rows, as they are returned and saved."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from torch import Tensor

from robustlab.evaluation.battery import Entry
from robustlab.evaluation.checks import check
from robustlab.evaluation.metrics import Verdicts
from robustlab.evaluation.outcome import Outcome, spread

FORMAT = 1
Row = dict[str, Any]


@dataclass
class Results:
    """Attributes:
    rows: One for each model, attack and threat.
    worst_case: Accuracy on the images that survive every attack: for each budget, and over all attacks.
    notes: What was noticed about the model, and what was skipped.
    verdicts: Per image, by (model, attack, threat).
    examples: A few (clean, attacked, *views) images, by (attack, threat).
    plots: Pictures that the model's study drew.
    about: Settings, versions, hashes and the model's own panels.
    """

    rows: list[Row] = field(default_factory=list)
    worst_case: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdicts: dict[tuple[str, str, str], Verdicts] = field(default_factory=dict, repr=False)
    examples: dict[tuple[str, str], tuple[Tensor, ...]] = field(default_factory=dict, repr=False)
    plots: list[Path] = field(default_factory=list, repr=False)
    about: dict[str, Any] = field(default_factory=dict, repr=False)

    def plain(self) -> dict[str, Any]:
        return {"format": FORMAT, "rows": self.rows, "worst_case": self.worst_case, "notes": self.notes, **self.about}


def budget_name(norm: str, eps: float) -> str:
    whole = norm == "linf" and abs(eps * 510 - round(eps * 510)) < 1e-6 and eps < 0.25 and round(eps, 2) != eps
    return f"{norm} {eps * 255:g}/255" if whole else f"{norm} {eps:g}"


def assemble(done: list[tuple[Entry, Outcome]], class_names: list[str], pi: float) -> Results:
    results = Results(notes=list(check(done)))
    groups: dict[tuple[str, str | None, str], list[tuple[Entry, Verdicts]]] = defaultdict(list)
    for entry, outcome in done:
        results.examples[entry.id, entry.threat] = outcome.clean, spread(outcome.attacked), *outcome.views
        norm, eps = entry.spec.ball or (None, entry.spec.options.get("eps"))
        for model, verdicts in outcome.verdicts.items():
            if entry.threat == "adaptive":
                verdicts = reduce(Verdicts.also, _same_threat_set(entry, model, done), verdicts)
            results.verdicts[model, entry.id, entry.threat] = verdicts
            results.rows.append(
                {"model": model, "attack": entry.id, "threat": entry.threat, **verdicts.figures(pi)}
                | {"spec": entry.spec.text, "norm": norm, "eps": eps, "images": entry.images or "test"}
                | {"paper": entry.paper.get(model), **outcome.details[model]}
                | {"per_class": verdicts.per_class(class_names)}
            )
            results.notes += [f"{model}: {note}" for note in outcome.details[model]["notes"]]
            if entry.spec.kind.function != "clean:clean":
                for budget in ["all", *([budget_name(*entry.spec.ball)] if entry.spec.ball else [])]:
                    groups[model, entry.images, budget].append((entry, verdicts))
    for (model, images, budget), members in groups.items():
        common = reduce(lambda a, b: a.also(b).within(b.index), (verdicts for _, verdicts in members))
        results.worst_case.append(
            {"model": model, "budget": budget, "images": images or "test", **common.figures(pi)}
            | {"adaptive": any(entry.threat == "adaptive" for entry, _ in members)}
            | {"attacks": [f"{entry.id} ({entry.threat})" for entry, _ in members]}
        )
    results.notes = list(dict.fromkeys(results.notes))
    return results


def _same_threat_set(entry: Entry, model: str, done: list[tuple[Entry, Outcome]]) -> list[Verdicts]:
    """The other threats' verdicts on images that an adaptive attacker could have made just as well."""
    return [
        outcome.verdicts[model]
        for other, outcome in done
        if other.threat != "adaptive" and (other.images, other.spec.threat_set) == (entry.images, entry.spec.threat_set)
    ]

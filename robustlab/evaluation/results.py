"""A battery's rows, as they are returned and saved."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from robustlab.evaluation.battery import Entry
from robustlab.evaluation.certifying import against_attacks
from robustlab.evaluation.checks import NEAR_CHANCE, Done, doubts, is_direct, near_chance
from robustlab.evaluation.distances import distance_figures
from robustlab.evaluation.metrics import Verdicts
from robustlab.evaluation.outcome import spread
from robustlab.runtime.digests import digest

FORMAT = 1
Row = dict[str, Any]


@dataclass
class Results:
    """What an evaluation found. `results.json` holds the same, apart from the tensors.

    Attributes:
        rows: One for each model, attack and threat. Check `reliable` before you publish a row's `robust`.
        worst_case: Accuracy on the images that survive every attack: for each budget, and over all attacks. It is
            claimed as a worst case only where `adaptive` is true, which takes `strong` or `autoattack`.
        notes: What was noticed about the model, and what was skipped.
        verdicts: Per image, by (model, attack, threat).
        examples: A few (clean, attacked, *views) images, by (attack, threat).
        answers: For those, each image's label and the model's answers before and after the attack, as names.
        distances: For `distance` rows, each image's least perturbation, by (model, attack, threat).
        attacked: With `save_images`, every attacked image in the verdicts' order, by (attack, threat).
        plots: Pictures that the model's study drew.
        folder: Where the results were written, if they were.
        about: Settings, versions, hashes and the model's own panels.
    """

    rows: list[Row] = field(default_factory=list)
    worst_case: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdicts: dict[tuple[str, str, str], Verdicts] = field(default_factory=dict, repr=False)
    examples: dict[tuple[str, str], tuple[Tensor, ...]] = field(default_factory=dict, repr=False)
    answers: dict[tuple[str, str], list[list[str]]] = field(default_factory=dict, repr=False)
    distances: dict[tuple[str, str, str], Tensor] = field(default_factory=dict, repr=False)
    attacked: dict[tuple[str, str], Tensor] = field(default_factory=dict, repr=False)
    plots: list[Path] = field(default_factory=list, repr=False)
    folder: Path | None = None
    about: dict[str, Any] = field(default_factory=dict, repr=False)

    def plain(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return {"format": FORMAT, "rows": self.rows, "worst_case": self.worst_case, "notes": self.notes, **self.about}


def budget_name(norm: str, eps: float) -> str:
    """Such as `linf 8/255` or `l2 0.5`."""
    whole = norm == "linf" and abs(eps * 510 - round(eps * 510)) < 1e-6 and eps < 0.25 and round(eps, 2) != eps
    return f"{norm} {eps * 255:g}/255" if whole else f"{norm} {eps:g}"


def assemble(done: Done, class_names: list[str], pi: float, tracks: Mapping[str | None, Tensor | None]) -> Results:
    """The rows, worst cases and notes of the entries that have run so far. `tracks` are by subset of the images."""
    results, across_rows = Results(), defaultdict(list)
    for entry, model, doubt in doubts(done):
        across_rows[model, entry.id, entry.threat].append(doubt)
    groups: dict[tuple[str, str | None, str], list[tuple[Entry, Verdicts, Row]]] = defaultdict(list)
    for entry, outcome in done:
        results.examples[entry.id, entry.threat] = outcome.clean, spread(outcome.attacked), *outcome.views
        results.answers[entry.id, entry.threat] = [[class_names[c] for c in three] for three in outcome.answers]
        norm, eps = entry.spec.ball or (None, entry.spec.options.get("eps"))
        frames = tracks[entry.images]
        for model, verdicts in outcome.verdicts.items():
            key, details = (model, entry.id, entry.threat), outcome.details[model]
            if entry.spec.kind.certifies and "bounds" not in details:
                details = details | against_attacks(entry, model, verdicts, done)
            if entry.threat == "adaptive" and not details["random"]:
                verdicts = reduce(Verdicts.also, _same_threat_set(entry, model, done), verdicts)
            # A figure of zero cannot be too high.
            can_fall = verdicts.robust.any() or entry.spec.kind.minimal
            doubted = [*details["doubts"], *across_rows[key][:2]] if can_fall else []
            notes = list(
                dict.fromkeys(
                    [*near_chance(verdicts, len(class_names)), *details["doubts"], *doubted, *details["notes"]]
                )
            )
            row = {"model": model, "attack": entry.id, "threat": entry.threat, **verdicts.figures(pi, frames)}
            row |= {"reliable": not doubted, "spec": entry.spec.text, "norm": norm, "eps": eps}
            row |= {"images": entry.images or "test", "paper": entry.paper.get(model)}
            row |= details | {"notes": notes, "doubts": doubted, "per_class": verdicts.per_class(class_names)}
            row |= _survivors_of(verdicts, frames)
            if model in outcome.distances:
                results.distances[key] = outcome.distances[model]
                own = None if frames is None else frames[verdicts.index]
                row |= {"norm": entry.spec.options["norm"], **distance_figures(outcome.distances[model], own)}
            results.verdicts[key] = verdicts
            results.rows.append(row)
            results.notes += [f"{model}: {note}" for note in notes]
            if entry.spec.kind.function != "clean:clean" and not (entry.spec.kind.minimal or entry.spec.kind.certifies):
                for budget in ["all", *([budget_name(*entry.spec.ball)] if entry.spec.ball else [])]:
                    groups[model, entry.images, budget].append((entry, verdicts, row))
    for (model, images, budget), members in groups.items():
        thorough = [row for entry, _, row in members if _is_thorough(entry, model)]
        common = _survivors([verdicts for _, verdicts, _ in members], members[0][2]["random"])
        results.worst_case.append(
            {"model": model, "budget": budget, "images": images or "test", **common.figures(pi, tracks[images])}
            | {"adaptive": bool(thorough), "reliable": bool(thorough) and all(row["reliable"] for row in thorough)}
            | {"attacks": [f"{entry.id} ({entry.threat})" for entry, _, _ in members]}
        )
    results.notes = sorted(dict.fromkeys(results.notes), key=lambda note: NEAR_CHANCE not in note)
    return results


def _is_thorough(entry: Entry, model: str) -> bool:
    return entry.spec.kind.thorough and entry.spec.target is None and is_direct(entry, model)


def _survivors_of(verdicts: Verdicts, tracks: Tensor | None) -> Row:
    """What `compare` pairs rows by: a digest of which images were scored, and a bit for each that survived."""
    fields = {"sample": digest(verdicts.index.tolist())[:16], "survivors": np.packbits(verdicts.robust).tobytes().hex()}
    return fields | ({} if tracks is None else {"tracks": " ".join(map(str, tracks[verdicts.index].tolist()))})


def _survivors(members: list[Verdicts], is_random: bool) -> Verdicts:
    """On the images that all of them hold. For a random model, the lowest row: no image need win several draws."""
    common = reduce(Verdicts.in_common, members)
    if is_random:
        return min((verdicts.within(common.index) for verdicts in members), key=lambda v: int(v.robust.sum()))
    return common


def _same_threat_set(entry: Entry, model: str, done: Done) -> list[Verdicts]:
    """The other threats' verdicts on images that an adaptive attacker could have made just as well."""
    return [
        outcome.verdicts[model]
        for other, outcome in done
        if other.threat != "adaptive" and (other.images, other.spec.threat_set) == (entry.images, entry.spec.threat_set)
    ]

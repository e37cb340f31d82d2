"""The study's measurements, arranged as the paper's tables."""

from dataclasses import dataclass, field
from statistics import mean
from typing import Any

from robustlab.report.comparison import mean_and_interval
from semirobust.analysis.dependence import FIGURES

Score = dict[str, Any]
Information = dict[str, dict[str, float]]
Rows = list[dict[str, Any]]


@dataclass
class Finding:
    """Everything measured for one size of back. `scores` are on test images, by the model's name."""

    depth: int
    scores: dict[str, Score]
    trials: list[dict[str, Any]]
    information: dict[str, Information]
    gammas: Rows = field(default_factory=list)

    @property
    def best(self) -> dict[str, Any]:
        """The trial that did best on validation images."""
        return max(self.trials, key=lambda trial: trial["validation"])

    def rho(self) -> Information:
        """For each layer and estimator, the least over converged trials, with that trial's own shuffle baseline."""
        converged = [self.information[f"trial {n}"] for n, trial in enumerate(self.trials, 1) if trial["converged"]]
        rho: Information = {layer: {} for layer in converged[0]} if converged else {}
        for layer in rho:
            for name in FIGURES[::2]:
                least = min((trial[layer] for trial in converged), key=lambda figures: figures[name])
                rho[layer] |= {key: least[key] for key in (name, f"{name}_shuffled")}
        return rho


def percent(value: float | None) -> float | None:
    """A fraction in percent, to two places."""
    return None if value is None else round(100 * value, 2)


def _summary(finding: Finding) -> dict[str, Any]:
    scores, converged = finding.scores, [trial["epochs"] for trial in finding.trials if trial["converged"]]
    names = {"Acc_adv": "normal", "Acc*": "robust", "Acc_sr": "joined", "Acc~": "tuned"}
    row: dict[str, Any] = {"back": finding.depth, "Acc_norm": percent(scores["normal"]["clean"])}
    row |= {title: percent(scores[name]["attacked"]) for title, name in names.items()}
    row["Diff"] = percent(scores["tuned"]["attacked"] - scores["robust"]["attacked"])
    if scores["tuned"]["white_box"] is not None:
        row |= {f"white-box {title}": percent(scores[names[title]]["white_box"]) for title in ("Acc*", "Acc~")}
    row |= {
        "converged": f"{len(converged)}/{len(finding.trials)}",
        "epochs": float(mean(converged)) if converged else None,
    }
    return row | {"trials on validation": mean_and_interval([trial["validation"] for trial in finding.trials])}


def panels(findings: list[Finding], stored: bool) -> dict[str, Rows]:
    """The tables in the paper's notation, by title."""
    tables: dict[str, Rows] = {
        "Subnetwork study on a stored attack (a transfer attack)" if stored else "Subnetwork study": [
            _summary(finding) for finding in findings
        ],
        "Models": [
            {
                "back": finding.depth,
                "model": name,
                **{key: percent(score[key]) for key in ("clean", "attacked", "white_box")},
            }
            for finding in findings
            for name, score in finding.scores.items()
        ],
        "Trials": [
            {"back": finding.depth, "trial": number, "validation": percent(trial["validation"])}
            | {key: trial[key] for key in ("converged", "epochs")}
            for finding in findings
            for number, trial in enumerate(finding.trials, 1)
        ],
        "Rho by layer": [
            {"back": f.depth, "layer": layer, **figures} for f in findings for layer, figures in f.rho().items()
        ],
        "Mutual information of every model": [
            {"back": finding.depth, "model": name, "layer": layer, **figures}
            for finding in findings
            for name, layers in finding.information.items()
            for layer, figures in layers.items()
        ],
        "Gamma by layer": [
            {"back": finding.depth, **row, "readout_accuracy": percent(row["readout_accuracy"])}
            for finding in findings
            for row in finding.gammas
        ],
    }
    return {title: rows for title, rows in tables.items() if rows}

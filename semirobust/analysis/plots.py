"""The study's three plots."""

from pathlib import Path

from robustlab.report.pictures import saved_figure
from semirobust.analysis.findings import Finding

ESTIMATORS = {"copula": "Gaussian copula", "edge": "EDGE"}


def draw(findings: list[Finding], target: float, folder: Path, title: str) -> None:
    """`target` is the robust model's validation accuracy, from which each trial's Diff is taken."""
    findings = sorted(findings, key=lambda finding: finding.depth)
    depths = [finding.depth for finding in findings]
    with saved_figure(folder / "accuracy-against-the-size-of-the-back.png", 1, title) as (axes,):
        for name, label, style in ("robust", "Acc*", "_--"), ("tuned", "Acc~", "o-"), ("joined", "Acc_sr", "s:"):
            axes.plot(
                depths, [100 * finding.scores[name]["attacked"] for finding in findings], style, label=label, ms=8
            )
        axes.set(xlabel="layers in the back", ylabel="accuracy under attack, %", xticks=depths)
        axes.legend()
    deepest = findings[-1]
    layers = deepest.rho() or deepest.information["trial 1"]
    if not layers:
        return
    with saved_figure(
        folder / "rho-by-layer.png", 2, title + ("" if deepest.rho() else "; trial 1, not converged")
    ) as panes:
        for axes, (name, label) in zip(panes, ESTIMATORS.items(), strict=True):
            for key, style, legend in (name, "o-", "measured"), (f"{name}_shuffled", "x--", "shuffled"):
                axes.plot(list(layers), [figures[key] for figures in layers.values()], style, label=legend)
            axes.set(title=label, xlabel="layer", ylabel="bits")
            axes.tick_params("x", rotation=45 if len(layers) > 5 else 0, labelsize=8)
            axes.legend()
    with saved_figure(folder / "rho-against-diff.png", 2, title + "; the last layer, a point for each trial") as panes:
        for axes, (name, label) in zip(panes, ESTIMATORS.items(), strict=True):
            for finding in findings:
                last = [list(finding.information[f"trial {n + 1}"].values())[-1] for n in range(len(finding.trials))]
                diffs = [100 * (trial["validation"] - target) for trial in finding.trials]
                axes.plot(diffs, [figures[name] for figures in last], "o", label=f"back of {finding.depth}")
            axes.set(title=label, xlabel="Diff on validation images, points", ylabel="bits")
            axes.legend()

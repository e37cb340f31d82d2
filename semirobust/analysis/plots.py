"""The study's plots."""

from pathlib import Path

from robustlab.report.pictures import saved_figure
from semirobust.analysis.findings import Finding, Rows

CURVES = ("robust", "robust model", "_--"), ("tuned", "tuned back", "o-"), ("joined", "normal back", "s:")
ESTIMATORS = {"copula": "Gaussian copula", "edge": "EDGE"}


def _regained(times: Rows, folder: Path, title: str) -> None:
    with saved_figure(folder / "robustness-regained-against-time.png", 1, title) as (axes,):
        key = "share of the robust model's time" if times[0]["share of the robust model's time"] else "seconds"
        for row in times:
            axes.plot(row[key], row["regained"], "o", color="C0")
            axes.annotate(f"back of {row['back']}", (row[key], row["regained"]), (5, -10), textcoords="offset points")
        right = 1.25 * max(row[key] for row in times) or 1
        axes.axhline(100, color="grey", linestyle="--")
        axes.margins(0.15)
        axes.set(xlabel=key + ", %" * (key != "seconds"), ylabel="robust accuracy regained, %", xlim=(0, right))


def draw(findings: list[Finding], times: Rows, target: float, folder: Path, title: str) -> None:
    """`target` is the robust model's validation accuracy, from which each trial's Diff is taken."""
    if times:
        _regained(times, folder, title)
    findings = sorted(findings, key=lambda finding: finding.depth)
    depths = [finding.depth for finding in findings]
    with saved_figure(folder / "accuracy-against-the-size-of-the-back.png", 1, title) as (axes,):
        for name, label, style in CURVES:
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

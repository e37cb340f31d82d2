"""The plots that the HTML page and W&B share."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from PIL import Image

from robustlab.data.split import title_of
from robustlab.evaluation.results import Results, Row
from robustlab.runtime.files import atomic


def _accuracy_against_eps(results: Results) -> Figure | None:
    """The least accuracy at each L-inf eps, for each model and threat; nothing if there is no curve to draw."""
    curves: dict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for row in results.rows:
        if row["norm"] == "linf" and row["eps"] and row["images"] == "test" and "target" not in row:
            curve, eps = curves[row["model"], row["threat"]], round(255 * row["eps"], 2)
            curve[eps] = min(curve.get(eps, 100), 100 * row["robust"])
    if not any(len(curve) > 1 for curve in curves.values()):
        return None
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    models = list(dict.fromkeys(model for model, _ in curves))
    styles = {"adaptive": "o-", "main": "s--", "transfer-main": "^:", "transfer-pipeline": "v-."}
    for (model, threat), curve in sorted(curves.items()):
        points = zip(*sorted(curve.items()), strict=True)
        axes.plot(*points, styles[threat], color=f"C{models.index(model)}", label=f"{model}, {threat}")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set(xlabel="L-inf eps, in 255ths", ylabel="accuracy, %", ylim=(-3, 103))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", title="model, threat", frameon=False, fontsize=9)
    return figure


def _curves(rows: list[Row], key: str, norm: str, ylabel: str) -> Figure:
    figure, scale = Figure(figsize=(7, 3.6), layout="constrained"), 255 if norm == "linf" else 1
    axes = figure.subplots()
    for row in (row for row in rows if key in row and row["norm"] == norm):
        eps, accuracy, low, high = np.array(row[key]).T * [[scale], [100], [100], [100]]
        label = f"{row['model']}, {row['attack']}".replace("$", r"\$")
        (line,) = axes.step(eps, accuracy, where="post", label=label)
        axes.fill_between(eps, low, high, step="post", color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(
        xlabel=f"{norm} eps{', in 255ths' * (scale > 1)}", ylabel=f"{ylabel}, %, with its 95% band", ylim=(-3, 103)
    )
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, fontsize=9)
    return figure


def figures(results: Results) -> dict[str, Figure]:
    """The plots that the rows allow, by title."""
    found = {"Accuracy against eps": figure} if (figure := _accuracy_against_eps(results)) else {}
    norms = dict.fromkeys(row["norm"] for row in results.rows if "curve" in row)
    found |= {f"Accuracy against {norm} distance": _curves(results.rows, "curve", norm, "accuracy") for norm in norms}
    if any("certified_curve" in row for row in results.rows):
        found["Certified accuracy against the radius"] = _curves(results.rows, "certified_curve", "l2", "proved floor")
    for figure in found.values():
        figure.suptitle(title_of(results.about.get("data", {})), fontsize=10)
    return found


def plots(results: Results, drawn: dict[str, Figure] | None = None) -> dict[str, Image.Image]:
    """As pictures, by title: those `figures`, and the plots that the model's study drew."""
    pictures = {}
    for title, figure in (figures(results) if drawn is None else drawn).items():
        figure.savefig(file := io.BytesIO(), format="png", dpi=150)
        pictures[title] = Image.open(file)
    return pictures | {path.stem.replace("-", " ").capitalize(): Image.open(path) for path in results.plots}


def save_figure(figure: Figure, path: Path) -> None:
    """In the format of the path's suffix. A PDF has TrueType fonts, since publishers refuse matplotlib's usual ones."""
    with atomic(path) as file, rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=path.suffix[1:], dpi=150)


def save_png_and_pdf(figure: Figure, path: Path) -> None:
    """Both files, side by side, whatever the suffix of `path`."""
    for suffix in ".png", ".pdf":
        save_figure(figure, path.with_suffix(suffix))


@contextmanager
def saved_figure(path: Path, panes: int, title: str) -> Iterator[Any]:
    """A row of axes to draw on, which is then written as a PNG and, beside that, a PDF."""
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    figure.suptitle(title, fontsize=10)
    yield figure.subplots(1, panes, squeeze=False)[0]
    save_png_and_pdf(figure, path)

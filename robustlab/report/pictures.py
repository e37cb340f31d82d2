"""The plot and the gallery that the HTML page and W&B share."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from robustlab.data.images import as_bytes
from robustlab.evaluation.results import Results
from robustlab.runtime.files import atomic

MOST_GALLERIES = 24


def _accuracy_against_eps(results: Results) -> Image.Image | None:
    """The least accuracy at each L-inf eps, for each model and threat; nothing if there is no curve to draw."""
    curves: dict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for row in results.rows:
        if row["norm"] == "linf" and row["eps"] and row["images"] == "test":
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
    figure.savefig(file := io.BytesIO(), format="png", dpi=150)
    return Image.open(file)


def plots(results: Results) -> dict[str, Image.Image]:
    """By title: ours, and those that the study drew."""
    ours = _accuracy_against_eps(results)
    theirs = {path.stem.replace("-", " ").capitalize(): Image.open(path) for path in results.plots}
    return ({"Accuracy against eps": ours} if ours else {}) | theirs


def _strip(rows: list[Tensor]) -> Image.Image:
    images = torch.cat([row if row.shape[1] == 3 else row.mean(1, keepdim=True).expand(-1, 3, -1, -1) for row in rows])
    return Image.fromarray(as_bytes(make_grid(images, len(rows[0]), pad_value=1)).permute(1, 2, 0).numpy())


def galleries(results: Results) -> dict[str, Image.Image]:
    """By attack: clean images above the same images attacked, above any views of those."""
    changed = [(key, pair) for key, pair in results.examples.items() if not torch.equal(*pair[:2])]
    changed.sort(key=lambda item: (item[0][1] != "adaptive", item[0][1].startswith("transfer")))
    return {f"{attack} ({threat})": _strip(list(pair)) for (attack, threat), pair in changed[:MOST_GALLERIES]}


@contextmanager
def saved_figure(path: Path, panes: int, title: str) -> Iterator[Any]:
    """A row of axes to draw on, which is then written as a PNG."""
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    figure.suptitle(title, fontsize=10)
    yield figure.subplots(1, panes, squeeze=False)[0]
    with atomic(path) as file:
        figure.savefig(file, format="png", dpi=150)

"""The paper's tables and plots, laid out from results."""

from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from kemlp.model.pipeline import SWEPT
from robustlab.data.split import title_of
from robustlab.evaluation.battery import Entry
from robustlab.report.layout import percent
from robustlab.report.pictures import saved_figure
from robustlab.report.tables import Table, csv_text, print_table
from robustlab.runtime.files import write_text

ByModel = dict[str, dict[str, Any]]
"""The content of results.json, for each main model."""


def _rows(results: dict[str, Any], model: str) -> list[dict[str, Any]]:
    return [row for row in results["rows"] if row["model"] == model]


def _table(number: int, results: ByModel, entries: list[Entry], data: str) -> Table:
    columns = _rows(next(iter(results.values())), "main")
    lines = [
        [name, part, percent(rows[0]["clean"]), *(percent(row["robust"]) for row in rows)]
        for name in results
        for part in ("main", "pipeline")
        if (rows := _rows(results[name], part))
    ]
    published = {(entry.id, entry.threat): entry.paper for entry in entries}
    for name, part in ("plain", "main"), ("plain", "pipeline"), ("any", "best"):
        figures = [percent(published[row["attack"], row["threat"]].get(part)) for row in columns]
        lines.append([f"{name} (Gürel et al.)", part, "", *figures])
    title = f"Table {number}: accuracy in % on {columns[0]['n']:,} images of {data}, threat {columns[0]['threat']}"
    return Table(title, ["main model", "scored", "clean", *(row["attack"] for row in columns)], lines)


def _sweep(rows: dict[str, list[dict[str, Any]]]) -> list[list[Any]]:
    """For each main model and beta, the means over the attacks."""
    groups = defaultdict(list)
    for name, own in rows.items():
        for row in (row for row in own if row["model"].startswith(SWEPT)):
            groups[name, float(row["model"].removeprefix(SWEPT))].append(row)
    return [[*key, *(100 * mean(r[k] for r in own) for k in ("clean", "robust"))] for key, own in groups.items()]


def write(results: dict[int, ByModel], entries: list[Entry], out: Path) -> None:
    """Print each table, and write it and the two plots to `out`."""
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for number, by_model in results.items():
        data = title_of(next(iter(by_model.values()))["data"])
        print_table(table := _table(number, by_model, entries, data))
        write_text(out / f"table-{number}.csv", csv_text([[table.title], table.header, *table.rows]))
        for name in by_model:
            rows[name] += by_model[name]["rows"]
    sweep = _sweep(rows)
    write_text(
        out / "beta.csv", csv_text([["main model", "beta", "clean", "robust", "data"], *([*s, data] for s in sweep)])
    )
    with saved_figure(out / "beta.png", 2, f"The sweep over beta on {data}; no attack is adaptive") as panes:
        for axes, column, label in zip(panes, (2, 3), ("clean accuracy, %", "mean over the attacks, %"), strict=True):
            for name in rows:
                axes.plot(*zip(*((s[1], s[column]) for s in sweep if s[0] == name), strict=True), ".-", label=name)
            axes.set(xlabel="beta", ylabel=label)
        panes[0].legend(fontsize=7)
    with saved_figure(out / "gains.png", 1, f"The pipeline's gain over its main model on {data}") as (axes,):
        for name, own in rows.items():
            main, whole = ([row for row in own if row["model"] == part] for part in ("main", "pipeline"))
            gains = [100 * (after["robust"] - before["robust"]) for before, after in zip(main, whole, strict=True)]
            axes.plot([f"{row['attack']} ({row['threat']})" for row in main], gains, ".", label=name)
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.tick_params("x", labelrotation=90, labelsize=6)
        axes.set(ylabel="points")
        axes.legend(fontsize=7, ncols=4)

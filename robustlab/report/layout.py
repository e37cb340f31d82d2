"""Results laid out as titled tables of text, for the console and the HTML page alike."""

from typing import Any

from robustlab.data.split import title_of
from robustlab.evaluation.results import Results, Row
from robustlab.report.tables import Table


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.2f}"


def _figures(row: Row) -> list[str]:
    low, high = row["robust_interval"]
    return [str(row["n"]), percent(row["clean"]), percent(row["robust"]), f"{100 * low:.1f}-{100 * high:.1f}"]


def describe_data(results: Results) -> str:
    return title_of(results.about.get("data", {}))


def accuracy_table(results: Results) -> Table:
    paper = any(row["paper"] is not None for row in results.rows)
    header = ["attack", "threat", "model", "n", "clean", "robust", "95% interval", "weighted", *["paper"] * paper]
    rows = [
        [
            row["attack"],
            row["threat"],
            row["model"],
            *_figures(row),
            percent(row["weighted"]),
            *[percent(row["paper"])] * paper,
        ]
        for row in results.rows
    ]
    return Table(f"Accuracy in % on {describe_data(results)}", header, rows)


def worst_case_table(results: Results) -> Table:
    """Only for models that met an adaptive attack within a budget, and over all attacks."""
    rows = [
        [
            row["budget"] + ("" if row["images"] == "test" else f" ({row['images']})"),
            row["model"],
            *_figures(row),
            str(len(row["attacks"])),
            "no" if not row["adaptive"] else "some" if row["budget"] == "all" else "yes",
        ]
        for row in sorted(results.worst_case, key=lambda row: row["budget"] == "all")
        if row["adaptive"] or (row["budget"] == "all" and len(row["attacks"]) > 1)
    ]
    header = ["budget", "model", "n", "clean", "robust", "95% interval", "attacks", "adaptive"]
    return Table("Worst case per image, in %", header, rows)


def panel_tables(results: Results) -> list[Table]:
    def cell(value: Any) -> str:
        return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)

    return [
        Table(title, list(rows[0]), [[cell(value) for value in row.values()] for row in rows])
        for title, rows in results.about.get("panels", {}).items()
        if rows
    ]

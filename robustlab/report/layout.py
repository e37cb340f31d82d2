"""Results laid out as titled tables of text, for the console and the HTML page alike."""

from typing import Any

from robustlab.data.split import title_of
from robustlab.evaluation.results import Results, Row
from robustlab.report.tables import Table


def percent(value: float | None) -> str:
    """A fraction in percent, to two places."""
    return "" if value is None else f"{100 * value:.2f}"


def _figures(row: Row) -> list[str]:
    low, high = row["robust_interval"]
    return [str(row["n"]), percent(row["clean"]), percent(row["robust"]), f"{100 * low:.1f}-{100 * high:.1f}"]


def describe_data(results: Results) -> str:
    """The name of the data set that was scored."""
    return title_of(results.about.get("data", {}))


def accuracy_table(results: Results) -> Table:
    """Every row but those of `distance`. The `reliable` column appears if any figure is in doubt."""
    paper = any(row["paper"] is not None for row in results.rows)
    targeted = any("success_rate" in row for row in results.rows)
    doubted = not all(row["reliable"] for row in results.rows)
    header = ["attack", "threat", "model", "n", "clean", "robust", "95% interval", "weighted", *["paper"] * paper]
    header += ["target reached"] * targeted + ["reliable"] * doubted
    rows = [
        [
            row["attack"],
            row["threat"],
            row["model"],
            *_figures(row),
            percent(row["weighted"]),
            *[percent(row["paper"])] * paper,
            *[percent(row.get("success_rate"))] * targeted,
            *["yes" if row["reliable"] else "NO"] * doubted,
        ]
        for row in results.rows
        if "curve" not in row
    ]
    return Table(f"Accuracy in % on {describe_data(results)}", header, rows)


def distance_table(results: Results) -> Table:
    """The rows of the `distance` attack."""

    def size(value: float | None, norm: str) -> str:
        return "none found" if value is None else f"{255 * value:.4g}/255" if norm == "linf" else f"{value:.4g}"

    rows = [
        [
            *(row[name] for name in ("attack", "model", "norm")),
            *(str(row["n"]), percent(row["clean"]), size(row["median_distance"], row["norm"])),
            " to ".join(size(bound, row["norm"]) for bound in row["median_interval"]),
            *(percent(row["curve"][-1][1]), "yes" if row["reliable"] else "NO"),
        ]
        for row in results.rows
        if "curve" in row
    ]
    header = ["attack", "model", "norm", "n", "clean", "median distance", "95% interval", "not broken", "reliable"]
    return Table(f"Least perturbations on {describe_data(results)}", header, rows)


def certificate_table(results: Results) -> Table:
    """Each certificate's proved floor, beside the ceiling that attacks on the same classifier leave."""
    rows = [
        [
            *(row["attack"], row["model"], str(row["bounds"]["n"])),
            *(percent(row["bounds"][side]) for side in ("floor", "ceiling")),
            *(f"{100 * row['confidence']:g}", str(row.get("abstained", ""))),
            *(", ".join(row["bounds"]["attacks"]) or "nothing", row["classifier"]),
        ]
        for row in results.rows
        if row["threat"] == "certified"
    ]
    header = ["certificate", "model", "n", "floor", "ceiling", "confidence", "abstained", "attacked by", "classifier"]
    return Table("Proved floor and attacked ceiling, in %", header, rows)


def worst_case_table(results: Results) -> Table:
    """The worst cases, for the models and budgets that met `strong` or `autoattack`. Without any, it has no rows."""
    claimed = sorted((row for row in results.worst_case if row["adaptive"]), key=lambda row: row["budget"] == "all")
    rows = [
        [
            row["budget"] + ("" if row["images"] == "test" else f" ({row['images']})"),
            row["model"],
            *_figures(row),
            str(len(row["attacks"])),
            "yes" if row["reliable"] else "NO",
        ]
        for row in claimed
    ]
    header = ["budget", "model", "n", "clean", "robust", "95% interval", "attacks", "reliable"]
    return Table("Worst case per image, in %", header, rows)


def panel_tables(results: Results) -> list[Table]:
    """The model's own tables."""

    def column(values: tuple[Any, ...]) -> list[str]:
        places = 2 if all(value == round(value, 2) for value in values if isinstance(value, float)) else 3
        return [f"{v:.{places}f}" if isinstance(v, float) else "" if v is None else str(v) for v in values]

    def cells(rows: list[dict[str, Any]]) -> list[list[str]]:
        columns = [column(tuple(row.get(key) for row in rows)) for key in rows[0]]
        return [list(row) for row in zip(*columns, strict=True)]

    return [Table(title, list(rows[0]), cells(rows)) for title, rows in results.about.get("panels", {}).items() if rows]

"""The steady names under which figures are logged."""

from robustlab.evaluation.results import Results


def scalars(results: Results) -> dict[str, float]:
    """The figures to log.

    `THREAT/ATTACK/MODEL/FIGURE` for each row, with `reliable` as 1 or 0; `all-attacks/MODEL/robust` for the images that
    survive everything that was run; and `worst-case/BUDGET/MODEL/robust` where `strong` or `autoattack` was among that.
    """
    values = {
        f"{row['threat']}/{_part(row['attack'])}/{row['model']}/{figure}": float(row[figure])
        for row in results.rows
        for figure in ("clean", "robust", "weighted", "reliable", "median_distance", "success_rate")
        if row.get(figure) is not None
    }
    for row in (row for row in results.worst_case if row["images"] == "test"):
        if row["budget"] == "all":
            values[f"all-attacks/{row['model']}/robust"] = row["robust"]
        if row["adaptive"]:
            name = f"worst-case/{_part(row['budget'])}/{row['model']}"
            values |= {f"{name}/{figure}": float(row[figure]) for figure in ("robust", "reliable")}
    return values


def _part(name: str) -> str:
    """A slash would start a new section of a dashboard."""
    return name.replace("/", "_").replace(" ", "-")

"""The steady names under which figures are logged."""

from robustlab.evaluation.results import Results


def scalars(results: Results) -> dict[str, float]:
    """`THREAT/ATTACK/MODEL/FIGURE` for each row, and `worst-case/BUDGET/MODEL/robust`."""
    values = {
        f"{row['threat']}/{_part(row['attack'])}/{row['model']}/{figure}": row[figure]
        for row in results.rows
        for figure in ("clean", "robust", "weighted")
    }
    for row in results.worst_case:
        if row["adaptive"] and row["images"] == "test":
            values[f"worst-case/{_part(row['budget'])}/{row['model']}/robust"] = row["robust"]
    return values


def _part(name: str) -> str:
    """A slash would start a new section of a dashboard."""
    return name.replace("/", "_").replace(" ", "-")

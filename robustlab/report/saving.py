"""`results.json` and `results.csv`."""

import json
from pathlib import Path
from typing import Any

from robustlab.evaluation.results import Results
from robustlab.report.tables import csv_text
from robustlab.runtime.files import write_text

COLUMNS = ("model", "attack", "threat", "n", "clean", "robust", "weighted", "paper", "spec", "images")


FURTHER = "median_distance", "success_rate"


def flat_rows(results: Results) -> list[list[Any]]:
    """A header, and then each row without its nested fields."""
    data = results.about.get("data", {})
    source = [data.get("name"), data.get("synthetic", False)]
    rows = [
        [*(row[name] for name in COLUMNS), *row["robust_interval"], *source, row["reliable"], " ".join(row["notes"])]
        + [row.get(name) for name in FURTHER]
        for row in results.rows
    ]
    return [[*COLUMNS, "robust_low", "robust_high", "data", "synthetic", "reliable", "notes", *FURTHER], *rows]


def save_results(results: Results, folder: Path) -> None:
    """Write `results.csv` and `results.json` into `folder`."""
    write_text(folder / "results.csv", csv_text(flat_rows(results)))
    write_text(folder / "results.json", json.dumps(results.plain(), indent=1, allow_nan=False) + "\n")

"""Runs side by side, with a mean and an interval over those that differ only in their seed."""

import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from scipy.special import stdtrit

from robustlab.report.tables import Table
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.text import read_yaml

KEY = ("attack", "threat", "model", "n", "spec", "images")


def _read(source: Path) -> dict[str, Any]:
    path = source / "results.json" if source.is_dir() else source
    require(path.is_file(), f"{path}: no such results")
    try:
        results = json.loads(path.read_bytes())
        require(results["format"] <= 1, f"{path} has format {results['format']}; upgrade robustlab to open it")
        figures = {tuple(row[field] for field in KEY): row["robust"] for row in results["rows"]}
        data, weights = results["data"], results["checkpoint"]["sha256"]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise UserError(f"{path} is not a robustlab results file") from None
    folder = path.resolve().parent
    run = folder.parents[1] if folder.parent.name == "evaluations" else folder
    experiment: object = folder
    if (run / "config.yaml").exists():
        config = {key: value for key, value in read_yaml(run / "config.yaml").items() if key not in ("seed", "wandb")}
        rules = (run / "rules.yaml").read_text() if (run / "rules.yaml").exists() else None
        experiment = json.dumps([config, rules, data["sha256"], results["settings"], list(figures)], sort_keys=True)
    name = run.name if run == folder else f"{run.name}/{folder.name}"
    return {"name": name, "experiment": experiment, "figures": figures, "data": data, "weights": weights}


def mean_and_interval(values: list[float]) -> str:
    """In percent, with the half width of Student's 95% interval if there are several."""
    if len(values) < 2:
        return "".join(f"{100 * value:.2f}" for value in values)
    half = stdtrit(len(values) - 1, 0.975) * statistics.stdev(values) / len(values) ** 0.5
    return f"{100 * statistics.mean(values):.2f} ± {100 * half:.2f}"


def compare(sources: list[Path]) -> Table:
    groups: dict[object, dict[str, dict[str, Any]]] = defaultdict(dict)
    for run in map(_read, sources):
        groups[run["experiment"]].setdefault(run["weights"], run)  # the same weights twice are not two seeds
    columns = [list(group.values()) for group in groups.values()]
    several_sets = len({runs[0]["data"]["sha256"] for runs in columns}) > 1
    header = list(KEY[:4])
    for first, *others in columns:
        remarks = [f"{len(others) + 1} seeds"] * bool(others) + ["synthetic"] * first["data"]["synthetic"]
        remarks += [f"{first['data']['name']} {first['data']['sha256'][:6]}"] * several_sets
        header.append(first["name"] + (f" ({', '.join(remarks)})" if remarks else ""))
    rows = [
        [
            *map(str, key[:4]),
            *(mean_and_interval([r["figures"][key] for r in runs if key in r["figures"]]) for runs in columns),
        ]
        for key in dict.fromkeys(key for runs in columns for key in runs[0]["figures"])
    ]
    return Table("Accuracy under attack in %, with the 95% interval over seeds", header, rows)

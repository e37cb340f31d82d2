"""Runs side by side, with a mean and an interval over those that differ only in their seed."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from robustlab.report.paired import paired
from robustlab.report.tables import Table
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.yaml_files import read_yaml

KEY = ("attack", "threat", "model", "n", "spec", "images")


def _read(source: Path) -> dict[str, Any]:
    path = source / "results.json" if source.is_dir() else source
    require(path.is_file(), f"{path}: no such results")
    try:
        results = json.loads(path.read_bytes())
        require(results["format"] <= 1, f"{path} has format {results['format']}; upgrade robustlab to open it")
        rows = {tuple(row[field] for field in KEY): row for row in results["rows"]}
        require(
            all(isinstance(row["robust"], int | float) for row in rows.values()), f"{path} has a row with no figure"
        )
        data, weights = results["data"], results["checkpoint"]["sha256"]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise UserError(f"{path} is not a robustlab results file") from None
    folder = path.resolve().parent
    run = folder.parents[1] if folder.parent.name == "evaluations" else folder
    experiment: object = folder
    if (run / "config.yaml").exists():
        config = {key: value for key, value in read_yaml(run / "config.yaml").items() if key not in ("seed", "wandb")}
        copies = [(run / name).read_text() for key in config if (name := f"{key}.yaml") == config[key]]
        experiment = json.dumps([config, copies, data["sha256"], results["settings"], list(rows)], sort_keys=True)
    name = run.name if run == folder else f"{run.name}/{folder.name}"
    return {"name": name, "experiment": experiment, "data": data, "weights": weights, "rows": rows}


def _cell(runs: list[dict[str, Any]], key: tuple[Any, ...]) -> str:
    rows = [run["rows"][key] for run in runs if key in run["rows"]]
    figure = mean_and_interval([row["robust"] for row in rows])
    if rows and "curve" in rows[0]:
        medians = [math.inf if row["median_distance"] is None else row["median_distance"] for row in rows]
        figure = f"median distance {statistics.mean(medians):.4g}"
    return figure + " (not reliable)" * (not all(row.get("reliable", True) for row in rows))  # format 1 may lack it


def _difference(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], key: tuple[Any, ...]) -> list[str]:
    """Nothing unless both sides kept their verdicts on the very same images."""
    sides = [[run["rows"].get(key, {}) for run in runs] for runs in (ours, theirs)]
    images = {(run["data"]["sha256"], run["rows"].get(key, {}).get("sample")) for run in (*ours, *theirs)}
    if len(images) > 1 or "survivors" not in (first := sides[0][0]) or "curve" in first:
        return []
    bits = ([np.frombuffer(bytes.fromhex(row["survivors"]), np.uint8) for row in side] for side in sides)
    shares = [np.unpackbits(np.stack(side), axis=1)[:, : first["n"]].mean(0) for side in bits]
    found = paired(shares[0], shares[1], np.array(first["tracks"].split(), np.int64) if "tracks" in first else None)
    doubt = " (not reliable)" * (not all(row["reliable"] for side in sides for row in side))
    return [f"{100 * found.mean:.2f}{doubt}", f"{100 * found.low:.2f} to {100 * found.high:.2f}", f"{found.p:.2g}"]


def mean_and_interval(values: list[float]) -> str:
    """In percent, with the half width of Student's 95% interval if there are several."""
    if len(values) < 2:
        return "".join(f"{100 * value:.2f}" for value in values)
    half = stdtrit(len(values) - 1, 0.975) * statistics.stdev(values) / len(values) ** 0.5
    return f"{100 * statistics.mean(values):.2f} ± {100 * half:.2f}"


def compare(sources: list[Path], names: Sequence[str] = (), renamed: Mapping[str, str] | None = None) -> list[Table]:
    """The figures side by side and, where runs share images, each one's paired difference from the first.

    Args:
        sources: Run folders, evaluation folders or `results.json` files.
        names: One for each column, in place of the folders' names.
        renamed: New names for attacks, threats and models in the rows.
    """
    groups: dict[object, dict[str, dict[str, Any]]] = defaultdict(dict)
    for run in map(_read, sources):
        groups[run["experiment"]].setdefault(run["weights"], run)  # the same weights twice are not two seeds
    columns, renamed = [list(group.values()) for group in groups.values()], renamed or {}
    require(
        len(names) in (0, len(columns)),
        f"there are {len(columns)} columns, with seeds together, but {len(names)} names",
    )
    keys = list(dict.fromkeys(key for runs in columns for key in runs[0]["rows"]))
    labels = dict.fromkeys(part for key in keys for part in key[:3])
    for old in (old for old in renamed if old not in labels):
        raise unknown("attack, threat or model", old, labels)
    several_sets, titles = len({runs[0]["data"]["sha256"] for runs in columns}) > 1, []
    for number, (first, *others) in enumerate(columns):
        remarks = [f"{len(others) + 1} seeds"] * bool(others) + ["synthetic"] * first["data"]["synthetic"]
        remarks += [f"{first['data']['name']} {first['data']['sha256'][:6]}"] * several_sets
        titles.append((names[number] if names else first["name"]) + (f" ({', '.join(remarks)})" if remarks else ""))

    def start(key: tuple[Any, ...]) -> list[str]:
        return [*(renamed.get(part, part) for part in key[:3]), str(key[3])]

    rows = [[*start(key), *(_cell(runs, key) for runs in columns)] for key in keys]
    tables = [Table("Accuracy under attack in %, with the 95% interval over seeds", [*KEY[:4], *titles], rows)]
    differences = [
        [*start(key), title, titles[0], *cells]
        for title, runs in zip(titles[1:], columns[1:], strict=True)
        for key in keys
        if (cells := _difference(runs, columns[0], key))
    ]
    header = [*KEY[:4], "run", "against", "difference", "95% interval", "p"]
    return tables + [Table("Paired differences, in points", header, differences)] * bool(differences)

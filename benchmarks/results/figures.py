"""What is kept of each job in `docs/figures`, so that the tables can be rewritten without its run."""

import csv
import json
import platform
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

from robustlab.attacks.core.reduced import has_bf16
from robustlab.runtime.digests import all_code
from robustlab.runtime.files import write_text

Figures = dict[str, Any]
FIELDS = "model", "attack", "threat", "n", "clean", "robust", "robust_interval", "reliable", "seconds", "forward_passes"


def figures_of(out: Path, keep: Collection[str]) -> Figures:
    """Of a finished job, which wrote a folder at `out` or a CSV file beside it."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = (named[1] if named else platform.processor()) + " with bf16" * has_bf16(torch.device("cpu"))
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None  # every job takes one if there is one
    about = {"processor": gpu or processor, "code": all_code()[:16]}
    if not out.is_dir():
        header, *table = csv.reader(out.with_name(f"{out.name}.csv").read_text().splitlines())
        return about | {"header": header, "table": table}
    results = json.loads((out / "results.json").read_text())
    rows = [{key: row[key] for key in row if key in (*FIELDS, *keep)} for row in results["rows"]]
    return about | {"rows": rows} | {title: panel for title, panel in results["panels"].items() if title in keep}


def write_figures(path: Path, figures: Figures) -> None:
    """As JSON with a line for each row, so that a change is easy to read."""

    def text(value: Any) -> str:
        value = json.loads(json.dumps(value), parse_float=lambda digits: round(float(digits), 6))
        is_table = isinstance(value, list) and value and not isinstance(value[0], str)
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]" if is_table else json.dumps(value)

    write_text(
        path, "{\n" + ",\n".join(f" {json.dumps(key)}: {text(value)}" for key, value in figures.items()) + "\n}\n"
    )

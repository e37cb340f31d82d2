"""Trains and evaluates what the KEMLP paper's tables need, from finished runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kemlp.tables import figures
from kemlp.training.defences import NAMES
from robustlab.evaluation.battery import Entry, load_battery
from robustlab.runs.evaluating import evaluate_run
from robustlab.runs.plan import Plan, read_plan
from robustlab.runs.training import carry_out
from robustlab.runtime.errors import require
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import is_writer

BETAS = [0.0, 0.2, 0.4, 0.5, 0.6, 0.8, 1.0]
TABLES = 1, 2, 3, 4, 6, 7, 8, 9
NUMBERS = {"main": (2, 3), "transfer-main": (6, 8), "transfer-pipeline": (7, 9)}
"""By threat, the paper's tables of L-inf attacks and of unforeseen ones."""


def table_of(entry: Entry) -> int:
    """The paper's table in which an entry of the `kemlp-paper` battery appears."""
    if entry.threat == "none":
        return 1 if entry.images else 4
    return NUMBERS[entry.threat][not entry.spec.ball]


def _train(source: Path, defence: str, folder: Path, flags: Sequence[str]) -> Plan:
    changes: dict[str, Any] = {
        "defence.name": defence,
        "sensors.reuse": source,
        "graph.sweep": BETAS,
        "theory.limit": 0,
    }
    changes["evaluation"] = {"battery": None, "threat": None, "attacks": ["clean"]}
    carry_out(plan := read_plan(source / "config.yaml", changes, flags), folder, resume=True)
    return plan


def rebuild(
    run: Path,
    out: Path,
    tables: Sequence[int] | None = None,
    models: Sequence[str] = NAMES,
    *,
    setting_b: Path | None = None,
    stop_signs: Path | None = None,
    label: str = "stop",
    limit: int | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Write the tables and plots to `out`. The arguments are those of `python -m kemlp.tables`."""
    require(setting_b or 1 not in (tables or []), "Table 1 needs a run on Setting B as --setting-b")
    for source in filter(None, (run, setting_b)):
        require((source / "stages/graph/model.ckpt").is_file(), f"{source} is not the folder of a finished KEMLP run")
    if not (setting_b or tables):
        say("Leaving out Table 1, which needs a run on Setting B as --setting-b")
    entries, plans = load_battery("kemlp-paper"), dict[Path, Plan]()
    results: dict[int, dict[str, dict[str, Any]]] = {}
    for number in tables or TABLES[not setting_b :]:
        attacks = [entry.plain() for entry in entries if table_of(entry) == number]
        options: dict[str, Any] = {"images": stop_signs, "label": label} if number == 1 and stop_signs else {}
        for name in models:
            source, setting = (setting_b, "b") if number == 1 and setting_b else (run, "a")
            if (folder := out / f"{setting}-{name}") not in plans:
                plans[folder] = _train(source.resolve(), name, folder, flags)
            options |= {"trainer": plans[folder].trainer, "wandb": plans[folder].wandb, "limit": limit or "recorded"}
            measured = evaluate_run(folder, attacks, out=folder / f"table-{number}", **options)
            results.setdefault(number, {})[name] = measured.plain()
    if is_writer():
        figures.write(results, entries, out)

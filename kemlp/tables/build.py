"""Rebuilds the KEMLP paper's Tables 1-4 and 6-9, its sweep over beta and its plot of gains, from finished runs.

    python -m kemlp.tables RUN [--setting-b RUN] --out DIR [--tables 2 4] [--limit N] [TRAIN FLAGS]

Each main model is tuned from the run's plain one and joined to the run's sensors. Finished work in --out is reused.
"""

import json
from pathlib import Path
from typing import Any

import yaml

from kemlp.tables import figures as table_figures
from kemlp.training.defences import NAMES
from robustlab import cli
from robustlab.cli.usage import PlainParser
from robustlab.evaluation.battery import Entry, load_battery
from robustlab.runtime.errors import require
from robustlab.runtime.files import write_text
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import is_writer

BETAS = [0.0, 0.2, 0.4, 0.5, 0.6, 0.8, 1.0]
NUMBERS = {"main": (2, 3), "transfer-main": (6, 8), "transfer-pipeline": (7, 9)}
"""By threat, the paper's tables of L-inf attacks and of unforeseen ones."""


def table_of(entry: Entry) -> int:
    if entry.threat == "none":
        return 1 if entry.images else 4
    return NUMBERS[entry.threat][not entry.spec.ball]


def _pipeline(source: Path, name: str, folder: Path, flags: list[str]) -> Path:
    words = [f"--defence.name={name}", f"--sensors.reuse={source}", f"--graph.sweep={BETAS}", "--theory.limit=0"]
    words += ["--evaluation.battery=null", "--evaluation.threat=null", '--evaluation.attacks=["clean"]']
    cli.main(["train", str(source / "config.yaml"), *words, *flags, f"--out={folder}", "--resume"])
    return folder


def _results(run: Path, number: int, battery: Path, words: list[str]) -> dict[str, Any]:
    cli.main(["evaluate", str(run), f"--battery={battery}", f"--out={run / f'table-{number}'}", *words])
    return json.loads((run / f"table-{number}/results.json").read_text())


def rebuild(argv: list[str]) -> None:
    parser = PlainParser("python -m kemlp.tables", description=__doc__, allow_abbrev=False)
    parser.add_argument("run", type=Path, help="A KEMLP run on Setting A.")
    parser.add_argument("--setting-b", type=Path, metavar="RUN", help="One on Setting B, for Table 1.")
    parser.add_argument("--stop-signs", metavar="DIR", help="For Table 1, in place of LISA's held-out stop signs.")
    parser.add_argument("--label", default="stop", help="Their class.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tables", type=int, nargs="+", choices=(1, 2, 3, 4, 6, 7, 8, 9), help="By default all.")
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES, help="Only their rows.")
    parser.add_argument("--limit", type=int, help="Test images for each attack.")
    options, flags = parser.parse_known_args(argv)
    require(options.setting_b or 1 not in (options.tables or []), "Table 1 needs a run on Setting B as --setting-b")
    for source in filter(None, (options.run, options.setting_b)):
        require((source / "stages/graph/model.ckpt").is_file(), f"{source} is not the folder of a finished KEMLP run")
    if not (options.setting_b or options.tables):
        say("Leaving out Table 1, which needs a run on Setting B as --setting-b")
    entries, pipelines = load_battery("kemlp-paper"), dict[Path, Path]()
    results: dict[int, dict[str, dict[str, Any]]] = {}
    for number in options.tables or [1] * bool(options.setting_b) + [2, 3, 4, 6, 7, 8, 9]:
        battery = options.out / f"table-{number}.yaml"
        write_text(battery, yaml.safe_dump({"attacks": [e.plain() for e in entries if table_of(e) == number]}))
        words = [f"--limit={options.limit}"] * bool(options.limit)
        if number == 1 and options.stop_signs:
            words += [f"--images={options.stop_signs}", f"--label={options.label}"]
        for name in options.models:
            source, setting = (options.setting_b, "b") if number == 1 else (options.run, "a")
            if (folder := options.out / f"{setting}-{name}") not in pipelines:
                pipelines[folder] = _pipeline(source.resolve(), name, folder, flags)
            results.setdefault(number, {})[name] = _results(folder, number, battery, words)
    if is_writer():
        table_figures.write(results, entries, options.out)

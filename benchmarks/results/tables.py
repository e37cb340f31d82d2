"""Rewrites what stands between `<!-- table NAME -->` and `<!-- end -->` in a page, as `tables.yaml` lays it out."""

import json
import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import yaml

from benchmarks.results.figures import Figures
from robustlab.evaluation.battery import choose
from robustlab.runtime.files import write_text

BLOCK = re.compile(r"(?s)(?<=<!-- table )([\w-]+) -->\n.*?(?=<!-- end -->)")
Cells = list[list[str]]
Read = Callable[[str], Figures]
"""A job's figures, by its name."""


def _cell(rows: list[dict[str, Any]], field: str) -> str:
    """Of one row; or over several seeds, the mean and standard deviation."""
    if not rows:
        return ""
    if field == "robust_interval":
        return "-".join(f"{100 * bound:.1f}" for bound in rows[0][field])
    if field not in ("clean", "robust"):
        return f"{rows[0][field]:,}"
    values = [100 * row[field] for row in rows]
    doubted = field == "robust" and not all(row["reliable"] for row in rows)
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if rows[1:] else "") + " (not reliable)" * doubted


def _first(figures: Figures, wanted: dict[str, str]) -> list[dict[str, Any]]:
    return [row for row in figures["rows"] if all(re.fullmatch(wanted[key], row[key]) for key in wanted)][:1]


def accuracy(read: Read, columns: dict[str, dict[str, str]], rows: dict[str, Any], corner: str = "") -> Cells:
    """Each cell is a `field`, by default `robust`, of the first result row that fits its row's and column's patterns.

    A row has `jobs` and patterns, or else is a list of published figures. A column may name other `jobs`.
    """
    cells = [[corner, *columns]]
    for label, row in rows.items():
        if isinstance(row, list):
            cells.append([label, *map(str, row)])
            continue
        cells.append([label])
        for column in columns.values():
            wanted = {key: value for key, value in (row | column).items() if key not in ("jobs", "field")}
            found = [each for job in (row | column)["jobs"] for each in _first(read(job), wanted)]
            cells[-1].append(_cell(found, column.get("field", "robust")))
    return cells


def benchmark(read: Read, jobs: dict[str, str], corner: str = "", without: tuple[str, ...] = ()) -> Cells:
    """The tables that those jobs printed, one below another, each with its label. Empty columns are left out."""
    cells = [[corner, *read(next(iter(jobs)))["header"]]]
    cells += [[label * (not n), *row] for job, label in jobs.items() for n, row in enumerate(read(job)["table"])]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:]) and column[0] not in without]
    return [list(row) for row in zip(*columns, strict=True)]


def panel(read: Read, job: str, title: str, without: tuple[str, ...] = ()) -> Cells:
    """One of a run's own tables."""

    def text(value: Any) -> str:
        return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)

    keys = [key for key in read(job)[title][0] if key not in without]
    return [[key[0].upper() + key[1:] for key in keys], *([text(row[key]) for key in keys] for row in read(job)[title])]


def by_class(read: Read, job: str, model: str, attacks: dict[str, str]) -> Cells:
    """Each class's accuracy, clean and under each of the attacks."""
    found = [_first(read(job), {"model": model, "attack": attack})[0]["per_class"] for attack in attacks.values()]
    return [["Class", "Images", "Clean", *attacks]] + [
        [
            name,
            f"{first['n']:,}",
            *(f"{100 * v:.1f}" for v in (first["clean"], *(each[name]["robust"] for each in found))),
        ]
        for name, first in found[0].items()
    ]


def beside_paper(read: Read, job: str) -> Cells:
    """The main model and the pipeline under each threat, with the paper's plain main model and its best entry."""
    published = {(entry.id, entry.threat): entry.paper for entry in choose("kemlp-paper", None, None, default="")}
    threats, pairs = ["main|none", "transfer-main", "transfer-pipeline"], []
    titles = ["`main` or `none`", *(f"`{threat}`" for threat in threats[1:])]
    cells = [["Attack", f"Main model, {titles[0]}", *titles[1:], f"Pipeline, {titles[0]}", *titles[1:]]]
    for attack in dict.fromkeys(row["attack"] for row in read(job)["rows"]):
        cells.append([attack])
        for (model, theirs), threat in ((m, t) for m in (("main", "main"), ("pipeline", "best")) for t in threats):
            found = _first(read(job), {"model": model, "attack": re.escape(attack), "threat": threat})
            both = [(row["robust"], published[attack, row["threat"]][theirs]) for row in found]
            cells[-1].append("".join(f"{100 * ours:.1f} ({100 * paper:.1f})" for ours, paper in both))
            pairs += both * (model == "pipeline")
    ours, best = (100 * mean(side) for side in zip(*pairs, strict=True))
    ahead = f"ahead in {sum(mine > paper for mine, paper in pairs)}"
    return [*cells, [f"Mean of all {len(pairs)}", "", "", "", f"{ours:.1f} ({best:.1f})", ahead, ""]]


KINDS: dict[str, Callable[..., Cells]] = {
    kind.__name__: kind for kind in (accuracy, benchmark, panel, by_class, beside_paper)
}


def _command(figures: Figures) -> str:
    minutes, seconds = divmod(figures["seconds"], 60)
    took = f"{minutes} min " * bool(minutes) + f"{seconds} s"
    return f"{figures['command']}    # {took} on {figures['cores']} core{'s' * (figures['cores'] > 1)}"


def table(name: str, folder: Path) -> str:
    """The commands that made it, and then the table. Raises FileNotFoundError if one of them has not been run."""
    layout, used = yaml.safe_load(Path(__file__).with_name("tables.yaml").read_text())[name], dict[str, Figures]()

    def read(job: str) -> Figures:
        return used.get(job) or used.setdefault(job, json.loads((folder / f"{job}.json").read_text()))

    for job in layout.pop("after", []):
        read(job)
    shows_commands = layout.pop("commands", True)
    header, *rows = KINDS[layout.pop("kind")](read, **layout)
    lines = [f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows)]
    commands = "".join(
        f"# On {processor}\n" + "".join(f"{_command(figures)}\n" for figures in group)
        for processor, group in groupby(used.values(), lambda figures: figures["processor"])
    )
    return f"```sh\n{commands}```\n\n" * shows_commands + "".join(lines)


def rewritten(text: str, folder: Path) -> str:
    """A table whose jobs have not all been run stays as it is."""

    def block(found: re.Match[str]) -> str:
        try:
            return f"{found[1]} -->\n\n{table(found[1], folder)}\n"
        except FileNotFoundError:
            return found[0]

    return BLOCK.sub(block, text)


def rewrite(page: Path, folder: Path) -> None:
    """Bring the page's tables up to date with the figures in `folder`."""
    if (new := rewritten(old := page.read_text("utf-8"), folder)) != old:
        write_text(page, new)

"""Trains the runs behind one of the supplement's tables, and lays out their figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from robustlab.models import checkpoint
from robustlab.report.tables import Table, csv_text, print_table
from robustlab.runs.plan import read_plan
from robustlab.runs.training import carry_out
from robustlab.runtime.files import write_text
from robustlab.runtime.ranks import is_writer
from robustlab.runtime.yaml_files import read_yaml

NETWORKS, SETS = {"alexnet": 4, "vgg16": 12, "resnet50": 16}, ("cifar10", "cifar100", "imagenette")
ATTACKS = {
    "FGSM": "fgsm:eps={}/255",
    "I-FGSM": "ifgsm:eps={}/255,step=0.1,steps=100",
    "PGD": "pgd:eps={}/255,step=0.1,steps=100,random_start=false",
    "AutoAttack": "autoattack:eps={}/255",
    "C&W": "cw:steps=10,searches=10,c=0.01",
}
LARGEST_DEVIATION = {"cifar10": 0.2616, "cifar100": 0.2762, "imagenette": 0.229}
"""Turns a standardised eps into the least radius in pixels that covers it, for the white-box figure."""


@dataclass(frozen=True)
class Cell:
    """One run of a table. `eps` is in 255ths of a standard deviation."""

    network: str
    data: str
    attack: str
    eps: int
    backs: tuple[int, ...]

    @property
    def spec(self) -> str:
        """The attack that is stored."""
        return ATTACKS[self.attack].format(self.eps)


def cells(table: int) -> list[Cell]:
    """Table 1 gives no eps; its Acc* is nearest to Table 3's, so it gets 16."""
    if table == 1:
        return [Cell("alexnet", "cifar10", attack, 16, (1,)) for attack in ATTACKS if attack != "AutoAttack"]
    if table <= 4:
        attacks = [attack for attack in ATTACKS if attack != "C&W" or table == 4]
        return [Cell(network, "cifar10", attack, 2 ** (table + 1), (4,)) for network in NETWORKS for attack in attacks]
    if table == 5:
        return [Cell(network, data, "AutoAttack", 8, (back,)) for network, back in NETWORKS.items() for data in SETS]
    return [Cell("resnet50", "cifar10", "AutoAttack", 8, (4, 8, 12, 16))]


def _rows(cell: Cell, folder: Path, linear: bool, shown: tuple[int, ...]) -> list[dict[str, Any]]:
    rows, panels = [], checkpoint.read_file(folder / "model.ckpt")["record"]["panels"]
    made = read_yaml(folder / "config.yaml")["protocol"]["stored"]
    for summary in next(rows for title, rows in panels.items() if title.startswith("Subnetwork study")):
        row: dict[str, Any] = {"network": cell.network, "data": cell.data, "attack": cell.attack}
        row |= {"eps": None if cell.attack == "C&W" else cell.eps}
        if made != cell.spec:  # a flag replaced the table's attack
            row |= {"attack": made, "eps": None}
        if linear:
            scores = {score["model"]: score for score in panels["Models"]}
            row |= {
                "Acc*": summary["Acc*"],
                "Acc~": scores["linear"]["attacked"],
                "Diff": scores["linear"]["attacked"] - summary["Acc*"],
            }
            rows.append(
                row | {"random": scores["linear, random"]["attacked"], "white-box Acc~": scores["linear"]["white_box"]}
            )
            continue
        rho = [layer for layer in panels.get("Rho by layer", []) if layer["back"] == summary["back"]][::-1]
        for m in shown:
            pair = f"{rho[m]['edge']:.2f} ({rho[m]['edge_shuffled']:.2f})" if m < len(rho) else None
            summary[f"rho n-{m} (shuffled)"] = pair
        rows.append(row | summary)
    return rows


def rebuild(
    table: int,
    out: Path,
    networks: Sequence[str] = tuple(NETWORKS),
    roots: Mapping[str, str] | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Write `table-N.csv` to `out`. `roots` are the data sets' folders by name, and `flags` apply to every run."""
    rows, normals = [], dict[tuple[str, str], Path]()
    for cell in (cell for cell in cells(table) if cell.network in networks):
        folder = out / f"{cell.network}-{cell.data}-{cell.attack.replace('&', '')}".lower()
        eps = cell.eps / 255 * LARGEST_DEVIATION[cell.data]
        protocol = {"stored": cell.spec, "attack": f"strong:eps={eps}", "validation": f"pgd:eps={eps},steps=10"}
        changes: dict[str, Any] = {"normal.network": cell.network, "backs": list(cell.backs), "protocol": protocol}
        changes |= {"analysis.linear": 50_000 * (table == 1)}
        changes |= {"data.root": roots[cell.data]} if roots and cell.data in roots else {}
        plan = read_plan(f"semirobust/{cell.data}-supplement", changes, flags)
        if (normal := normals.setdefault((cell.network, cell.data), folder)) != folder:
            study: Any = plan.study
            study.normal = replace(study.normal, start_from=str(normal / "stages/normal"), epochs=0, steps=None)
        carry_out(plan, folder, resume=True)
        rows += _rows(cell, folder, table == 1, (0, 1, 2, 3) if table <= 4 else (0, 3, 7, 11, 15))
    if is_writer() and rows:
        values = [list(row.values()) for row in rows]
        write_text(out / f"table-{table}.csv", csv_text([rows[0], *values]))
        text = [["" if v is None else f"{v:.2f}" if isinstance(v, float) else str(v) for v in row] for row in values]
        print_table(Table(f"Table {table}: stored attacks, in %; rho is EDGE's, in bits", list(rows[0]), text))

"""Rebuilds one of the supplement's Tables 1-6 from runs of the stored protocol.

    python -m semirobust.tables 2 --out runs/table2 [--cifar10 DIR] [--cifar100 DIR] [--imagenette DIR] [TRAIN FLAGS]

Finished runs in --out are reused, and runs of one network and data set share their normal model.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robustlab import cli
from robustlab.cli.usage import PlainParser
from robustlab.models import checkpoint
from robustlab.report.tables import Table, csv_text, print_table
from robustlab.runtime.files import write_text
from robustlab.runtime.ranks import is_writer
from robustlab.runtime.text import read_yaml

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
    network: str
    data: str
    attack: str
    eps: int
    backs: tuple[int, ...]

    @property
    def spec(self) -> str:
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
    for summary in next(iter(panels.values())):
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


def rebuild(argv: list[str]) -> None:
    parser = PlainParser("python -m semirobust.tables", description=__doc__, allow_abbrev=False)
    parser.add_argument("table", type=int, choices=range(1, 7))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="Only their rows.")
    for name in SETS:
        parser.add_argument(f"--{name}", metavar="DIR", help="Downloaded if not given.")
    options, flags = parser.parse_known_args(argv)
    rows, normals = [], dict[tuple[str, str], Path]()
    for cell in (cell for cell in cells(options.table) if cell.network in options.networks):
        folder = options.out / f"{cell.network}-{cell.data}-{cell.attack.replace('&', '')}".lower()
        eps = cell.eps / 255 * LARGEST_DEVIATION[cell.data]
        words = [
            f"semirobust/{cell.data}-supplement",
            f"--normal.network={cell.network}",
            f"--backs={list(cell.backs)}",
        ]
        words += [f"--protocol.stored={cell.spec}", f"--protocol.attack=strong:eps={eps}"]
        words += [f"--protocol.validation=pgd:eps={eps},steps=10", f"--analysis.linear={50_000 * (options.table == 1)}"]
        words += [f"--data.root={root}"] if (root := getattr(options, cell.data)) else []
        shared = []
        if (normal := normals.setdefault((cell.network, cell.data), folder)) != folder:
            shared = [f"--normal.start_from={normal / 'stages/normal'}", "--normal.epochs=0", "--normal.steps=null"]
        cli.main(["train", *words, *flags, *shared, f"--out={folder}", "--resume"])
        shown = (0, 1, 2, 3) if options.table <= 4 else (0, 3, 7, 11, 15)
        rows += _rows(cell, folder, options.table == 1, shown)
    if is_writer() and rows:
        values = [list(row.values()) for row in rows]
        write_text(options.out / f"table-{options.table}.csv", csv_text([rows[0], *values]))
        text = [["" if v is None else f"{v:.2f}" if isinstance(v, float) else str(v) for v in row] for row in values]
        print_table(Table(f"Table {options.table}: stored attacks, in %; rho is EDGE's, in bits", list(rows[0]), text))

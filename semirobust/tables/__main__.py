"""Rebuilds one of the supplement's Tables 1-6 from runs of the stored protocol.

    python -m semirobust.tables 2 --out runs/table2 [--cifar10 DIR] [--cifar100 DIR] [--imagenette DIR] [TRAIN FLAGS]

Finished runs in --out are reused, and runs of one network and data set share their normal model.
"""

from pathlib import Path

from robustlab.runtime.commands import PlainParser, one_line_errors
from robustlab.runtime.registry import import_modules
from semirobust.tables.build import NETWORKS, SETS, rebuild


def main(argv: list[str] | None = None) -> None:
    """Parse the flags, and rebuild."""
    parser = PlainParser("python -m semirobust.tables", description=__doc__, allow_abbrev=False)
    parser.add_argument("table", type=int, choices=range(1, 7))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="Only their rows.")
    for name in SETS:
        parser.add_argument(f"--{name}", metavar="DIR", help="Downloaded if not given.")
    parser.add_argument("--import", action="append", default=[], dest="modules", metavar="MODULE")
    options, flags = parser.parse_known_args(argv)
    import_modules(options.modules)
    roots = {name: root for name in SETS if (root := getattr(options, name))}
    rebuild(options.table, options.out, options.networks, roots, flags)


if __name__ == "__main__":
    with one_line_errors():
        main()

"""Rebuilds the KEMLP paper's Tables 1-4 and 6-9, its sweep over beta and its plot of gains, from finished runs.

    python -m kemlp.tables RUN [--setting-b RUN] --out DIR [--tables 2 4] [--limit N] [TRAIN FLAGS]

Each main model is tuned from the run's plain one and joined to the run's sensors. Finished work in --out is reused.
"""

from pathlib import Path

from kemlp.tables.build import TABLES, rebuild
from kemlp.training.defences import NAMES
from robustlab.runtime.commands import PlainParser, one_line_errors
from robustlab.runtime.registry import import_modules


def main(argv: list[str] | None = None) -> None:
    """Parse the flags, and rebuild."""
    parser = PlainParser("python -m kemlp.tables", description=__doc__, allow_abbrev=False)
    parser.add_argument("run", type=Path, help="A KEMLP run on Setting A.")
    parser.add_argument("--setting-b", type=Path, metavar="RUN", help="One on Setting B, for Table 1.")
    parser.add_argument("--stop-signs", type=Path, help="For Table 1, in place of LISA's held-out stop signs.")
    parser.add_argument("--label", default="stop", help="Their class.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tables", type=int, nargs="+", choices=TABLES, help="By default all.")
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES, help="Only their rows.")
    parser.add_argument("--limit", type=int, help="Test images for each attack.")
    parser.add_argument("--import", action="append", default=[], dest="modules", metavar="MODULE")
    options, flags = parser.parse_known_args(argv)
    import_modules(vars(options).pop("modules"))
    rebuild(**vars(options), flags=flags)


if __name__ == "__main__":
    with one_line_errors():
        main()

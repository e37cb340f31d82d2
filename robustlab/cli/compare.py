"""`robustlab compare`."""

from collections.abc import Callable
from pathlib import Path

from robustlab.report.comparison import compare
from robustlab.report.tables import Table, csv_text, html_text, latex, markdown, print_table
from robustlab.runtime.commands import PlainParser
from robustlab.runtime.errors import require
from robustlab.runtime.files import write_text

WRITERS: dict[str, Callable[[list[Table]], str]] = {
    "html": lambda tables: html_text("table.html", title="Runs compared", tables=tables),
    "markdown": lambda tables: "\n".join(map(markdown, tables)),
    "latex": lambda tables: "\n".join(map(latex, tables)),
    "csv": lambda tables: csv_text([tables[0].header, *tables[0].rows]),
    "differences-csv": lambda tables: csv_text(row for table in tables[1:] for row in (table.header, *table.rows)),
}
SUFFIXES = {".html": "html", ".md": "markdown", ".tex": "latex", ".csv": "csv"}


def main(argv: list[str]) -> None:
    """Parse the flags, and compare."""
    parser = PlainParser("robustlab compare")
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--format", choices=WRITERS)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--names", nargs="+", default=[], help="One for each column.")
    parser.add_argument("--rename", nargs="+", default=[], metavar="OLD=NEW", help="For attacks, threats and models.")
    flags = parser.parse_intermixed_args(argv)
    require(all("=" in pair for pair in flags.rename), "--rename takes OLD=NEW")
    tables = compare(flags.runs, flags.names, dict(pair.rsplit("=", 1) for pair in flags.rename))
    form = flags.format or (flags.out and SUFFIXES.get(flags.out.suffix.lower()))
    if flags.out:
        require(form, f"--out must end in {', '.join(SUFFIXES)}, or come with --format")
        require(not flags.out.exists(), f"{flags.out} exists already; choose another --out")
        write_text(flags.out, WRITERS[str(form)](tables))
    elif form:
        print(WRITERS[form](tables), end="")
    else:
        for table in tables:
            print_table(table)

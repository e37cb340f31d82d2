"""`robustlab compare`."""

from pathlib import Path

from robustlab.cli.usage import PlainParser
from robustlab.report.comparison import compare
from robustlab.report.tables import csv_text, html_text, latex, markdown, print_table
from robustlab.runtime.errors import require
from robustlab.runtime.files import write_text

WRITERS = {
    "html": lambda table: html_text("table.html", title="Runs compared", table=table),
    "markdown": markdown,
    "latex": latex,
    "csv": lambda table: csv_text([table.header, *table.rows]),
}
SUFFIXES = {".html": "html", ".md": "markdown", ".tex": "latex", ".csv": "csv"}


def main(argv: list[str]) -> None:
    parser = PlainParser("robustlab compare")
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--format", choices=WRITERS)
    parser.add_argument("--out", type=Path)
    flags = parser.parse_intermixed_args(argv)
    table, form = compare(flags.runs), flags.format or (flags.out and SUFFIXES.get(flags.out.suffix.lower()))
    if flags.out:
        require(form, f"--out must end in {', '.join(SUFFIXES)}, or come with --format")
        require(not flags.out.exists(), f"{flags.out} exists already; choose another --out")
        write_text(flags.out, WRITERS[str(form)](table))
    elif form:
        print(WRITERS[form](table), end="")
    else:
        print_table(table)

"""A table of text, and the forms in which it is shown. In each of them, users' text stays text."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jinja2
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from robustlab.report.glossary import legend

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"} | {c: "\\" + c for c in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    """A title, the columns' names, and rows of text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def print_table(table: Table) -> None:
    """Draw it on standard output."""
    drawn = RichTable(title=table.title, box=box.SIMPLE_HEAD, title_justify="left", collapse_padding=True)
    for position, name in enumerate(table.header):
        numeric = all(row[position][:1] in "-0123456789" for row in table.rows)
        drawn.add_column(name, justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*("".join(c if c.isprintable() else repr(c)[1:-1] for c in cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(drawn)


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    for row in rows:
        risky = ("=", "+", "-", "@")
        csv.writer(text).writerow(f"'{x}" if isinstance(x, str) and x.lstrip().startswith(risky) else x for x in row)
    return text.getvalue()


def html_text(template: str, **values: Any) -> str:
    """One of the templates, filled in and escaped."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader("robustlab.report"), autoescape=True)
    return templates.get_template(template).render(legend=legend, **values)


def markdown(table: Table) -> str:
    """A pipe table."""

    def line(cells: list[str]) -> str:
        return (
            "| "
            + " | ".join(re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(cell.split())) for cell in cells)
            + " |\n"
        )

    return "".join(map(line, [table.header, ["---"] * len(table.header), *table.rows]))


def latex(table: Table) -> str:
    """A `tabular` for the booktabs package."""

    def line(cells: list[str]) -> str:
        escaped = ("".join(LATEX.get(c, c) for c in " ".join(cell.split())) for cell in cells)
        return "{}" + " & ".join(escaped) + " \\\\\n"  # the braces keep a leading [ or * from the line break before it

    columns, body = "l" * 3 + "r" * (len(table.header) - 3), "".join(map(line, table.rows))
    content = f"\\toprule\n{line(table.header)}\\midrule\n{body}\\bottomrule\n"
    return f"\\begin{{tabular}}{{{columns}}}\n{content}\\end{{tabular}}\n"

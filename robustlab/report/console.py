"""Tables in the terminal."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from robustlab.evaluation.results import Results
from robustlab.report.tables import Table, accuracy_table, panel_tables, worst_case_table


def print_table(table: Table) -> None:
    drawn = RichTable(title=table.title, box=box.SIMPLE_HEAD, title_justify="left", collapse_padding=True)
    for position, name in enumerate(table.header):
        numeric = all(row[position][:1] in "-0123456789" for row in table.rows)
        drawn.add_column(name, justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*("".join(c if c.isprintable() else repr(c)[1:-1] for c in cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(drawn)


def print_results(results: Results) -> None:
    """Of a model's own panels, only the first, which is its summary."""
    for table in accuracy_table(results), worst_case_table(results), *panel_tables(results)[:1]:
        if table.rows:
            print_table(table)
    for note in results.notes:
        print(f"Note: {note}")

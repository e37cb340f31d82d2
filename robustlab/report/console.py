"""Results in the terminal."""

from robustlab.evaluation.results import Results
from robustlab.report.layout import accuracy_table, panel_tables, worst_case_table
from robustlab.report.tables import print_table


def print_results(results: Results) -> None:
    """Of a model's own panels, only the first, which is its summary."""
    for table in accuracy_table(results), worst_case_table(results), *panel_tables(results)[:1]:
        if table.rows:
            print_table(table)
    for note in results.notes:
        print(f"Note: {note}")

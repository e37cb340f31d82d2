"""Results in the terminal."""

from robustlab.evaluation.checks import NEAR_CHANCE
from robustlab.evaluation.results import Results
from robustlab.report.layout import accuracy_table, certificate_table, distance_table, panel_tables, worst_case_table
from robustlab.report.tables import print_table


def print_results(results: Results) -> None:
    """Print the tables and notes. Of a model's own panels, only the first is shown, which is its summary."""
    first = [note for note in results.notes if NEAR_CHANCE in note]
    for note in first:
        print(f"Warning: {note}")
    for table in (
        accuracy_table(results),
        distance_table(results),
        certificate_table(results),
        worst_case_table(results),
        *panel_tables(results)[:1],
    ):
        if table.rows:
            print_table(table)
    doubts = {f"{row['model']}: {doubt}" for row in results.rows for doubt in row["doubts"]}
    for note in (note for note in results.notes if note not in first):
        print(f"Not reliable, may be too high: {note}" if note in doubts else f"Note: {note}")

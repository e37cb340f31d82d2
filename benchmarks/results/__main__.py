"""Trains and measures what the manual's tables need, and rewrites those tables.

    python -m benchmarks.results --data DIR [--only REGEX] [--runs DIR]

Run it from the repository's root, with nothing else running. The same command continues where it was stopped.
Without --data it only rewrites the tables, from the figures in docs/figures.
"""

from pathlib import Path

from benchmarks.results.jobs import chosen_jobs, run_jobs
from benchmarks.results.tables import rewrite
from robustlab.runtime.commands import PlainParser, one_line_errors
from robustlab.runtime.digests import all_code
from robustlab.runtime.errors import require

FIGURES = Path("docs/figures")


def main() -> None:
    parser = PlainParser("python -m benchmarks.results", description=__doc__)
    parser.add_argument("--data", type=Path, help="The folder that docs/results.md describes.")
    parser.add_argument("--only", default="", help="Parts or jobs to run, as a regular expression.")
    parser.add_argument(
        "--runs", type=Path, help="Where runs are kept; by default a folder for each state of the code."
    )
    flags = parser.parse_args()
    require(Path("docs/results.md").is_file(), "run this from the repository's root")
    try:
        if flags.data:
            runs = flags.runs or Path("runs", f"results-{all_code()[:8]}")
            run_jobs(chosen_jobs(flags.only), flags.data, runs, FIGURES)
    finally:
        for page in Path("README.md"), *Path("docs").glob("*.md"):
            rewrite(page, FIGURES)


if __name__ == "__main__":
    with one_line_errors():
        main()

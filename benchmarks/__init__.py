"""Timings, beside the best peers. Run `python -m benchmarks --help`."""

"""The supplement's tables, rebuilt by `python -m semirobust.tables`."""

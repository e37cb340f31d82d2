"""The KEMLP paper's tables, rebuilt from finished runs by `python -m kemlp.tables`."""

"""Batteries of attacks, and the results that they give."""

from pathlib import Path

BATTERIES = {path.stem: path for path in sorted(Path(__file__).with_name("batteries").glob("*.yaml"))}
THREATS = ("none", "main", "transfer-main", "transfer-pipeline", "adaptive")

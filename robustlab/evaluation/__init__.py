"""Batteries of attacks, and the results that they give."""

from pathlib import Path

from robustlab.runtime import registry

_OURS = sorted(Path(__file__).with_name("batteries").glob("*.yaml"))
BATTERIES = {path.stem: path for path in (*_OURS, *registry.shipped("batteries").values())}
"""By name: ours, and those that the studies ship."""
THREATS = ("none", "main", "transfer-main", "transfer-pipeline", "adaptive", "certified")

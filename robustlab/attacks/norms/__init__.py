"""Attacks that keep within an L-inf or L2 ball."""

"""Attacks in plain torch.

Each is a function `(victim, images, labels, seed, *, options) -> attacked images`, listed in `table.py`.
`engine.py` is the one layer that checks their input and output and shields the model from them.
"""

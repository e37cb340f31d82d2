"""Architectures in plain torch. Each takes `classes`, `channels` and `size`."""

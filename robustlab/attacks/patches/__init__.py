"""Attacks that repaint a small part of the image."""

"""Callbacks for any Lightning module."""

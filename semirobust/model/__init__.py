"""Cutting a network into a front and a back, and reading its inner layers."""

"""Stages, schedules and objectives: what every study trains with."""

"""Faults in what a user gave us. The command line prints them as one line."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The message names the cause and, where there is one, the fix."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def unknown(kind: str, name: object, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    close = get_close_matches(str(name), choices, n=1, cutoff=0.7)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices) or 'nothing'}"
    return UserError(f"unknown {kind} {name!r}; {hint}")

"""Faults in what a user gave us. The command line prints them as one line."""

from collections.abc import Iterable
from difflib import get_close_matches

FOREIGN_FAULTS = (
    AssertionError,
    AttributeError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
"""How other people's code fails when it is given something that it was not written for. Catch these only around a
trial of such code, where there is another way to go on."""


class UserError(ValueError):
    """Bad input. The message names the cause and, where there is one, the fix."""


class NotFiniteError(UserError):
    """A model gave NaN or infinite logits."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)


def unknown(kind: str, name: object, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    close = get_close_matches(str(name), choices, n=1, cutoff=0.7)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices) or 'nothing'}"
    return UserError(f"unknown {kind} {name!r}; {hint}")

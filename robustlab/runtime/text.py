"""Reading what users type: keys, numbers and names."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from robustlab.runtime.errors import UserError, require, unknown


def fields_of(entry: object, kind: str, allowed: Collection[str]) -> dict[str, Any]:
    """A YAML mapping with its keys in lower case, once they are known to be among `allowed`."""
    if not isinstance(entry, dict):
        raise UserError(f"expected 'key: value' pairs for a {kind}, not {entry!r}")
    fields = {str(key).strip().lower(): value for key, value in entry.items()}
    require(len(fields) == len(entry), f"a {kind} gives a key twice: {entry!r}")
    for key in fields:
        if key not in allowed:
            raise unknown(f"{kind} key", key, allowed)
    return fields


def number(value: object) -> float:
    """A finite number, which may be written as a fraction such as 8/255."""
    top, slash, bottom = str(value).partition("/")
    try:
        result = float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        result = float("nan")
    require(abs(result) < float("inf"), f"{value!r} is not a number; write it like 0.03 or 8/255")
    return result


def plain_name(name: object) -> str:
    """`name` without the differences of case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", str(name)).strip().casefold()


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key under which letter case does not matter, and `2` comes before `10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(int(part), "") if position % 2 else (0, part) for position, part in enumerate(parts)]


def class_index(name: object, class_names: Sequence[str]) -> int:
    """The number of the class called `name`: exactly, or else apart from case and spacing if only one is."""
    if str(name) in class_names:
        return class_names.index(str(name))
    matches = [index for index, known in enumerate(class_names) if plain_name(known) == plain_name(name)]
    if len(matches) != 1:
        raise unknown("class", name, class_names)
    return matches[0]

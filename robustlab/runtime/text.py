"""Reading what users type: YAML files, numbers and names."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

from robustlab.runtime.errors import UserError, require, unknown

MAX_YAML_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would let silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"{path}: no such file")
    require(path.stat().st_size <= MAX_YAML_BYTES, f"{path}: a YAML file may be at most 1 MiB")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not readable as text; save it as UTF-8") from None
    require(isinstance(content, dict), f"{path}: expected 'key: value' lines")
    return content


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


def class_index(name: object, class_names: Sequence[str]) -> int:
    if str(name) in class_names:
        return class_names.index(str(name))
    matches = [index for index, known in enumerate(class_names) if plain_name(known) == plain_name(name)]
    if len(matches) != 1:
        raise unknown("class", name, class_names)
    return matches[0]

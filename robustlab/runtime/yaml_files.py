"""Reading the YAML files that users write, such as recipes and batteries."""

import re
from pathlib import Path
from typing import Any

import yaml

from robustlab.runtime.errors import UserError, require

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1 << 20, 32, 200_000
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would let silently replace the first, and files that expand without end."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}
        """For each finished node, its values and its depth with every alias written out."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self._depth += 1
        self._refuse(self._depth > MAX_DEPTH, f"lists and sections are nested more than {MAX_DEPTH} deep", mark)
        node = super().compose_node(parent, index)
        assert node
        self._depth -= 1
        self._refuse(is_alias and node not in self._sizes, "an alias refers to the section that it is in", mark)
        if not is_alias:
            parts = [] if isinstance(node, yaml.ScalarNode) else node.value
            parts = [part for pair in parts for part in pair] if isinstance(node, yaml.MappingNode) else parts
            sizes = [self._sizes[part] for part in parts]
            count, depth = 1 + sum(size[0] for size in sizes), 1 + max((size[1] for size in sizes), default=0)
            self._refuse(count > MAX_VALUES, f"with its aliases written out, it has over {MAX_VALUES:,} values", mark)
            self._refuse(depth > MAX_DEPTH, f"aliases are nested more than {MAX_DEPTH} deep", mark)
            self._sizes[node] = count, depth
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
            self._refuse(str(key.value) in seen, f"{key.value!r} is given twice", key.start_mark)
            seen.add(str(key.value))
        if isinstance(node, yaml.MappingNode):  # a key with nothing after it is as good as absent, unlike `key: null`
            node.value = [(key, value) for key, value in node.value if (value.tag, value.value) != (f"{_TAG}null", "")]
        return super().construct_mapping(node, deep)

    @staticmethod
    def _refuse(condition: bool, problem: str, mark: Any) -> None:
        if condition:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _resolving(loader: type[_Loader], kinds: set[str]) -> None:
    """Leave every unquoted value as text, unless YAML takes it for one of `kinds`."""
    loader.yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in kinds]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _TextLoader(_Loader):
    pass


_resolving(_TextLoader, {"null", "merge"})
_resolving(_Loader, {"null", "merge", "bool"})
# YAML reads 050 as 40, 1:30 as 90 and 1.10 as 1.1. Here those stay text, which a field that wants a number converts.
_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})$"), list("-+0123456789"))
_Loader.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"[-+]?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])([eE][-+][0-9]+)?$"), list("-+0123456789")
)


def read_yaml(path: Path, *, as_text: bool = False) -> dict[str, Any]:
    """A file's `key: value` pairs. With `as_text` every value stays as it was typed, so that `1.10` is not `1.1`."""
    require(path.is_file(), f"{path}: no such file")
    require(path.stat().st_size <= MAX_BYTES, f"{path}: a YAML file may be at most 1 MiB")
    try:
        content = yaml.load(path.read_bytes(), _TextLoader if as_text else _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not readable as text; save it as UTF-8") from None
    except (ValueError, KeyError, AttributeError, IndexError) as error:  # a value that does not fit its !!tag
        raise UserError(f"{path}: a tagged value cannot be read: {error}") from None
    require(isinstance(content, dict), f"{path}: expected 'key: value' lines")
    return content

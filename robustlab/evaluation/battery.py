"""A battery: which attacks to run, under which threats, on how many images."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robustlab.attacks.core.spec import Spec, each_eps, parse, require_full_strength
from robustlab.evaluation import BATTERIES, THREATS
from robustlab.runtime.digests import digest, file_digest
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.text import fields_of, number, plain_name
from robustlab.runtime.yaml_files import read_yaml

Item = str | Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """One attack under one threat.

    Attributes:
        limit: Images to use when the evaluation sets no limit of its own.
        images: A named subset of the data, in place of the test images.
        after: The id of the entry with the next smaller eps in the same list. Only its survivors are attacked.
        paper: Published accuracies by model, as fractions, to show beside ours.
    """

    id: str
    spec: Spec
    threat: str
    limit: int | None = None
    images: str | None = None
    paper: dict[str, float] = field(default_factory=dict)
    after: str | None = None

    @property
    def transfers(self) -> bool:
        """Whether the attack is made on a substitute."""
        return self.threat.startswith("transfer")

    def follows(self, other: "Entry") -> bool:
        """Whether this entry starts from the survivors of `other`, all of whose images are within its own budget."""
        ours, theirs = self.spec.ball, other.spec.ball
        alike = (self.after, self.threat, self.limit, self.images) == (
            other.id,
            other.threat,
            other.limit,
            other.images,
        )
        return bool(alike and ours and theirs and ours[0] == theirs[0] and ours[1] >= theirs[1])

    def digest(self) -> str:
        """Of the entry, with the content of any file that its SPEC names."""
        files = [file_digest(value) for value in self.spec.options.values() if isinstance(value, Path)]
        return digest(self.plain(), files)

    def plain(self) -> dict[str, Any]:
        """The item that `entries_of` reads back as this entry."""
        item = {"id": self.id, "attack": self.spec.text, "threat": self.threat, "limit": self.limit}
        paper = {model: round(100 * value, 4) for model, value in self.paper.items()}
        return item | {"images": self.images or "test", "paper": {self.threat: paper}, "after": self.after}


def _expand(item: Item, threat: str | None) -> Iterable[Entry]:
    keys = ("id", "attack", "threat", "limit", "images", "paper", "after")
    fields = fields_of({"attack": item} if isinstance(item, str) else item, "battery entry", keys)
    require(fields.get("attack"), f"a battery entry needs an attack: {item!r}")
    texts, after = each_eps(str(fields["attack"])), fields.get("after")
    for text in texts:
        eps = re.findall(r"[:,]eps=([^,]*)", text) if len(texts) > 1 and fields.get("id") else []
        name = "-".join([str(fields.get("id") or text), *eps])
        yield from _under_each_threat(fields, parse(text), name, after and str(after), threat)
        after = name


def _under_each_threat(
    fields: dict[str, Any], spec: Spec, title: str, after: str | None, threat: str | None
) -> Iterable[Entry]:
    limit = fields.get("limit")
    require(limit is None or (number(limit) >= 1 and number(limit).is_integer()), f"limit {limit!r} is not a count")
    blind = spec.kind.search == "none"
    if spec.kind.certifies:
        threat = "certified"
    threats = fields.get("threat") or ("none" if blind else threat or "adaptive")
    images = str(fields["images"]) if fields.get("images") else spec.kind.images
    for name in threats if isinstance(threats, list) else [threats]:
        name = plain_name(name).replace(" ", "-")
        if name not in THREATS:
            raise unknown("threat", name, THREATS)
        require(blind or name != "none", f"attack {spec.text!r} needs a model, so its threat cannot be none")
        mismatch = "the certified threat goes with certify-patch and certify-smoothing, and they with no other"
        require(spec.kind.certifies == (name == "certified"), f"{spec.text!r} under the {name} threat: {mismatch}")
        if name != "adaptive":
            require_full_strength(spec)
        try:
            published = (fields.get("paper") or {}).get(name) or {}
            paper = {str(model): number(value) / 100 for model, value in published.items()}
        except (AttributeError, TypeError):
            raise UserError("write paper figures as 'paper: {THREAT: {MODEL: percent}}'") from None
        yield Entry(
            title,
            spec,
            "none" if blind else name,
            limit and int(number(limit)),
            None if images == "test" else images,
            paper,
            after,
        )


def entries_of(items: Iterable[Item], threat: str | None = None) -> list[Entry]:
    """Adaptive entries come last, because they count the other threats' successes as their own."""
    entries: dict[tuple[str, str], Entry] = {}
    for entry in (entry for item in items for entry in _expand(item, threat)):
        first = entries.setdefault((entry.id, entry.threat), entry)
        require(first == entry, f"two different attacks are both called {entry.id!r} under the {entry.threat} threat")
    require(entries, "there is no attack to run")
    return sorted(entries.values(), key=lambda entry: entry.threat == "adaptive")


def load_battery(name: str | Path) -> list[Entry]:
    """A battery of ours by name, or a YAML file with a list of `attacks`."""
    path = BATTERIES.get(str(name).lower(), Path(name))
    if not path.suffix and not path.exists():
        raise unknown("battery", str(name), BATTERIES)
    content = read_yaml(path, as_text=True)
    try:
        items = fields_of(content, "battery", ["attacks"]).get("attacks")
        if not isinstance(items, list):
            raise UserError("expected a list under 'attacks:'")
        return entries_of(items)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def choose(battery: str | Path | None, attacks: Iterable[Item] | None, threat: str | None, default: str) -> list[Entry]:
    """The named battery and the single attacks together, or the `default` battery when neither is given."""
    attacks = [attacks] if isinstance(attacks, str) else list(attacks or [])
    require(attacks or not threat, "a threat applies to single attacks; a battery names its own")
    named = load_battery(battery or default) if battery or not attacks else []
    return entries_of([*(entry.plain() for entry in named), *attacks], threat)

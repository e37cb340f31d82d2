"""A battery: which attacks to run, under which threats, on how many images."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robustlab.attacks.core.engine import require_full_strength
from robustlab.attacks.core.spec import Spec, parse
from robustlab.evaluation import BATTERIES, THREATS
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.text import fields_of, number, plain_name, read_yaml

Item = str | Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """Attributes:
    limit: Images to use when the evaluation sets no limit of its own.
    images: A named subset of the data, in place of the test images.
    paper: Published accuracies by model, as fractions, to show beside ours.
    """

    id: str
    spec: Spec
    threat: str
    limit: int | None = None
    images: str | None = None
    paper: dict[str, float] = field(default_factory=dict)

    @property
    def transfers(self) -> bool:
        """Whether the attack is made on a substitute."""
        return self.threat.startswith("transfer")

    def plain(self) -> dict[str, Any]:
        """The item that `entries_of` reads back as this entry."""
        item = {"id": self.id, "attack": self.spec.text, "threat": self.threat, "limit": self.limit}
        paper = {model: round(100 * value, 4) for model, value in self.paper.items()}
        return item | {"images": self.images or "test", "paper": {self.threat: paper}}


def _expand(item: Item, threat: str | None) -> Iterable[Entry]:
    keys = ("id", "attack", "threat", "limit", "images", "paper")
    fields = fields_of({"attack": item} if isinstance(item, str) else item, "battery entry", keys)
    require(fields.get("attack"), f"a battery entry needs an attack: {item!r}")
    spec, limit = parse(fields["attack"]), fields.get("limit")
    require(limit is None or (number(limit) >= 1 and number(limit).is_integer()), f"limit {limit!r} is not a count")
    blind = spec.kind.search == "none"
    threats = fields.get("threat") or ("none" if blind else threat or "adaptive")
    images = fields.get("images") or spec.kind.images
    for name in threats if isinstance(threats, list) else [threats]:
        name = plain_name(name).replace(" ", "-")
        if name not in THREATS:
            raise unknown("threat", name, THREATS)
        require(blind or name != "none", f"attack {spec.text!r} needs a model, so its threat cannot be none")
        if name != "adaptive":
            require_full_strength(spec)
        try:
            paper = {model: number(value) / 100 for model, value in fields.get("paper", {}).get(name, {}).items()}
        except AttributeError:
            raise UserError("write paper figures as 'paper: {THREAT: {MODEL: percent}}'") from None
        yield Entry(
            str(fields.get("id") or spec.text),
            spec,
            "none" if blind else name,
            limit and int(number(limit)),
            None if images == "test" else images,
            paper,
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
    content = read_yaml(path)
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

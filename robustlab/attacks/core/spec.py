"""An attack SPEC such as `pgd:eps=8/255,steps=1000`, checked before any work starts."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from torch import Tensor

from robustlab.attacks.core import adapter
from robustlab.attacks.core.spaces import DenseNorm, Norm
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.table import ATTACKS, TORCHATTACKS, Kind
from robustlab.data.images import read_mask
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.text import number, plain_name

MAX_COUNT = 1_000_000


@dataclass(frozen=True)
class Spec:
    """A parsed SPEC. Calling it runs the attack."""

    text: str
    kind: Kind
    options: dict[str, Any]
    """Defaults included."""
    ball: tuple[Norm, float] | None
    """The norm and radius that the attack keeps to, if it has them."""
    target: str | None = None
    """For a targeted attack, the class to reach: its name or number, `next`, `random` or `least-likely`."""
    fp32: bool = False
    """Whether `precision=fp32` forbids a search in bf16."""

    def __call__(self, victim: Victim, images: Tensor, labels: Tensor, seed: int, **changes: Any) -> Tensor:
        require(not self.kind.certifies, f"{self.text!r} is a certificate, which makes no images; evaluate it instead")
        return _function(self.kind)(victim, images, labels, seed, **(self.options | changes))

    @property
    def certificate(self) -> Any:
        """For a certificate, the instance of its class."""
        return _function(self.kind)(**self.options)

    @property
    def threat_set(self) -> object:
        """Equal for two attacks when each one's images would be valid results of the other."""
        if self.target is not None:
            return self.text
        return self.ball or (self.kind.function, tuple(sorted(self.options.items())))


def _function(kind: Kind) -> Callable[..., Tensor]:
    module, name = kind.function.split(":")
    return getattr(import_module(f"robustlab.{'certificates' if kind.certifies else 'attacks'}.{module}"), name)


def parse(text: str) -> Spec:
    """Read and check a SPEC: an attack's name, and then after a colon its options as `key=value,...`."""
    name, _, rest = (part.strip() for part in str(text).partition(":"))
    given: dict[str, str] = {}
    try:
        for pair in filter(str.strip, rest.split(",")):
            key, equals, value = (part.strip() for part in pair.partition("="))
            require(equals and value, f"expected key=value, not {pair.strip()!r}")
            require(key.lower() not in given, f"{key} is given twice")
            given[key.lower()] = value
        library, _, outside = name.partition(".")
        target = given.pop("target", None)
        precision = _convert("precision", given.pop("precision", "auto"), Literal["auto", "fp32"])
        spec = _theirs(text, outside, given) if library.lower() == "torchattacks" else _ours(text, name, given)
        require(target is None or spec.kind.targets, "it has no targeted form")
        spec = replace(spec, target=target, fp32=precision == "fp32")
        if (eps := spec.options.get("eps")) and _norm_of(spec) == "linf":
            hint = f"eps is in pixel units of [0, 1]; did you mean eps={eps:g}/255?"
            require(eps <= spec.kind.largest_eps, hint)
    except UserError as error:
        raise UserError(f"attack {text!r}: {error}") from None
    return spec


def require_full_strength(spec: Spec) -> None:
    """Refuse an attack that cannot be made stronger once it has fooled the model that it is made on."""
    reason = "stops at its own model's boundary and has no eps to fill, which would flatter any other model"
    require(spec.ball or spec.kind.search != "boundary", f"attack {spec.text!r} {reason}; use the adaptive threat")


def _norm_of(spec: Spec) -> str:
    """An attack that has no norm has its eps in pixel units, as for L-inf."""
    return spec.ball[0] if spec.ball else str(spec.options.get("norm", "linf")).lower()


def each_eps(text: str) -> list[str]:
    """A SPEC with a list such as `eps=1/255,2/255` or `eps=[0.5,1]`, as one SPEC for each eps, the smallest first."""
    found = re.search(r"(?i)(?<=[:,])\s*eps\s*=\s*(\[[^=\]]*\]|[^=,]+(?:,[^=,]+(?=,|$))+)", text)
    if not found:
        return [text]
    try:
        values = sorted(dict.fromkeys(filter(None, map(str.strip, found[1].strip("[]").split(",")))), key=number)
    except UserError as error:
        raise UserError(f"attack {text!r}: {error}") from None
    return [f"{text[: found.start()]}eps={value}{text[found.end() :]}" for value in values] or [text]


def _ours(text: str, name: str, given: dict[str, str]) -> Spec:
    name = plain_name(name).replace(" ", "-").replace("i-fgsm", "ifgsm")
    if name not in ATTACKS:
        raise unknown("attack", name, [*ATTACKS, "torchattacks.NAME"])
    parameters = inspect.signature(_function(ATTACKS[name])).parameters.values()
    known = {parameter.name: parameter for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
    options = {key: parameter.default for key, parameter in known.items()}
    for key, value in given.items():
        if key not in known:
            raise unknown("option", key, known)
        options[key] = _convert(key, value, known[key].annotation)
    for key, value in options.items():
        require(value is not inspect.Parameter.empty, f"it needs {key}=...")
    if ATTACKS[name].certifies:
        _function(ATTACKS[name])(**options)
    if ATTACKS[name].minimal or ATTACKS[name].certifies:
        return Spec(text, ATTACKS[name], options, None)
    bounded = "norm" in options and options["eps"] is not None
    require(bounded or options.get("norm") != "linf", "it needs eps=...")
    return Spec(text, ATTACKS[name], options, (options["norm"], options["eps"]) if bounded else None)


def _theirs(text: str, name: str, given: dict[str, str]) -> Spec:
    known = adapter.defaults(name)
    options: dict[str, Any] = {key: known[key] for key in ("eps", "norm") if key in known}
    spelling = {key.lower(): key for key in known}
    for key, value in given.items():
        if key not in spelling:
            raise unknown("option", key, known)
        default = known[spelling[key]]
        if isinstance(default, str):
            options[spelling[key]] = value.capitalize() if key == "norm" else value
        elif isinstance(default, bool):
            options[spelling[key]] = _convert(key, value, bool)
        else:
            options[spelling[key]] = int(value) if value.isdecimal() else _convert(key, value, float)
    norm = str(options.get("norm", "l2" if name.upper().endswith("L2") else "linf")).lower()
    ball: Any = (norm, options["eps"]) if options.get("eps") is not None and norm in get_args(DenseNorm) else None
    return Spec(text, TORCHATTACKS, {**options, "name": name}, ball)


def _convert(key: str, value: str, annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (member for member in get_args(annotation) if member is not NoneType)
    if annotation is bool or get_origin(annotation) is Literal:
        choices = (True, False) if annotation is bool else get_args(annotation)
        for choice in choices:
            if plain_name(choice).replace(" ", "") == plain_name(value).replace(" ", ""):
                return choice
        raise unknown(key, value, map(str, choices))
    if annotation is Path:
        read_mask(Path(value))
        return Path(value)
    amount = number(value)
    require(amount >= 0, f"{key} cannot be negative")
    if annotation is int:
        least = 0 if key == "targets" else 1
        require(amount.is_integer() and least <= amount <= MAX_COUNT, f"{key} must be a whole number, {least} to 1e6")
        return int(amount)
    return amount

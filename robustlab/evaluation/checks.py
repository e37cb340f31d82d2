"""Signs, in one row or across rows, that a figure is wrong."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product

from robustlab.evaluation.battery import Entry
from robustlab.evaluation.metrics import Verdicts
from robustlab.evaluation.outcome import Outcome

TOLERANCE = 0.02
GOOD_COPY = 0.97
"""A substitute should reach this share of the model's own clean accuracy."""
NEAR_CHANCE = "Clean accuracy is near chance"

Done = list[tuple[Entry, Outcome]]


def is_direct(entry: Entry, model: str) -> bool:
    """Whether the entry's attack is made on the very model that this row scores."""
    return entry.threat == "adaptive" or entry.threat == model == "main"


def near_chance(verdicts: Verdicts, classes: int) -> list[str]:
    """A note if the model does hardly better than guessing, which usually means that it was given the wrong input."""
    accuracy, chance = float(verdicts.clean.float().mean()), 1 / classes
    if len(verdicts.clean) < 8 or accuracy > chance + 0.1 * (1 - chance):
        return []
    return [
        f"{NEAR_CHANCE} ({chance:.1%}). Unless the model is untrained, check the order of the classes, the mean and "
        "std (for images in [0, 1], not 0-255), the image size, and that pixels are divided by 255 exactly once."
    ]


def doubts(done: Done) -> Iterator[tuple[Entry, str, str]]:
    """Each reason to think that a figure is too high, as (entry, model, sentence)."""
    for entry, outcome in done:
        model, verdicts = next(iter(outcome.verdicts.items()))
        accuracy = outcome.details[model].get("substitute_accuracy", 1)
        if accuracy < GOOD_COPY * verdicts.clean.float().mean():
            doubt = f"The {entry.threat} substitute is only {accuracy:.1%} accurate, so its attacks may be weak."
            yield from ((entry, model, doubt) for model in outcome.verdicts)
    bounded = [(entry, outcome) for entry, outcome in done if entry.spec.ball and entry.spec.target is None]
    for (curve, ours), (point, theirs) in product(done, bounded):
        for model in ours.distances.keys() & theirs.verdicts.keys() if curve.images == point.images else ():
            assert point.spec.ball
            at_eps = replace(ours.verdicts[model], robust=ours.distances[model] > point.spec.ball[1])
            comparable = curve.spec.target is None and curve.spec.options["norm"] == point.spec.ball[0]
            if comparable and _is_above(at_eps, theirs.verdicts[model]):
                yield curve, model, f"{point.id} ({point.threat}) is below the curve of {curve.id}."
    for (high, ours), (low, theirs) in permutations(bounded, 2):
        for model in (model for model in ours.verdicts if model in theirs.verdicts and high.images == low.images):
            if (sign := _contradiction(high, low, model)) and _is_above(ours.verdicts[model], theirs.verdicts[model]):
                yield high, model, sign


def _contradiction(high: Entry, low: Entry, model: str) -> str | None:
    """What it would mean if `high` left more images than `low`, or None if that would be no surprise."""
    assert high.spec.ball and low.spec.ball
    (norm, eps), (other_norm, other_eps) = high.spec.ball, low.spec.ball
    if norm != other_norm or eps < other_eps:
        return None
    white_box = is_direct(high, model) and not high.spec.kind.black_box
    if eps == other_eps and white_box and (low.transfers or low.spec.kind.black_box):
        return f"Black-box beats white-box: {low.id} ({low.threat}) is below {high.id} ({high.threat})."
    alike = high.threat == low.threat and high.spec.kind == low.spec.kind
    if eps > other_eps and (alike or (white_box and is_direct(low, model))):
        return f"Accuracy rises with eps, from {low.id} ({low.threat}) to {high.id} ({high.threat})."
    return None


def _is_above(high: Verdicts, low: Verdicts) -> bool:
    high = high.within(low.index)
    excess = int(high.robust.sum()) - int(low.within(high.index).robust.sum())
    return excess > max(TOLERANCE * len(high.index), 1)

"""Signs, across rows, that gradients are masked or that a transfer attack is weak."""

from collections.abc import Iterator
from itertools import permutations

from robustlab.evaluation.battery import Entry
from robustlab.evaluation.outcome import Outcome

TOLERANCE = 0.02
GOOD_COPY = 0.97
"""A substitute should reach this share of the model's own clean accuracy."""


def check(done: list[tuple[Entry, Outcome]]) -> Iterator[str]:
    for entry, outcome in done:
        model, verdicts = next(iter(outcome.verdicts.items()))
        accuracy = outcome.details[model].get("substitute_accuracy", 1)
        if accuracy < GOOD_COPY * verdicts.clean.float().mean():
            yield f"The {entry.threat} substitute is only {accuracy:.1%} accurate, so its attacks may be weak."
    for (first, ours), (second, theirs) in permutations(done, 2):
        a, b = first.spec, second.spec
        if first.threat != "adaptive" or first.images != second.images or not (a.ball and b.ball):
            continue
        for model in ours.verdicts.keys() & theirs.verdicts.keys():
            mine = ours.verdicts[model].within(theirs.verdicts[model].index)
            other = theirs.verdicts[model].within(mine.index)
            if mine.robust.float().mean() - other.robust.float().mean() <= max(TOLERANCE, 1 / len(mine.index)):
                continue
            if a.ball == b.ball and (second.transfers or "square" in b.kind.function):
                yield f"Black-box beats white-box on {model}: {second.id} ({second.threat}) is below {first.id}."
            elif a.kind == b.kind and second.threat == "adaptive" and a.ball[0] == b.ball[0] and a.ball > b.ball:
                yield f"Accuracy rises with eps on {model}, from {second.id} to {first.id}: gradients may be masked."

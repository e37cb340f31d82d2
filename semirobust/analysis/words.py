"""What the study found, in words that need no paper."""

from collections.abc import Iterator
from typing import Any

from semirobust.analysis.findings import Finding, Rows, Score, percent

SHARED = {"normal": ("Normal model", "Acc_adv"), "robust": ("Robust model", "Acc*")}
EACH = {
    "joined": ("Robust front, normal back", "Acc_sr"),
    "tuned": ("Robust front, tuned back", "Acc~"),
    "normal-front": ("Control: normal front, tuned back", None),
    "clean-back": ("Control: back tuned without attacks", None),
    "random-back": ("Control: back tuned from random weights", None),
    "longer": ("Control: the robust model, trained for longer", None),
    "linear": ("Robust front, linear back", None),
    "linear, random": ("Control: linear back with random weights", None),
}


def _row(words: str, symbol: str | None, back: int | None, score: Score, key: str, images: str) -> dict[str, Any]:
    n, bounds = score.get("counts", {}).get(key, (None, None))  # a score that the first release saved has neither
    row = {"what": words, "back": back, "images": images, "n": n, "accuracy": percent(score[key])}
    row |= {"95% interval": bounds and f"{100 * bounds[0]:.1f}-{100 * bounds[1]:.1f}", "paper's name": symbol}
    return row | {"reliable": "yes" if score.get("reliable", True) or key == "clean" else "NO"}


def figures(findings: list[Finding], stored: bool) -> Rows:
    """Every test accuracy, with its count and interval."""

    def rows(words: str, symbol: str | None, back: int | None, score: Score) -> Iterator[dict[str, Any]]:
        yield _row(words, "Acc_norm" if symbol == "Acc_adv" else None, back, score, "clean", "clean")
        yield _row(words, symbol, back, score, "attacked", "stored attack" if stored else "attacked")
        if stored:
            yield _row(words, None, back, score, "white_box", "attacked directly")

    shared = [row for name, words in SHARED.items() for row in rows(*words, None, findings[0].scores[name])]
    each = ((words, f.depth, f.scores[name]) for f in findings for name, words in EACH.items() if name in f.scores)
    return shared + [row for words, depth, score in each for row in rows(*words, depth, score)]


def times(findings: list[Finding], seconds: float | None) -> Rows:
    """How much robustness each back regained, and how long it took beside the robust model's `seconds`."""
    return [
        {
            "back": finding.depth,
            "regained": percent(finding.scores["tuned"]["attacked"] / max(finding.scores["robust"]["attacked"], 1e-9)),
            "seconds": round(finding.best["seconds"], 1),
            "share of the robust model's time": percent(finding.best["seconds"] / seconds) if seconds else None,
        }
        for finding in findings
        if "seconds" in finding.best
    ]


def sentence(finding: Finding, layers: int, seconds: float | None, stored: bool) -> str:
    """The result for one back, of a network with that many layers."""
    robust, joined, tuned = (f"{finding.scores[name]['attacked']:.1%}" for name in ("robust", "joined", "tuned"))
    timed = seconds and "seconds" in finding.best
    took = (
        f" The back took {finding.best['seconds'] / (seconds or 1):.0%} of that model's training time." if timed else ""
    )
    attack = "the stored attack, which was made on another model," if stored else "attack"
    tuning = f"Behind the frozen robust front, tuning the last {finding.depth} of {layers} layers"
    return f"{tuning} took accuracy under {attack} from {joined} to {tuned}; the robust model keeps {robust}.{took}"

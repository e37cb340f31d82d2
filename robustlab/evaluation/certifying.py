"""Runs a battery entry that is a certificate, and sets its proved floor beside the attacked ceiling."""

import time
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from robustlab.attacks.core.checks import check_logits, is_right
from robustlab.attacks.core.victim import Ledger
from robustlab.certificates.api import classifier_for
from robustlab.data.split import Split
from robustlab.evaluation.battery import Entry
from robustlab.evaluation.checks import Done
from robustlab.evaluation.distances import curve_of
from robustlab.evaluation.metrics import VerdictMetric, Verdicts
from robustlab.evaluation.outcome import Outcome, spread
from robustlab.evaluation.scoring import Scorer, joined
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import gather, process_rank


def certify(scorer: Scorer, entry: Entry, data: Split, index: Tensor) -> Outcome:
    """The proofs for the images of `data` at `index`. `seconds` and `forward_passes` count the proofs alone.

    A battery's attacks never meet a masked or smoothed classifier, so its unproved images are attacked here.
    """
    classifier = classifier_for(entry.spec, scorer.whole, data.images.shape[2:], scorer.settings.seed)
    rank, processes = process_rank()
    mine, tally = index[rank::processes], VerdictMetric(scorer.device)
    radii, abstained, broken, seconds, passes = [], 0, 0, 0.0, 0
    with bar(entry.id, len(mine)) as progress:
        for batch in mine.split(scorer.whole.batch_size(data.images)) if len(mine) else []:
            images, labels = scorer.load(data[batch])
            check_logits(scorer.whole.model.logits[:1].expand(len(labels), -1), labels)
            started, before = time.perf_counter(), classifier.passes
            with torch.no_grad():
                proof = classifier.certify(images, labels)
            tally.update(batch.to(scorer.device), labels, proof.right, proof.proved)
            seconds, passes = seconds + time.perf_counter() - started, passes + classifier.passes - before
            if proof.radius is not None and proof.abstained is not None:
                radii.append(proof.radius.cpu())
                abstained += int(proof.abstained.sum())
            if classifier.attack_name and (open_ := proof.right & ~proof.proved).any():
                attacked = classifier.attack(scorer.whole.victim(entry.spec, Ledger()), images[open_], labels[open_])
                with torch.no_grad():
                    broken += int((~is_right(classifier(attacked), labels[open_])).sum())
            progress.update(len(batch))
    name, verdicts = classifier.prefix + scorer.variants[0], tally.verdicts()
    details: dict[str, Any] = {"forward_passes": sum(gather(passes)), "backward_passes": 0, "notes": [], "doubts": []}
    details |= {"seconds": round(seconds, 2), "random": False, "classifier": classifier.description}
    details |= {"confidence": classifier.confidence}
    if any(gather(bool(radii))):
        order = torch.cat([index[each::processes] for each in range(processes)]).argsort()
        curve = curve_of(joined(radii)[order], None if data.tracks is None else data.tracks[index])
        details |= {"norm": "l2", "abstained": sum(gather(abstained)), "certified_curve": curve}
    if classifier.attack_name:
        details["bounds"] = _bounds(verdicts, int(verdicts.clean.sum()) - sum(gather(broken)), [classifier.attack_name])
    clean = scorer.load(data[spread(index)])[0].cpu()
    return Outcome({name: verdicts}, {name: details}, clean, clean, [], [], {})


def against_attacks(entry: Entry, model: str, proved: Verdicts, done: Done) -> dict[str, Any]:
    """Further fields for the row of a model's own proof, from the battery's attacks that the certificate covers."""
    covered = [
        (other, outcome.verdicts[model])
        for other, outcome in done
        if other.images == entry.images and model in outcome.verdicts and entry.spec.certificate.covers(other.spec)
    ]
    clean = Verdicts(proved.index, proved.labels, proved.clean, proved.clean)
    standing = reduce(Verdicts.in_common, (verdicts for _, verdicts in covered), clean)
    common = proved.within(standing.index)
    doubts = ["An attack broke an image that was certified, so the proof is wrong."]
    return {
        "bounds": _bounds(common, int(standing.robust.sum()), [f"{other.id} ({other.threat})" for other, _ in covered]),
        "doubts": doubts * bool((common.robust & ~standing.robust).any()),
    }


def _bounds(proved: Verdicts, standing: int, attacks: list[str]) -> dict[str, Any]:
    n = len(proved.index)
    return {"n": n, "floor": int(proved.robust.sum()) / n, "ceiling": standing / n, "attacks": attacks}

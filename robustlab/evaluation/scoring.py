"""Runs one battery entry: makes the images that its threat calls for, and scores the model on them."""

import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import check_input
from robustlab.attacks.core.guard import seeded
from robustlab.attacks.core.spaces import size_of
from robustlab.attacks.core.victim import Ledger
from robustlab.attacks.prepared import Prepared
from robustlab.attacks.probing.ways import Model
from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.evaluation.battery import Entry
from robustlab.evaluation.metrics import VerdictMetric, Verdicts, interval
from robustlab.evaluation.outcome import Outcome, spread
from robustlab.evaluation.settings import Settings
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import gather, gather_rows, process_rank

MASKED = 0.1
"""A figure is doubted if gradient-free search broke more than this share of the images that gradients had left."""


Made = dict[str, tuple[Tensor, Tensor]]
"""By model, a batch's attacked images and whether the model is still right on each."""


@dataclass
class _Tally:
    """What one process has found out about one model under one entry."""

    verdicts: VerdictMetric
    distances: list[Tensor] = field(default_factory=list)
    reached: int = 0
    aimed: int = 0

    def success(self, entry: Entry) -> dict[str, Any]:
        """For a targeted attack, the share of images that it brought to their target, of those not of that class."""
        if entry.spec.target is None:
            return {}
        reached, aimed = sum(gather(self.reached)), sum(gather(self.aimed))
        return {
            "target": entry.spec.target,
            "success_rate": reached / max(aimed, 1),
            "success_interval": interval(reached, aimed),
        }


def joined(parts: list[Tensor]) -> Tensor:
    """Every process's batches, by rank."""
    return torch.cat(gather_rows(torch.cat(parts) if parts else None))


class Scorer:
    """Use inside `isolated`. Each process takes its share of the images, and they meet only when an entry ends."""

    def __init__(
        self,
        model: nn.Module,
        probe: Split,
        device: torch.device,
        settings: Settings,
        substitutes: Mapping[str, nn.Module],
        surrogate: Model | None = None,
    ) -> None:
        self.device, self.settings = device, settings
        images, labels = self.load(probe)
        self.whole = Prepared(model, images, labels, settings.calls, surrogate, settings.batch_size)
        self.main = self.whole.main or self.whole
        self.sources = {name: Prepared(copy.to(device).eval(), images, labels) for name, copy in substitutes.items()}
        self.variants = list(self.whole.verdicts(images, labels)) if self.whole.pipeline else ["main"]

    def score(self, entry: Entry, data: Split, index: Tensor, earlier: Outcome | None = None) -> Outcome:
        """The verdicts on the images of `data` at `index`. What `earlier`, at a smaller eps, broke stays broken."""
        direct = entry.threat == "adaptive" or (entry.threat == "main" and self.main is self.whole)
        models = {self.variants[0]: self.whole, "main": self.main} if direct else {}
        earlier = earlier if direct and not self.whole.random and entry.spec.target is None else None
        tallies = {name: _Tally(VerdictMetric(self.device)) for name in models or self.variants}
        ledgers: dict[str, Ledger] = defaultdict(Ledger)
        rank, processes = process_rank()
        # An attack that makes one pattern sees all the images on every process, and each keeps its share of the result.
        mine = index if entry.spec.kind.joint else index[rank::processes]
        share = slice(rank, None, processes) if entry.spec.kind.joint else slice(None)
        size = len(index) if entry.spec.kind.joint else self.whole.at_once(entry.spec, data.images, direct)
        wanted = index if self.settings.save_images else spread(index)
        positions, pictures, copied, started = [], [], 0, time.perf_counter()
        with bar(f"{entry.id} ({entry.threat})", len(mine)) as progress:
            for batch in mine.split(size) if len(mine) else []:
                images, labels = self.load(data[batch])
                right = self._verdicts(batch, images, labels, clean=True)
                goals = self.whole.goals(entry.spec, images, labels, self.settings.seed)
                if direct:
                    made = self._attack_directly(entry, models, batch, (images, labels, goals), right, ledgers, earlier)
                else:
                    made = self._attack_elsewhere(entry, batch, (images, labels, goals), right, ledgers["shared"])
                for name, (attacked, robust) in made.items():
                    tally = tallies[name]
                    tally.verdicts.update(
                        *(part[share] for part in (batch.to(self.device), labels, right[name], robust))
                    )
                    if entry.spec.target is not None:
                        reached = self._verdicts(batch, attacked, goals)[name]
                        tally.reached += int((reached & (goals != labels))[share].sum())
                        tally.aimed += int((goals != labels)[share].sum())
                    if entry.spec.kind.minimal:
                        moved = size_of(attacked - images, entry.spec.options["norm"])
                        missed = robust if entry.spec.target is None else ~reached
                        tally.distances.append(moved.where(~missed, torch.inf).cpu())
                if entry.threat in self.sources:
                    copied += int(self.sources[entry.threat].judge(images, labels, Ledger())[share].sum())
                positions.append(batch[share])
                pictures.append(made[self.variants[0]][0][share][torch.isin(batch[share], wanted)].cpu())
                progress.update(len(batch))
        shared: dict[str, Any] = {"seconds": round(time.perf_counter() - started, 2), "random": self.whole.random}
        if entry.threat in self.sources:
            shared["substitute_accuracy"] = sum(gather(copied)) / len(index)
        verdicts, order = {name: tally.verdicts.verdicts() for name, tally in tallies.items()}, joined(positions)
        details = {
            name: _details(gather(ledgers[name if direct else "shared"]), verdicts[name])
            | shared
            | tally.success(entry)
            for name, tally in tallies.items()
        }
        attacked = joined(pictures)[order[torch.isin(order, wanted)].argsort()]
        if earlier:
            lost = ~earlier.verdicts[self.variants[0]].within(wanted).robust
            attacked[lost] = earlier.attacked[lost]
        distances = {
            name: joined(tallies[name].distances)[order.argsort()] for name in tallies if entry.spec.kind.minimal
        }
        clean, labels = self.load(data[spread(index)])
        return Outcome(verdicts, details, clean.cpu(), attacked, *self._examples(clean, labels, attacked), distances)

    def _attack_directly(
        self,
        entry: Entry,
        models: Mapping[str, Prepared],
        batch: Tensor,
        given: tuple[Tensor, Tensor, Tensor],
        right: Mapping[str, Tensor],
        ledgers: Mapping[str, Ledger],
        earlier: Outcome | None,
    ) -> Made:
        (images, labels, goals), made, targeted = given, {}, entry.spec.target is not None
        for name, model in models.items():
            standing = ~self._verdicts(batch, images, goals)[name] & (goals != labels) if targeted else right[name]
            if earlier:
                standing = standing & earlier.verdicts[name].within(batch).robust.to(self.device)
            attacked, robust = model.adaptive(entry.spec, images, goals, standing, self.settings.seed, ledgers[name])
            if model.random or targeted:
                robust = self._verdicts(batch, attacked, labels)[name] & (right[name] | model.random)
            made[name] = attacked, robust
        return made

    def _attack_elsewhere(
        self,
        entry: Entry,
        batch: Tensor,
        given: tuple[Tensor, Tensor, Tensor],
        right: Mapping[str, Tensor],
        ledger: Ledger,
    ) -> Made:
        (images, labels, goals), source = given, self.sources.get(entry.threat, self.main)
        attacked = source.full_strength(entry.spec, images, goals, self.settings.seed, ledger)
        robust = self._verdicts(batch, attacked, labels)
        if entry.threat == "main" and not self.main.random:
            robust["main"] &= right["main"]
        return {name: (attacked, survived) for name, survived in robust.items()}

    @torch.no_grad()
    def _examples(self, clean: Tensor, labels: Tensor, attacked: Tensor) -> tuple[list[Tensor], list[list[int]]]:
        """For the gallery: a pipeline's views of the attacked images, and each image's label and two answers."""
        attacked, pipeline = spread(attacked).to(self.device), self.whole.pipeline
        answers = self.whole.model(torch.cat([clean, attacked])).argmax(1).chunk(2)
        views = pipeline.views(attacked.to(self.whole.model.dtype)) if pipeline else []
        return [view.float().cpu() for view in views], torch.stack([labels, *answers], 1).tolist()

    def _verdicts(self, batch: Tensor, images: Tensor, labels: Tensor, clean: bool = False) -> dict[str, Tensor]:
        """A random model meets a batch with one draw that no attack has seen: the same draw, clean and attacked."""
        draw = zlib.crc32(f"verdict {self.settings.seed} {int(batch[0])}".encode())
        with seeded(self.device, draw) if self.whole.random else nullcontext():
            return self.whole.verdicts(images, labels, clean)

    def load(self, batch: Split) -> tuple[Tensor, Tensor]:
        """The batch on the device, as float images and labels."""
        check_input(batch.images, batch.labels)
        images = as_float(batch.images.detach().to(self.device)).clamp(0, 1).contiguous()
        return images, batch.labels.to(self.device, torch.long, copy=True)


def _details(ledgers: list[Ledger], verdicts: Verdicts) -> dict[str, Any]:
    """A row's account of its attack, from every process's ledger."""
    notes = sorted({note for ledger in ledgers for note in ledger.notes})
    doubts = sorted({doubt for ledger in ledgers for doubt in ledger.doubts})
    broken = sum((ledger.broken for ledger in ledgers), Counter())
    notes += [f"The attack broke images through {way}." for way, _ in broken.most_common()]
    if queried := sum(ledger.queried for ledger in ledgers):
        notes.append("A gradient-free search broke images that gradients could not: gradients are masked.")
        if not doubts and queried > max(MASKED * (queried + int(verdicts.robust.sum())), 2):
            doubts.append(f"Only a gradient-free search broke {queried} images, so a longer one may break more.")
    return {
        "forward_passes": sum(ledger.forward for ledger in ledgers),
        "backward_passes": sum(ledger.backward for ledger in ledgers),
        "search_precision": "bf16" if any(ledger.reduced for ledger in ledgers) else "fp32",
        "notes": notes,
        "doubts": doubts,
    }

"""Runs one battery entry: makes the images that its threat calls for, and scores the model on them."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import check_input, check_logits, is_right
from robustlab.attacks.core.engine import Prepared
from robustlab.attacks.core.victim import Ledger
from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.evaluation.battery import Entry
from robustlab.evaluation.metrics import VerdictMetric
from robustlab.evaluation.outcome import Outcome, spread
from robustlab.evaluation.settings import Settings
from robustlab.models.pipeline import is_composite
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import gather, process_rank


class Scorer:
    """Use inside `isolated`. Each process takes its share of the images, and they meet only when an entry ends."""

    def __init__(
        self, model: nn.Module, probe: Split, device: torch.device, settings: Settings, copies: Mapping[str, nn.Module]
    ) -> None:
        self.model, self.device, self.settings = model, device, settings
        images, labels = self._load(probe)
        self.target = Prepared(model, images, labels, settings.calls)
        self.name = "pipeline" if is_composite(model) else "main"
        self.main = Prepared(model.main, images, labels) if is_composite(model) else self.target
        self.sources = {threat: Prepared(copy.to(device).eval(), images, labels) for threat, copy in copies.items()}
        self.variants = list(self._variants(images)) if is_composite(model) else ["main"]

    def score(self, entry: Entry, data: Split, index: Tensor) -> Outcome:
        direct = entry.threat == "adaptive" or (entry.threat == "main" and self.main is self.target)
        names = list(dict.fromkeys([self.name, "main"])) if direct else self.variants
        metrics = {name: VerdictMetric(self.device) for name in names}
        ledgers: dict[str, Ledger] = defaultdict(Ledger)
        rank, processes = process_rank()
        # An attack that makes one pattern sees all the images on every process, and each keeps its share of the result.
        mine = index if entry.spec.kind.joint else index[rank::processes]
        size = len(index) if entry.spec.kind.joint else self.settings.batch_size_for(data, self.device)
        kept: dict[int, Tensor] = {}
        copied, started = 0, time.perf_counter()
        with bar(f"{entry.id} ({entry.threat})", len(mine)) as progress:
            for batch in mine.split(size) if len(mine) else []:
                images, labels = self._load(data[batch])
                share = slice(rank, None, processes) if entry.spec.kind.joint else slice(None)
                clean = self._variants(images)
                for logits in clean.values():
                    check_logits(logits, labels)
                right = {name: is_right(logits, labels) for name, logits in clean.items()}
                if direct:
                    attacked, robust = self._attack_directly(entry, images, labels, right, ledgers)
                else:
                    attacked, robust = self._attack_elsewhere(entry, images, labels, ledgers["shared"])
                for name, metric in metrics.items():
                    survived = robust[name] & right[name] if entry.threat == name == "main" else robust[name]
                    parts = batch.to(self.device), labels, right[name], survived
                    metric.update(*(part[share] for part in parts))
                if entry.threat in self.sources:
                    copied += int(is_right(self.sources[entry.threat].model(images), labels)[share].sum())
                wanted = torch.isin(batch, index if self.settings.save_images else spread(index))
                kept |= dict(zip(batch[wanted].tolist(), map(torch.clone, attacked[wanted].cpu()), strict=True))
                progress.update(len(batch))
        details = {name: _details(gather(ledgers[name if direct else "shared"])) for name in names}
        shared: dict[str, Any] = {"seconds": round(time.perf_counter() - started, 2)}
        if entry.threat in self.sources:
            shared["substitute_accuracy"] = sum(gather(copied)) / len(index)
        kept = {position: image for part in gather(kept) for position, image in part.items()}
        attacked = torch.stack([kept[position] for position in sorted(kept)])
        views = self.model.views(spread(attacked).to(self.device)) if is_composite(self.model) else []
        return Outcome(
            {name: metric.verdicts() for name, metric in metrics.items()},
            {name: fields | shared for name, fields in details.items()},
            as_float(data.images[spread(index)].cpu()),
            attacked,
            [view.cpu() for view in views],
        )

    def _attack_directly(
        self, entry: Entry, images: Tensor, labels: Tensor, right: Mapping[str, Tensor], ledgers: Mapping[str, Ledger]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        results = {
            name: target.adaptive(entry.spec, images, labels, right[name], self.settings.seed, ledgers[name])
            for name, target in {self.name: self.target, "main": self.main}.items()
        }
        return results[self.name][0], {name: standing for name, (_, standing) in results.items()}

    def _attack_elsewhere(
        self, entry: Entry, images: Tensor, labels: Tensor, ledger: Ledger
    ) -> tuple[Tensor, dict[str, Tensor]]:
        source = self.sources.get(entry.threat, self.main)
        attacked = source.full_strength(entry.spec, images, labels, self.settings.seed, ledger)
        return attacked, {name: is_right(logits, labels) for name, logits in self._variants(attacked).items()}

    @torch.no_grad()
    def _variants(self, images: Tensor) -> dict[str, Tensor]:
        return self.model.variants(images) if is_composite(self.model) else {"main": self.model(images)}

    def _load(self, batch: Split) -> tuple[Tensor, Tensor]:
        check_input(batch.images, batch.labels)
        images = as_float(batch.images.detach().to(self.device)).clamp(0, 1).contiguous()
        return images, batch.labels.to(self.device, torch.long, copy=True)


def _details(ledgers: list[Ledger]) -> dict[str, Any]:
    return {
        "forward_passes": sum(ledger.forward for ledger in ledgers),
        "backward_passes": sum(ledger.backward for ledger in ledgers),
        "notes": sorted({note for ledger in ledgers for note in ledger.notes}),
    }

"""A battery as a Lightning callback."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DistributedSampler

from robustlab.attacks.prepared import CALLS
from robustlab.data.images import as_bytes
from robustlab.data.split import Split
from robustlab.data.spool import Spool
from robustlab.evaluation.api import as_split
from robustlab.evaluation.battery import Item, choose
from robustlab.evaluation.results import Results
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.report.metric_names import scalars
from robustlab.runtime.errors import NotFiniteError, require
from robustlab.runtime.lightning import pl, require_our_package
from robustlab.runtime.ranks import gather_rows, process_rank
from robustlab.training.module import model_in


def own_model(module: nn.Module) -> nn.Module:
    """What a callback attacks by default: the LightningModule itself, or the model inside one of ours."""
    return model_in(module)


class RobustAccuracy(pl.Callback):
    """Logs clean, robust and weighted accuracy after each validation and test, on the batches of the first loader.

    The names are `val/THREAT/ATTACK/MODEL/robust` and so on; `results` holds the latest rows. Training is the same with
    and without this callback.

    Args:
        attacks: SPECs such as `pgd:eps=8/255`.
        battery: A battery's name or file; `quick` if there are no `attacks` either.
        threat: For `attacks`; `adaptive` by default.
        model: Picks the module to attack out of the LightningModule, if that is not its own `forward`.
        surrogate: A differentiable imitation of the model, to search through as well.
        limit: Use a seeded sample of this many images, in place of the battery's own limits.
        seed: For that sample and for the attacks.
        batch_size: Images attacked at once on each device; by default chosen from the device and the image size.
        pi: The weight of robust accuracy in weighted robust accuracy.
        calls: Passes per image that an adaptive search may spend on a costly pipeline.

    Example:
        >>> trainer = L.Trainer(callbacks=[robustlab.RobustAccuracy(["pgd:eps=8/255,steps=10"], limit=500)])
    """

    def __init__(
        self,
        attacks: Iterable[Item] | None = None,
        *,
        battery: str | Path | None = None,
        threat: str | None = None,
        model: Callable[[Any], nn.Module] = own_model,
        surrogate: Callable[[Tensor], Tensor] | None = None,
        limit: int | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        pi: float = 0.5,
        calls: int = CALLS,
    ) -> None:
        self.entries, self.surrogate = choose(battery, attacks, threat, default="quick"), surrogate
        self.settings = Settings(limit, seed, batch_size, pi, calls)
        transfer = any(entry.transfers for entry in self.entries)
        require(not transfer, "the transfer threats need substitutes; run them with evaluate.py")
        limits = [self.settings.limit or entry.limit or 0 for entry in self.entries]
        self.model, self.limit = model, max(limits) if all(limits) else None
        self._samples = any(limits)
        self.results: Results | None = None
        self._seen: Spool | None = None
        self._room: int | None = None

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        require_our_package(trainer)

    def on_validation_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._start(trainer.val_dataloaders)

    def on_test_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._start(trainer.test_dataloaders)

    def on_validation_batch_start(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx or self._seen is None:
            return
        split = as_split(batch)[: self._room]
        if not len(split):
            return
        self._room = self._room and self._room - len(split)
        self._seen.add(split)
        if self.limit and len(self._seen) > 2 * self.limit:
            self._seen = self._sample(self._seen)

    on_test_batch_start = on_validation_batch_start

    def on_validation_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not trainer.sanity_checking:
            self._finish(pl_module, "val")
        self._seen = None

    def on_test_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._finish(pl_module, "test")

    def _start(self, loaders: Any) -> None:
        """A distributed sampler pads its last round with repeats, so count how many images are really this rank's."""
        if isinstance(loaders, dict):
            loaders = list(loaders.values())
        sampler = getattr(loaders[0] if isinstance(loaders, list | tuple) else loaders, "sampler", None)
        self._seen, self._room = Spool(), None
        if isinstance(sampler, DistributedSampler):
            self._room = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]

    def _sample(self, seen: Spool) -> Spool:
        """Order by a seeded hash of the pixels, so that neither ranks nor shuffling change which images are used."""
        split, seed = seen.split(), self.settings.seed
        keys = [zlib.crc32(image, seed) for chunk in split.chunks() for image in as_bytes(chunk.images).numpy()]
        return Spool(split[index] for index in torch.tensor(keys).argsort(stable=True)[: self.limit].split(64))

    def _from_every_rank(self) -> Iterator[Split]:
        chunks = self._seen.split().chunks() if self._seen else iter(())
        while True:
            mine = next(chunks, None)
            images, labels = (gather_rows(getattr(mine, part, None)) for part in ("images", "labels"))
            if not images:
                return
            yield from map(Split, images, labels)

    def _finish(self, module: pl.LightningModule, prefix: str) -> None:
        with torch.inference_mode(False):
            seen = self._seen if self._seen and process_rank()[1] == 1 else Spool(self._from_every_rank())
            data = (self._sample(seen) if self._samples else seen).split()
        self._seen = None
        try:
            self.results = run_battery(self.model(module), data, self.entries, self.settings, surrogate=self.surrogate)
        except NotFiniteError:
            if not module.global_step:
                raise
            raise NotFiniteError("training diverged: the logits are NaN or infinite; lower the learning rate") from None
        self.report(module, self.results, prefix)

    def report(self, module: pl.LightningModule, results: Results, prefix: str) -> None:
        """Log the figures. Override it to do something else with them."""
        values = {f"{prefix}/{name}": value for name, value in scalars(results).items()}
        module.log_dict(values, sync_dist=True, reduce_fx="min")  # every rank holds the same figures

"""The subnetwork study without a recipe: a normal model, a robust one, and a back tuned behind the frozen robust front.

The settings are those of `semirobust/demo`. The signs are drawn, so the figures are synthetic.
"""

import copy

import pytorch_lightning as pl

import datamodules
import robustlab
import semirobust

pl.seed_everything(0)
data, attack, augment = datamodules.DrawnSigns(batch_size=128), "pgd:eps=8/255,steps=2", robustlab.Augment()

normal = robustlab.Classifier("compact", width=16, contrast=True, augment=augment)
pl.Trainer(max_epochs=4, default_root_dir="runs/normal").fit(normal, datamodule=data)

robust = robustlab.Classifier(copy.deepcopy(normal.model), attack=attack, augment=augment)
pl.Trainer(max_epochs=8, default_root_dir="runs/robust").fit(robust, datamodule=data)

tuned = semirobust.Subnetwork(semirobust.joined(robust, normal, back=3), back=3, attack=attack, ramp=0, augment=augment)
pl.Trainer(max_epochs=3, callbacks=[robustlab.FrozenFrontCheck()], default_root_dir="runs/back").fit(tuned, data)

models = {
    "normal": normal.model,
    "robust": robust.model,
    "joined": semirobust.joined(robust, normal, 3),
    "tuned": tuned.model,
}
rows = {
    name: robustlab.evaluate(model, data.test_dataloader(), ["strong:eps=8/255"], limit=240).rows[0]
    for name, model in models.items()
}
for name, row in rows.items():
    print(f"{name} (synthetic): {row['clean']:.1%} clean, {row['robust']:.1%} under {row['attack']}")

"""KEMLP without a recipe: the main model, the sensors and the graph, each in a Trainer of its own.

The settings are those of `kemlp/demo`. The signs are drawn, so the figures are synthetic.
"""

import pytorch_lightning as pl

import datamodules
import kemlp
import robustlab

pl.seed_everything(0)
data = datamodules.DrawnSigns(batch_size=128)
augment = robustlab.Augment(warp=0.07, light=0.2, erase=0.25)

main = robustlab.Classifier("compact", width=16, contrast=True, smoothing=0.1, augment=augment)
pl.Trainer(max_epochs=6, default_root_dir="runs/main").fit(main, datamodule=data)

pipeline = kemlp.build_pipeline(main, "signs", width=16)
sensors = kemlp.SensorTraining(
    pipeline,
    "pgd:eps=8/255,steps=2",
    permissive_bias=8,
    preventative_bias=2,
    joint=4,
    weight_decay=0.1,
    augment=augment,
)
pl.Trainer(max_epochs=10, default_root_dir="runs/sensors").fit(sensors, datamodule=data)

# The graph learns how far to trust each sensor, so it needs images that they were not trained on.
graph = kemlp.GraphTraining(pipeline, "pgd:eps=8/255,steps=10")
pl.Trainer(max_epochs=10, default_root_dir="runs/graph").fit(graph, data.val_dataloader())

results = robustlab.evaluate(pipeline, data.test_dataloader(), ["strong:eps=8/255"], limit=240)
for row in results.rows:
    print(f"{row['model']} (synthetic): {row['clean']:.1%} clean, {row['robust']:.1%} under {row['attack']}")

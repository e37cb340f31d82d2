"""A picture of where on the image each local sensor finds its evidence."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from kemlp.model.certified import CertifiedPipeline
from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.report.pictures import save_png_and_pdf

COLUMNS, MOST_SENSORS, IMAGES = 7, 140, 32


@torch.no_grad()
def draw_evidence(pipeline: CertifiedPipeline, val: Split, path: Path, title: str) -> None:
    """For each rule's sensor, each window's part of its signal on images of its classes, less that on other images.

    It is drawn over the mean of the former, and saved as a PNG and a PDF.
    """
    sensors, rules = pipeline.sensors, pipeline.rules
    shown = [(index, sensor) for index, sensor in enumerate(rules.sensors) if not sensor.model][:MOST_SENSORS]
    samples = {int(label): as_float(val[val.labels == label].images) for label in val.labels.unique()}
    samples = {label: images[:: -(-len(images) // IMAGES)] for label, images in samples.items()}
    votes = {label: sensors.votes(images).mean(0) * sensors.shares() for label, images in samples.items()}
    rows = -(-len(shown) // COLUMNS)
    figure = Figure(figsize=(7.5, 1.35 * rows + 0.5), layout="constrained")
    figure.suptitle(
        f"{title}, validation images. Red windows say yes more on the rule's classes than on others.", size=8
    )
    panes = figure.subplots(rows, COLUMNS, squeeze=False).flatten()
    for axes in panes:
        axes.set_axis_off()
    first = (sensors.window - sensors.stride - 1) / 2
    last = first + sensors.side * sensors.stride
    for axes, (index, sensor) in zip(panes, shown, strict=False):
        sides = [[label for label in samples if (label in sensor.classes) == own] for own in (True, False)]
        axes.set_title(f"{sensor.kind}, {sensor.view}\n{sensor.sees}".replace("$", r"\$"), size=6)
        if all(sides):
            yes, no = (torch.stack([votes[label][:, index] for label in side]).mean(0) for side in sides)
            heat = ((yes - no) / (yes - no).abs().max().clamp_min(1e-12)).clamp_min(0).view(sensors.side, -1).numpy()
            axes.imshow(torch.cat([samples[label] for label in sides[0]]).mean((0, 1)).numpy(), cmap="gray")
            axes.imshow(heat * 0 + 1, "autumn_r", vmin=0, vmax=1, alpha=0.8 * heat, extent=(first, last, last, first))
            axes.set(xlim=(-0.5, pipeline.shape[2] - 0.5), ylim=(pipeline.shape[1] - 0.5, -0.5))
    save_png_and_pdf(figure, path)

"""What the columns of the report's tables mean. A study adds its own through the `robustlab.glossaries` entry point."""

from collections.abc import Iterable

from robustlab.runtime import registry

COLUMNS = {
    "attack": "The attack's name in the battery.",
    "threat": "Which model the attack was made on. adaptive: the whole model that is scored. main: a pipeline's main "
    "model. transfer: a substitute. none: no model. certified: no attack, but a proof that none of its kind succeeds.",
    "model": "The model that is scored. main is a single network, or a pipeline's main model.",
    "n": "The number of images.",
    "clean": "Accuracy without an attack.",
    "robust": "Accuracy under the attack. With several, the share of images that survive them all.",
    "95% interval": "Of the figure before it, for the images having been sampled.",
    "weighted": "The mean of clean and robust accuracy, weighted by the setting pi.",
    "paper": "The published figure for the same attack.",
    "target reached": "The share of images, not of the target class, that the attack brought to that class.",
    "reliable": "NO where a check suggests that the figure is too high. The notes say why.",
    "budget": "The norm and radius that the attacks kept to. all: every attack that was run, whatever its budget.",
    "attacks": "How many attacks an image had to survive.",
    "norm": "How a perturbation is measured, on pixels in [0, 1]. l0 counts the values changed.",
    "median distance": "Half of the images are misclassified within this distance. Those wrong when clean count as 0.",
    "not broken": "The share of images for which no misclassified image was found at any distance.",
    "certificate": "The certificate's name in the battery.",
    "floor": "The share of images that are proved right under every attack that the certificate covers.",
    "ceiling": "The share that the attacks which were tried left right. The true figure lies between the two.",
    "confidence": "The least chance that one image's proof holds. Below 100, the proof rests on random samples.",
    "abstained": "The number of images on which no class had a clear majority. They count as wrong.",
    "attacked by": "What made the ceiling. Where nothing did, it is the clean accuracy.",
    "classifier": "What the certificate is about. Run it with robustlab predict --certificate.",
    "run": "The run that is compared.",
    "against": "The run that it is compared with.",
    "difference": "Its robust accuracy minus the other's, in points, on the same images.",
    "p": "The chance of so large a difference if the two were equally robust: McNemar's exact test, or with several "
    "seeds or known tracks a paired t-test over images or tracks.",
}


def legend(header: Iterable[str]) -> dict[str, str]:
    """The meaning of each of those columns that has one."""
    known = dict(COLUMNS)
    for name in registry.names("glossaries"):
        known = registry.resolve("glossaries", name) | known
    return {name: known[name] for name in header if name in known}

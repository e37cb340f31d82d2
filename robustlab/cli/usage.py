"""The short help."""

import textwrap

from robustlab.attacks.table import ATTACKS
from robustlab.evaluation import BATTERIES, THREATS
from robustlab.runs.recipes import shipped_recipes

USAGE = {
    "train": """robustlab train [RECIPE | FILE.yaml] [--data.root DIR] [--out DIR] [--seed N] [--resume]
                [--trainer.devices N]
    Train a study, attack it and print the table. The default recipe is the first demo below.
    Any field of a recipe is a flag; 'robustlab train RECIPE --help' lists them.""",
    "evaluate": """robustlab evaluate RUN_DIR|FILE|HUB:NAME [--battery NAME|FILE.yaml] [--attack SPEC]...
                   [--threat NAME] [--data.root DIR] [--limit N] [--out DIR] [--trainer.devices N]
    Attack a run, a checkpoint, or a model from timm:, hf:, torchvision: or robustbench:.
    A SPEC is NAME:key=value,... such as pgd:eps=8/255,steps=1000.
    'robustlab evaluate RUN_DIR --help' lists every flag.""",
    "predict": """robustlab predict RUN_DIR|FILE.ckpt IMAGE... [--json]
    Classify images, or folders of them, and for a pipeline give the reasons.""",
    "compare": """robustlab compare RUN_DIR... [--format html|markdown|latex|csv] [--out FILE] [--names NAME...]
                  [--rename OLD=NEW...]
    Set runs or evaluations side by side, and test each against the first.
    Runs that differ only in --seed become a mean and an interval.""",
}


def usage(verb: str) -> str:
    """The short help for one verb, or for all of them."""
    lists = {
        "recipes": shipped_recipes(),
        "batteries": BATTERIES,
        "attacks": [*ATTACKS, "torchattacks.NAME"],
        "threats": THREATS,
    }
    lines = [
        textwrap.fill(f"{title + ':':11}{', '.join(names)}", 100, subsequent_indent=" " * 11, break_on_hyphens=False)
        for title, names in lists.items()
    ]
    return "\n\n".join([*([USAGE[verb]] if verb in USAGE else USAGE.values()), "\n".join(lines)])

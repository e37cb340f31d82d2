"""The German Traffic Sign Recognition Benchmark (Stallkamp et al., 2011)."""

from pathlib import Path
from typing import Literal

import torch

from datamodules.base import ImageData, held_out
from datamodules.gtsrb_layouts import download, read_layout
from datamodules.sign_names import KEMLP_IDS, NAMES
from robustlab.runtime.errors import require


class GTSRB(ImageData):
    """GTSRB, cropped to each sign's box.

    Args:
        root: The official layout, Kaggle's, or torchvision's folder. Without it, the full set is downloaded.
        classes: Class ids, in the model's order; `kemlp` for that paper's 12, or `all`.
        split: `tracks` holds whole physical signs out of the training set for validation. `paper` takes a fifth of the
            test images, as the KEMLP paper did, so one sign can be on both sides.
        val_share: The share of tracks held out.
        size: The side that images are resized to.
        batch_size: The total over all devices.

    Example:
        >>> data = datamodules.GTSRB("GTSRB", classes="all", batch_size=256)
    """

    name = "gtsrb"

    def __init__(
        self,
        root: Path | str | None = None,
        classes: list[int] | Literal["kemlp", "all"] = "kemlp",
        split: Literal["tracks", "paper"] = "tracks",
        val_share: float = 0.1,
        size: int = 32,
        batch_size: int = 128,
    ) -> None:
        super().__init__(batch_size)
        self.root, self.split, self.val_share, self._shape = root, split, val_share, (3, size, size)
        self.ids = list(KEMLP_IDS if classes == "kemlp" else range(len(NAMES)) if classes == "all" else classes)
        distinct = len(set(self.ids) & set(range(len(NAMES)))) == len(self.ids) >= 2
        require(distinct, f"data.classes must be two or more different ids from 0 to 42, not {classes}")
        self.class_names = [NAMES[number] for number in self.ids]

    def read(self) -> None:
        root = Path(self.root) if self.root else download()
        *listed, smaller = read_layout(root, set(self.ids))
        training, testing = ([s._replace(label=self.ids.index(s.label)) for s in samples] for samples in listed)
        missing = [self.ids[label] for label in sorted(set(range(len(self.ids))) - {s.label for s in training})]
        require(not missing, f"{root} has no training images of class ids {missing}")
        require(testing, f"{root} has no test images of these classes")
        train = self.decode(training, self._shape, "GTSRB's training set")
        test = self.decode(testing, self._shape, "its test set")
        if self.split == "paper":
            held = torch.zeros(len(test), dtype=torch.bool).index_fill(0, test.sample(len(test) // 5), True)
            self.train, self.val, self.test = train, test[held], test[~held]
        else:
            nameless = next((sample.path for sample in training if not sample.track), None)
            require(not nameless, f"{nameless}: the name does not end in TRACK_FRAME, so its sign cannot be held out")
            held = held_out(train.labels, [sample.track for sample in training], self.val_share)
            self.train, self.val, self.test = train[~held], train[held], test
        if smaller:
            self.note = "These are torchvision's GTSRB training images: 26,640 in all, where the full set has 39,209."

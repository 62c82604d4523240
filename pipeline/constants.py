"""The stage that regenerates the constants which ship in coloc/constants/."""

from pathlib import Path

import numpy as np

from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Runner
from coloc.datasets import record
from coloc.localizers import mewc
from coloc.settings import Mewc
from pipeline import data

FOLDER = Path("results/constants")
TRAINING = {"detector", "nms", "ranking", "k", "margin"}  # the settings that an embedding depends on


def embedding(name: str, settings: Mewc) -> np.ndarray:
    """The embedding for a variant: this stage's, unless the variant trains differently."""
    if settings.model_dump(include=TRAINING) == Mewc().model_dump(include=TRAINING):
        return np.load(FOLDER / f"triplet-{settings.backbone}.npy")
    return _train(name, settings)


def _train(name: str, settings: Mewc) -> np.ndarray:
    paths, truth = record.load_groups(data.place(name))["train"], record.load_truth(data.place(name))
    labels = (truth[truth["image"] == image] for image in paths)
    boxes = [(some[record.CORNERS].to_numpy(float), some["name"].tolist()) for some in labels]
    return mewc.train(list(paths.values()), boxes, settings, Runner())


def main(name: str) -> None:
    paths = record.load_groups(data.place(name))["train"]
    means = Runner().all([NETWORKS["dinov2"]], [*paths.values()], lambda f: f["tokens"].mean((0, 1), dtype=float))
    layers = {backbone: _train(name, Mewc.parse({"backbone": backbone}, name)) for backbone in ("vgg16", "resnet18")}
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.savetxt(FOLDER / "generic_mean.txt", np.mean(means, 0), "%.4f")  # from the pixels alone
    for backbone, layer in layers.items():
        np.save(FOLDER / f"triplet-{backbone}.npy", layer)

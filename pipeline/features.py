"""The stage that passes a data set through the networks, into the cache."""

import hashlib
from pathlib import Path

from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Runner
from coloc.datasets import record
from coloc.files import staged
from pipeline import data, params


def main(name: str) -> None:
    """Its output says what the cache now holds. A variant that needs more adds that by itself."""
    paths = sorted({path for group in record.load_groups(data.place(name)).values() for path in group.values()})
    wanted = ["dinov2", "detr", "vgg16", "resnet18"] + ["edges"] * (name != params.load().training)
    networks = [NETWORKS[network] for network in wanted]
    for network in networks:
        Runner().all([network], paths, len)
    digest = hashlib.sha256((data.place(name) / "groups.csv").read_bytes()).hexdigest()
    with staged(Path("work/features") / f"{name}.txt") as draft:
        draft.write_text("\n".join([digest, *(network.setting("cpu") for network in networks), ""]))

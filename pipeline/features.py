"""The stage that fills the cache ahead, so that a new variant starts from features. No other stage needs it."""

from functools import partial
from pathlib import Path

from coloc.backbones.networks import Network
from coloc.backbones.runner import Photo
from coloc.files import staged
from coloc.methods.base import Group
from pipeline import data, params


def _fill(network: Network, photo: Photo) -> None:
    photo.features(network)


def main(name: str) -> None:
    """For the networks of the variants that run on this data set, or that train on it."""
    chosen, entries = params.load(), data.load(name, data.subset_of(name), download=True).entries
    used = [
        one.method
        for one in chosen.variants.values()
        if one.on_benchmark and (name != chosen.training or one.family == "mewc")
    ]
    networks = list(dict.fromkeys(network for method in used for network in method.networks()))
    for network in networks:
        Group(list({entry.image: entry.source for entry in entries}.values()), name=network.name).all(
            partial(_fill, network)
        )
    with staged(Path("work/features") / f"{name}.txt") as draft:
        draft.write_text("".join(f"{network.name} at {network.area} pixels\n" for network in networks), newline="\n")

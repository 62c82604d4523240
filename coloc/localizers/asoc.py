"""ASOC, from its sources of saliency and co-saliency to a box."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from coloc import boxes, images
from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS, Network
from coloc.backbones.runner import Runner
from coloc.errors import ColocError, UnreadableImage
from coloc.grids import resize
from coloc.localizers import group
from coloc.localizers.baselines import SAMPLE
from coloc.localizers.group import Detection, Fitted
from coloc.methods import asoc
from coloc.methods.ddt import Projection
from coloc.parallel import each
from coloc.settings import Asoc

SOURCES = {  # name: the network, and which of its outputs
    "attention": ("dinov2", "attention"),
    "scda": ("vgg16", "last"),
    "ddt": ("dinov2", "tokens"),
    "ddt-vgg16": ("vgg16", "last"),
}
OwnMaps = Mapping[str, Path]  # "saliency" or "cosaliency": the file to use instead of a built-in source


def inputs(settings: Asoc) -> tuple[list[Network], partial[Features]]:
    """The networks that the settings need, and the function that keeps what ASOC reads of them."""
    used = {role: SOURCES[name] for role in ("saliency", "cosaliency") if (name := getattr(settings, role)) in SOURCES}
    names = ["edges", *sorted({network for network, _ in used.values()})]
    wanted = {role: (names.index(network), key) for role, (network, key) in used.items()}
    return [NETWORKS[name] for name in names], partial(_gather, wanted)


def _gather(wanted: dict[str, tuple[int, str]], *features: Features) -> Features:
    item = features[0] | {role: features[i][key] for role, (i, key) in wanted.items()}
    if "saliency" in item:
        item["saliency"] = np.atleast_3d(item["saliency"]).sum(-1, dtype=np.float32)
    return item


def maps(item: Features, projection: Projection | None, own: OwnMaps) -> list[np.ndarray]:
    """One image's saliency and co-saliency in [0, 1], at the size at which its edges were found."""
    shape, small = tuple(item["shape"].tolist()), {"saliency": item.get("saliency")}
    small["cosaliency"] = projection(item["cosaliency"]).clip(0) if projection else None
    full = {role: resize(values, shape) for role, values in small.items() if values is not None}
    for role, path in own.items():
        try:
            full[role] = np.array(images.read(path).rgb.convert("F").resize(shape[::-1], Image.Resampling.BILINEAR))
        except UnreadableImage as error:
            raise ColocError(f"the {role} map {path}: {error}") from error
    return [asoc.rescale(full[role]) for role in small]


def _box(settings: Asoc, projection: Projection | None, item: Features, own: OwnMaps) -> Detection:
    """The box scores how well the two reference boxes agree."""
    saliency, cosaliency = maps(item, projection, own)
    if settings.combine == "mediator":
        step = asoc.quadratic_program if settings.solver == "cvxpy" else asoc.closed_form
        z_s, z_c, _, path = asoc.mediate(
            saliency, cosaliency, item["extent"], settings.tolerance, settings.rounds, step
        )
    else:
        z_s, z_c = boxes.around(asoc.high(saliency)), boxes.around(asoc.high(cosaliency))
        path = [{"saliency": z_s, "cosaliency": z_c, "average": (z_s + z_c) / 2}[settings.combine]]
    detection = Detection.of(item, boxes.fractions(path[-1], saliency.shape), boxes.iou(z_s, z_c))
    detection.extra["rounds"] = len(path)
    return detection


def localize(
    sources: Sequence[images.Source], settings: Asoc, runner: Runner, own: Sequence[OwnMaps] = ()
) -> list[Detection]:
    """`own` gives each image's files for the sources that the settings name by a folder."""
    networks, gather = inputs(settings)

    def fit(items: Mapping[int, Features]) -> Fitted:
        built_in = settings.cosaliency in SOURCES
        box = partial(_box, settings, Projection([item["cosaliency"] for item in items.values()]) if built_in else None)
        detections = each(box, items.values(), (own[i] if own else {} for i in items))
        return Fitted(detections, lambda *features: box(gather(*features), {}))

    return group.run(sources, networks, runner, len(own) or SAMPLE, gather, fit)

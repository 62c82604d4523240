"""SCDA, DDT, DDT+ and the whole-image box."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Runner
from coloc.boxes import coverage
from coloc.images import Source
from coloc.localizers import group
from coloc.localizers.group import Detection, Fitted
from coloc.methods import ddt
from coloc.parallel import each
from coloc.settings import Baseline

SAMPLE = 2500  # images whose maps are held at once; every group of the papers' data sets fits


def _detection(features: Features, box: np.ndarray, response: np.ndarray) -> Detection:
    """A box scores the share of the positive response that it holds."""
    positive = response.clip(0).ravel()
    return Detection.of(features, box, coverage(box[None], response.shape) @ positive / (positive.sum() + 1e-9))


def _alone(method: str, features: Features) -> Detection:
    response = ddt.scda(features["last"])
    return _detection(features, ddt.box(response) if method == "scda" else group.WHOLE, response)


def _project(projections: dict[str, ddt.Projection], features: Features) -> Detection:
    responses = [project(features[name]) for name, project in projections.items()]
    return _detection(features, ddt.box(*responses), responses[0])


def localize(sources: Sequence[Source], settings: Baseline, runner: Runner) -> list[Detection]:
    networks = [NETWORKS[settings.backbone]]
    if settings.method in ("scda", "whole-image"):
        return [*map(group.settle, runner.map(networks, sources, partial(_alone, settings.method)))]
    layers = ["last", "before"] if settings.method == "ddt-plus" else ["last"]

    def fit(items: Mapping[int, Features]) -> Fitted:
        apply = partial(_project, {name: ddt.Projection([item[name] for item in items.values()]) for name in layers})
        return Fitted(each(apply, items.values()), apply)

    return group.run(sources, networks, runner, SAMPLE, lambda f: {k: f[k] for k in ["size", *layers]}, fit)

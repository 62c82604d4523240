"""The concepts of a group, strongest first, and the verdict on the group."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any as Consensus
from typing import NamedTuple

import numpy as np

from coloc.methods.consensus import presence
from coloc.methods.consensus.concept import Concept
from coloc.methods.consensus.discovery import discover
from coloc.methods.consensus.instances import Instance
from coloc.methods.consensus.steering import Hints
from coloc.methods.consensus.views import View

Sighting = tuple[list[Instance], np.ndarray]  # one image's instances, and their looks
Look = Callable[[Concept, Sequence[View]], list[Sighting]]


class Kind(NamedTuple):
    concept: Concept
    verdict: str
    sightings: list[Sighting]
    judged: presence.Presence
    masks: dict[int, np.ndarray]  # the clique's region in each image that it was fitted on


def kinds(views: Sequence[View], settings: Consensus, hints: Hints, look: Look) -> Iterator[Kind]:
    """Yield concepts of some distinct images without end. `look` applies a concept to images.

    In a group of two kinds, the second concept is the other kind. Otherwise it is what the images
    still share once the first is covered up, such as the riders of bicycles.
    """
    prior, everyone = [np.ones(len(view.regions.masks)) for view in views], np.ones(len(views), bool)

    def fit(among: np.ndarray, rivals: np.ndarray | None = None, hints: Hints = hints) -> Kind:
        chosen = np.flatnonzero(among).tolist()
        concept, masks = discover([views[i] for i in chosen], [prior[i] for i in chosen], settings, hints)
        sightings = look(concept, views)
        judged = presence.judge(_best_looks(sightings), among, rivals)
        verdict = "shared" if presence.coherent(_best_looks(sightings)[among]) else "nothing-in-common"
        concept = replace(concept, prototype=judged.prototype, threshold=float(np.float32(judged.threshold)))
        return Kind(concept, verdict, sightings, judged, dict(zip(chosen, masks, strict=True)))

    while True:
        found = [first := fit(everyone)]
        looks = _best_looks(first.sightings)
        rivals = presence.second_kind(
            looks, hints.example.inside.mean(0) - first.concept.centre if hints.example else None
        )
        rest = rivals if rivals.any() else ~first.judged.members
        if rest.sum() >= max(presence.FEWEST, 0.15 * len(views)) and (rivals.any() or first.verdict == "shared"):
            found, other = [fit(~rest, rivals)], fit(rest, ~rest, Hints())
            apart = other.verdict == "shared" and presence.apart(looks[~rest], _best_looks(other.sightings)[rest])
            if rivals.any() or apart:
                found = [kind._replace(verdict="mixed") for kind in (found[0], other)]
        for kind in found:
            yield kind
            for view, weights in zip(views, prior, strict=True):
                hot = kind.concept.heat(view.features) > 0.7
                weights *= (1 - view.regions.average(hot)).clip(0.03) ** 2
                weights *= view.regions.salience  # or else the background would be next


def _best_looks(sightings: Sequence[Sighting]) -> np.ndarray:
    return np.array([looks[0] for _, looks in sightings])

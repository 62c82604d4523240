"""Fit one class on a sample of images: its concept, who holds it, and the verdict on the group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coloc import boxes
from coloc.backbones.runner import Photo
from coloc.grids import resize, unit
from coloc.images import Frame
from coloc.methods.base import Group
from coloc.methods.consensus import discovery, instances, kinds, presence, scenes
from coloc.methods.consensus.concept import Category
from coloc.methods.consensus.regions import Regions
from coloc.methods.consensus.views import View
from coloc.parallel import each

if TYPE_CHECKING:
    from coloc.methods.consensus import Consensus

COVERED = 0.7  # the score from which a patch belongs to an earlier concept, and is covered up for the next
STANDS_OUT = 0.85  # the `blending` under which an image's most salient region is an object by itself
MATCHED = 0.25  # the share of the negatives that must have a match for a region. Less trusts them to be clean
ALARMS = 0.3  # the share of the negatives that a concept may be found in, before the runner-up takes its place
STANDING = 0.75  # of the usual peak score, from which a frame without change holds the object. Lower takes a parked car
EXAMINED = 60  # images on which the group's verdict rests. More only cost time


class Kind(NamedTuple):
    """A class as it was found in a sample."""

    category: Category
    members: np.ndarray  # the images that hold it
    embeddings: np.ndarray  # of each image's best box
    boxes: np.ndarray  # those boxes, in fractions


def draw(method: Consensus, group: Group, among: Sequence[int]) -> list[Photo]:
    """At most `method.sample` distinct images that are not blank. Where most are copies, more are drawn."""
    order, kept = group.shuffled(among), dict[int, Photo]()
    for first in range(0, len(order), method.sample):
        held = group.hold(method, [*kept, *order[first : first + method.sample]])
        usable = [(index, photo) for index, photo in held.items() if not method.described(photo).is_blank]
        views = [method.described(photo) for _, photo in usable]
        kept = dict(usable[k] for k in scenes.distinct(views, method.generic_mean())[: method.sample]) if views else {}
        if len(kept) >= method.sample / 2:
            break
    return list(kept.values())


def _weighed(logo: np.ndarray, view: View, change: np.ndarray | None) -> tuple[Regions, np.ndarray]:
    """An image's regions and their weights. What moves or changes is a region too, and counts before what stays."""
    signs = [resize(sign, view.grid) for sign in (view.motion, change) if sign is not None and sign.any()]
    lively, regions = np.max(signs, 0) if signs else 1 - resize(logo, view.grid), view.regions
    if signs and (pieces := boxes.components(lively > 0.5)[0].ravel()).any():
        largest = np.argsort(-np.bincount(pieces)[1:], kind="stable")[:3] + 1
        regions = regions.extended(pieces == largest[:, None], view.tokens)
    return regions, scenes.STILL + (1 - scenes.STILL) * regions.average(lively)


class Sample:
    """Some distinct images, with a weight for each of their regions."""

    def __init__(self, method: Consensus, photos: Sequence[Photo], negatives: Sequence[View] = ()) -> None:
        self.method, self.photos, self.negatives = method, photos, list(negatives)
        self.views: list[View] = [method.described(photo) for photo in photos]
        self.everyone = np.ones(len(photos), bool)
        changes, logo = scenes.changes(self.views, method.generic_mean()), scenes.overlay(self.views)
        self.empty = np.array([change is not None and not change.any() for change in changes])
        if self.empty.all():
            self.empty, changes = ~self.everyone, [None] * len(changes)
        if method.motion:  # a video has its optical flow, which does not take a slow pan for a change
            changes = [None if isinstance(p.source, Frame) else c for p, c in zip(photos, changes, strict=True)]
        self.regions, self.priors = map(list, zip(*each(partial(_weighed, logo), self.views, changes), strict=True))
        if self.negatives:
            self._hold_back_negatives()

    def _hold_back_negatives(self) -> None:
        """A region counts little if a good share of the images without the object have a match for it."""
        centre = (np.mean([view.mean for view in self.views], 0) + self.method.generic_mean()) / 2
        elsewhere = each(lambda view: unit(view.regions.means - centre), self.negatives)
        others, starts = np.concatenate(elsewhere), np.cumsum([0, *map(len, elsewhere[:-1])])
        for regions, prior in zip(self.regions, self.priors, strict=True):
            matches = np.maximum.reduceat(unit(regions.means - centre) @ others.T, starts, 1)
            prior *= (1 - np.quantile(matches, 1 - MATCHED, 1)).clip(0.01)

    def fit(self, among: np.ndarray, rivals: np.ndarray | None = None) -> Kind:
        """The concept of some of the images, tried on all."""
        chosen, generic = np.flatnonzero(among).tolist(), self.method.generic_mean()
        views, priors = [self.views[i] for i in chosen], [self.priors[i] for i in chosen]
        centre = (np.mean([view.mean for view in views], 0) + generic) / 2
        masks = discovery.choose(
            [self.regions[i] for i in chosen], priors, centre, self.method.salience, self.method.grow
        )
        return self.settle(dict(zip(chosen, masks, strict=True)), rivals)

    def settle(self, masks: Mapping[int, np.ndarray], rivals: np.ndarray | None = None) -> Kind:
        """From a mask in some of the images to the concept, its members and its verdict."""
        among, generic = np.isin(np.arange(len(self.views)), list(masks)), self.method.generic_mean()
        without = [*self.negatives, *(self.views[i] for i in np.flatnonzero(self.empty & ~among))]
        views = [self.views[i] for i in masks]
        weights, offset = discovery.discriminant(
            views + without, [*masks.values(), *(np.zeros(np.prod(view.grid), bool) for view in without)]
        )
        category = self.method.examine(Category(weights, offset, generic, 0 * generic), views[:EXAMINED])
        located = each(partial(self.method.locate, category), self.views)
        embeddings = np.array([one.embeddings[0] for one in located])
        judged = presence.judge(embeddings, among, self._vacant(category, among) if rivals is None else rivals)
        category = replace(
            category,
            prototype=embeddings[judged.members].mean(0),
            threshold=float(np.float32(judged.threshold)),
            bar=float(np.float32(judged.bar)),
            verdict=category.verdict if presence.coherent(embeddings[among]) else "nothing-in-common",
            members=frozenset(self.photos[i].digest for i in np.flatnonzero(judged.members).tolist()),
        )
        return Kind(category, judged.members, embeddings, np.array([one.boxes[0] for one in located]))

    def _vacant(self, category: Category, among: np.ndarray) -> np.ndarray:
        """The frames in which nothing changes, less those in which the object merely stands still."""
        if not (unchanged := self.empty & ~among).any():
            return unchanged
        peaks = np.array(each(lambda view: category.score_map(view).max(), self.views))
        return unchanged & (peaks < STANDING * np.median(peaks[among]))

    def kinds(self) -> list[Kind]:
        """The kinds of object in the sample, commonest first. Usually there is one."""
        first = self.fit(~self.empty)
        first = self._among_empty_scenes(first) or first
        parts, found = self._parts(first, ~self.empty), list[np.ndarray]()
        rest = ~self.empty & ~np.any(parts, 0)
        while first.category.verdict == "shared" and kinds.enough(rest.sum(), len(rest)):
            other = self.fit(rest, ~rest)
            found = self._parts(other, rest)
            if other.category.verdict != "shared" or not all(
                kinds.apart(first.embeddings[parts[0]], other.embeddings[part]) for part in found
            ):
                break
            parts, rest = parts + found, rest & ~np.any(found, 0)
        if len(parts) == 1:
            return [first]
        refitted = [self.fit(part, np.any(parts, 0) & ~part) for part in sorted(parts, key=np.sum, reverse=True)]
        objects = [kind for kind in refitted if kind.category.verdict == "shared"]
        if len(objects) < 2:
            return objects or [first]
        return [kind._replace(category=replace(kind.category, verdict="mixed")) for kind in objects]

    def _parts(self, kind: Kind, among: np.ndarray) -> list[np.ndarray]:
        """A concept may cover several kinds, such as all animals."""
        members = np.flatnonzero(among & (kind.embeddings @ kind.category.prototype >= kind.category.threshold))
        members = members if len(members) else np.flatnonzero(among)
        parts = kinds.separate(kind.embeddings[members], len(among))
        return [np.isin(np.arange(len(among)), members[part]) for part in parts]

    def _among_empty_scenes(self, first: Kind) -> Kind | None:
        """Where most images share only a landscape: the concept of the few in which something stands out."""

        def stands_out(view: View) -> bool:
            mask = view.regions.masks[(view.regions.wholeness * view.regions.salience).argmax()]
            return presence.blending(view, mask.reshape(view.grid), self.method.generic_mean()) < STANDS_OUT

        few = np.array(each(stands_out, self.views)) & ~self.empty
        rest = [self.views[i] for i in np.flatnonzero(~few & ~self.empty)][:EXAMINED]
        if few.sum() < kinds.FEWEST or not rest:
            return None
        if first.category.verdict == "shared" and (
            len(rest) < few.sum() or self.method.examine(replace(first.category, strength=0), rest).verdict == "shared"
        ):
            return None
        kind = self.fit(few)
        holds = kind.category.verdict == "shared" and kinds.FEWEST <= kind.members.sum() <= 2 * few.sum()
        return kind if holds and kind.members[few].mean() > 0.5 else None

    def cover(self, kind: Kind) -> None:
        """Hold back a concept's regions, so that the next fit finds what else the images share."""
        for view, regions, prior in zip(self.views, self.regions, self.priors, strict=True):
            free = 1 - regions.average(instances.relative(kind.category.score_map(view)) > COVERED)
            prior *= free.clip(scenes.STILL) ** 2 * regions.salience  # or else the background would be next

    def _false_alarms(self, kind: Kind) -> float:
        """The share of the negatives in which a concept would be found."""
        best = [one.embeddings[0] for one in each(partial(self.method.locate, kind.category), self.negatives)]
        return float(np.mean(np.array(best) @ kind.category.prototype >= kind.category.bar))

    def ranked(self, count: int) -> list[Kind]:
        """The first `count` concepts: each kind of object, and then what the images still share, such as riders."""
        found, priors = self.kinds(), [prior.copy() for prior in self.priors]
        if alarming := bool(self.negatives) and self._false_alarms(found[0]) > ALARMS:
            count = max(count, 2)
        for kind in found if len(found) < count else []:
            self.cover(kind)
        while len(found) < count:
            found.append(self.fit(~self.empty))
            self.cover(found[-1])
        self.priors = priors
        if alarming and found[1].category.verdict == "shared" and self._false_alarms(found[1]) <= ALARMS:
            found[:2] = found[1], found[0]
        return found

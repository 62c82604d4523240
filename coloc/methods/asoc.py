"""ASOC: a mediator box between saliency and co-saliency (Jerripothula and Mukherjee 2021, section 3).

Maps are (h, w) arrays in [0, 1]. Boxes are in their pixels, as x0, y0, x1, y1: the paper's l, t, r, b.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from PIL import Image
from pydantic import Field, field_validator
from skimage.filters import threshold_otsu

from coloc import boxes, images
from coloc.backbones.cache import Features
from coloc.backbones.networks import EDGES, NETWORKS, Network, Transformer, transformer
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.grids import resize
from coloc.methods.base import Group, Method, Model
from coloc.methods.ddt import SAMPLE, Projection

Step = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
SOURCES = {  # for each role, the built-in maps, and the network output that each is made of. `last` is VGG-16's
    "saliency": {"attention": "attention", "scda": "last"},
    "cosaliency": {"ddt": "tokens", "ddt-vgg16": "last"},
}


class Mediation(NamedTuple):
    saliency: np.ndarray  # the reference box z^s
    cosaliency: np.ndarray  # the reference box z^c
    prior: np.ndarray  # the map A
    path: list[np.ndarray]  # the mediator after each round; the last is the answer


def rescale(values: np.ndarray) -> np.ndarray:
    """Stretch a map to [0, 1]. A flat one becomes 0."""
    return (values - values.min()) / (np.ptp(values) or 1)


def high(values: np.ndarray) -> np.ndarray:
    """The pixels above Otsu's threshold. The box around them is the map's reference box."""
    return values > threshold_otsu(values)


def quality(values: np.ndarray, above: np.ndarray) -> float:
    """QCCE's score in (0, 1]: how little the normal densities of the high pixels and of the others overlap."""
    levels = np.linspace(0, 1, 256)
    if not above.any() or above.all():
        return float(1 / (1 + np.log10(1 + len(levels))))  # as two densities that coincide

    def density(side: np.ndarray) -> np.ndarray:
        spread = max(side.std(), 1 / 512)
        return np.exp(-0.5 * ((levels - side.mean()) / spread) ** 2) / spread / np.sqrt(2 * np.pi)

    foreground, background = density(values[above]), density(values[~above])
    # The sum with the cut at each level. It is least where the densities cross, or else at an end.
    overlap = foreground.cumsum() + background.sum() - background.cumsum()
    return float(1 / (1 + np.log10(1 + max(overlap.min(), 0))))


def object_prior(saliency: np.ndarray, cosaliency: np.ndarray, high_s: np.ndarray, high_c: np.ndarray) -> np.ndarray:
    """Eq. 2: saliency, mixed with co-saliency by their qualities where only co-saliency is high."""
    q_s, q_c = quality(saliency, high_s), quality(cosaliency, high_c)
    mixed = (q_s * saliency + q_c * cosaliency) / (q_s + q_c)
    return np.where(high_c & ~high_s, mixed, saliency)


def costs(anchor: np.ndarray, references: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Eq. 3 and 4: the diagonal of M for each of (k, 4) boxes. The rest of M is log 1 = 0."""
    deviation = np.maximum(np.abs(references - anchor), 0.5) / np.tile(size, 2)
    return -boxes.iou(anchor, references)[:, None] * np.log(deviation)


def closed_form(references: np.ndarray, weights: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """The minimum of Eq. 1, which is separable but for the gap of one pixel between opposite sides."""
    total = weights.sum(0)
    mean = (weights * references).sum(0) / total
    start, end = np.maximum(mean[:2], extent[:2]), np.minimum(mean[2:], extent[2:])
    # Where the sides would come closer than the gap, they move as one.
    joint = (total[:2] * mean[:2] + total[2:] * (mean[2:] - 1)) / (total[:2] + total[2:])
    joint = joint.clip(extent[:2], extent[2:] - 1)
    return np.where(np.tile(end - start >= 1, 2), np.hstack([start, end]), np.hstack([joint, joint + 1]))


def quadratic_program(references: np.ndarray, weights: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Eq. 1 as the paper states it."""
    import cvxpy  # takes a second

    z = cvxpy.Variable(4)
    cost = sum(m @ cvxpy.square(z - box) for box, m in zip(references, weights, strict=True))
    constraints = [z[2:] >= z[:2] + 1, z[:2] >= extent[:2], z[2:] <= extent[2:]]
    cvxpy.Problem(cvxpy.Minimize(cost), constraints).solve(cvxpy.HIGHS)
    return np.asarray(z.value)


def mediate(
    saliency: np.ndarray,
    cosaliency: np.ndarray,
    extent: np.ndarray,
    tolerance: float = 2,
    rounds: int = 30,
    step: Step = closed_form,
) -> Mediation:
    """Start from the co-saliency box, and solve Eq. 1 until the squared move is below `tolerance`.

    `extent` is the box around the image's edges. The mediator stays put where Eq. 3 gives no costs.
    """
    high_s, high_c = high(saliency), high(cosaliency)
    z_s, z_c, prior = boxes.around(high_s), boxes.around(high_c), object_prior(saliency, cosaliency, high_s, high_c)
    labels, regions = boxes.components(high(prior))
    mediator, path = z_c, []
    for _ in range(rounds):
        (x0, y0), (x1, y1) = np.floor(mediator[:2]).astype(int), np.ceil(mediator[2:]).astype(int)
        touched = np.bincount(labels[y0:y1, x0:x1].ravel(), minlength=len(regions) + 1)[1:] > 0
        previous, references = mediator, np.array([z_c, z_s, mediator])
        if touched.any():
            weights = costs(boxes.enclose(regions[touched]), references, saliency.shape[::-1])
            mediator = step(references, weights, extent) if weights.any(0).all() else mediator
        path.append(mediator)
        if ((mediator - previous) ** 2).sum() < tolerance:
            break
    return Mediation(z_s, z_c, prior, path)


def own_map(folder: Path, photo: Photo) -> Path:
    """A user's map of an image is FOLDER/CLASS/IMAGE.png or FOLDER/IMAGE.png, or in any other image format."""
    name = PurePosixPath(photo.name)
    stem = name.with_suffix("") if name.suffix.lower() in images.SUFFIXES else name
    places = folder / photo.folder / stem, folder / stem
    endings = [case(suffix) for suffix in [".png", *sorted(images.SUFFIXES)] for case in (str.lower, str.upper)]
    for path in (Path(f"{place}{ending}") for place in places for ending in endings):
        if path.is_file():
            return path
    raise ColocError(f"there is no map {places[0]}.png or {places[1]}.png")


class Asoc(Method):
    protocol = "union"

    saliency: str = "attention"  # one of SOURCES, or a folder of maps
    cosaliency: str = "ddt"
    backbone: Transformer = "dinov2"  # behind `attention` and `ddt`
    combine: Literal["mediator", "saliency", "cosaliency", "average"] = "mediator"
    solver: Literal["closed-form", "cvxpy"] = "closed-form"
    tolerance: Annotated[float, Field(gt=0)] = 2
    rounds: Annotated[int, Field(ge=1, le=1000)] = 30

    @field_validator(*SOURCES)
    @classmethod
    def _known(cls, value: str, context: Any) -> str:
        if value not in SOURCES[context.field_name] and not Path(value).is_dir():
            raise ValueError(f"expected {' or '.join(SOURCES[context.field_name])}, or a folder of maps")
        return value

    def _outputs(self) -> dict[str, str]:
        """The network output for each role that has a built-in source."""
        return {role: known[getattr(self, role)] for role, known in SOURCES.items() if getattr(self, role) in known}

    def _network(self, output: str) -> Network:
        return NETWORKS["vgg16"] if output == "last" else transformer(self.backbone)

    def supervision(self) -> str:
        if self.inputs():
            return "as your maps"
        if "last" in self._outputs().values():
            return "ImageNet labels"
        return "none" if "dino" in self.backbone else f"as {self.backbone}"

    def networks(self) -> list[Network]:
        return [EDGES, *dict.fromkeys(map(self._network, self._outputs().values()))]

    def inputs(self) -> list[Path]:
        return [Path(getattr(self, role)) for role in SOURCES if role not in self._outputs()]

    def describe(self, photo: Photo) -> Features:
        """The `extent` of the edges in an image of `shape`, and what the built-in sources read."""
        features = {network: photo.features(network) for network in self.networks()}
        read = {role: features[self._network(output)][output] for role, output in self._outputs().items()}
        if "saliency" in read:
            read["saliency"] = np.atleast_3d(read["saliency"]).sum(-1, dtype=np.float32)
        return features[EDGES] | read

    def fit(self, group: Group) -> Mediator:
        if "cosaliency" not in self._outputs():
            return Mediator(self, None)
        sample = group.sample(self, SAMPLE).values()
        return Mediator(self, Projection([self.described(photo)["cosaliency"] for photo in sample]))


@dataclass
class Mediator(Model):
    method: Asoc
    projection: Projection | None  # the group's co-saliency

    def maps(self, photo: Photo) -> list[np.ndarray]:
        """An image's saliency and co-saliency in [0, 1], at the size at which its edges were found."""
        read, maps = self.method.described(photo), []
        height, width = read["shape"].tolist()
        for role in SOURCES:
            if role in read:
                small = self.projection(read[role]).clip(0) if role == "cosaliency" and self.projection else read[role]
                maps.append(resize(small, (height, width)))
                continue
            path = own_map(Path(getattr(self.method, role)), photo)
            try:
                grey = images.read(path).rgb.convert("F")
            except UnreadableImage as error:
                raise ColocError(f"the {role} map {path}: {error}") from error
            maps.append(np.array(grey.resize((width, height), Image.Resampling.BILINEAR)))
        return [*map(rescale, maps)]

    def predict(self, photo: Photo) -> Detections:
        """The box scores how well the two reference boxes agree."""
        method, read, (saliency, cosaliency) = self.method, self.method.described(photo), self.maps(photo)
        if method.combine == "mediator":
            step = quadratic_program if method.solver == "cvxpy" else closed_form
            z_s, z_c, _, path = mediate(saliency, cosaliency, read["extent"], method.tolerance, method.rounds, step)
        else:
            z_s, z_c = boxes.around(high(saliency)), boxes.around(high(cosaliency))
            path = [{"saliency": z_s, "cosaliency": z_c, "average": (z_s + z_c) / 2}[method.combine]]
        box, agreement = boxes.fractions(path[-1], saliency.shape), float(boxes.iou(z_s, z_c))
        return Detections.predicted(read["size"], box, agreement, doubt=1 - agreement, extra={"rounds": len(path)})

"""A concept: what a group of images shares, in a form that boxes it in any one image, and that can be saved."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from coloc.backbones.networks import PATCHES, transformer
from coloc.errors import ColocError
from coloc.files import check_writable, staged
from coloc.grids import floats
from coloc.methods.consensus.views import View

FORMAT, FORMATS = "coloc-concept-2", ("coloc-concept-1", "coloc-concept-2")
VECTORS = ("weights", "centre", "prototype")
NUMBERS = ("offset", "threshold", "bar", "strength")
TUNED = ("offset", "size", "spread", "bar", "trust")
WIDTH = 384  # of DINOv2's tokens


class Located(NamedTuple):
    """One class's instances in one image, best first. There is at least one."""

    boxes: np.ndarray  # (k, 4) in fractions
    strengths: np.ndarray  # (k,)
    embeddings: np.ndarray  # (k, d)
    agreement: np.ndarray  # (k,) how well another opinion supports each, from 0 to 1
    objectness: np.ndarray  # (k,) the head's, or 1


@dataclass(frozen=True, eq=False)
class Tuned:
    """A box head that was tuned for one class, and a discriminant at the scale at which it sees that class."""

    head: Mapping[str, np.ndarray]
    weights: np.ndarray
    offset: float
    size: float  # the root of a typical box's area: in pixels, or if at most 1, as a share of the image's
    spread: float  # of its logarithm to base 2
    bar: float = 1.0  # the strength from which a box is found
    trust: float = 1.0  # its share in the class's boxes; the rest is Consensus's. With 0, its own are shown as unsure
    memo: dict[str, Any] = field(default_factory=dict, repr=False)  # for the head as a network; not saved


@dataclass(frozen=True, eq=False)
class Category:
    """One class: a linear discriminant over tokens, what its instances look like, and perhaps a head of its own."""

    weights: np.ndarray  # a patch scores token . weights - offset
    offset: float
    centre: np.ndarray  # an embedding is a mean token less the centre, at unit length
    prototype: np.ndarray  # the mean embedding; a box's likeness is its embedding . prototype
    threshold: float = 0.0  # an image whose best box is less alike is absent,
    bar: float = 0.0  # and below this it is unsure
    strength: float = 0.0  # of a typical best box under the shipped head; 0 if that head is not used
    verdict: str = "shared"
    tuned: Tuned | None = None
    members: frozenset[str] = frozenset()  # the digests of the images behind the prototype; not saved

    def score_map(self, view: View) -> np.ndarray:
        return floats(view.features["tokens"]) @ self.weights - np.float32(self.offset)

    def status(self, likeness: float) -> str:
        """Of an image whose best box is so alike."""
        if likeness < self.threshold or self.verdict == "nothing-in-common":
            return "absent"
        return "unsure" if likeness < self.bar or self.verdict == "unsure" else "found"

    def likeness(self, embeddings: np.ndarray, digest: str = "") -> np.ndarray:
        """Of one image's boxes, best first. No image vouches for itself."""
        likeness, count = embeddings @ self.prototype, len(self.members)
        if count > 1 and digest in self.members:
            likeness = (count * likeness - embeddings @ embeddings[0]) / (count - 1)
        return likeness


@dataclass(frozen=True, eq=False)
class Concept:
    """The classes that a fit found, by name, with the backbone and the number of patches that it was fitted at."""

    classes: Mapping[str, Category]
    backbone: str = "dinov2"
    patches: int = PATCHES

    def __bool__(self) -> bool:
        return bool(self.classes)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, which holds numbers and no code. It replaces no file but a concept."""
        if not self:
            raise ColocError("these images gave no concept to save")
        check_target(path := Path(path).expanduser())
        arrays, listed = dict[str, np.ndarray](), []
        for k, (name, category) in enumerate(self.classes.items()):
            arrays |= {f"{k}.{key}": np.array(getattr(category, key), np.float32) for key in VECTORS + NUMBERS}
            if tuned := category.tuned:
                arrays |= {f"{k}.tuned.{key}": np.array(getattr(tuned, key), np.float32) for key in ("weights", *TUNED)}
                arrays |= {f"{k}.head.{key}": values for key, values in tuned.head.items()}
            listed.append({"name": name, "verdict": category.verdict})
        about = {
            "format": FORMAT,
            "backbone": self.backbone,
            "patches": str(self.patches),
            "classes": json.dumps(listed),
        }
        with staged(path) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, about))

    @classmethod
    def load(cls, path: str | Path) -> Concept:
        """Of either format. The one class of format 1 has no name."""
        try:
            with safetensors.safe_open(Path(path).expanduser(), "numpy") as file:
                about, arrays = file.metadata() or {}, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if about.get("format") not in FORMATS:
                raise ColocError(f"{path}: its format is {about.get('format')}, and this version reads up to {FORMAT}")
            if about["format"] != FORMAT:
                return cls({"": _category(arrays, "shared", WIDTH)})
            backbone, patches = transformer(about["backbone"]).name, int(about["patches"])
            width = WIDTH if backbone == "dinov2" else len(arrays["0.weights"])
            listed = enumerate(json.loads(about["classes"]))
            classes = {str(one["name"]): _category(_below(arrays, f"{k}."), one["verdict"], width) for k, one in listed}
            if not classes or not 64 <= patches <= 2500:
                raise ValueError("it has no class, or no valid number of patches")
            return cls(classes, backbone, patches)
        except (OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ColocError(f"{path}: not a saved concept, or a damaged one ({problem})") from error

    @classmethod
    def merged(cls, concepts: Sequence[Concept]) -> Concept:
        """Several concepts as one, with all their classes."""
        names = [name for concept in concepts for name in concept.classes]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ColocError(f"two of the concepts have a class called {twice[0]!r}")
        if len({(concept.backbone, concept.patches) for concept in concepts}) > 1:
            raise ColocError("the concepts were fitted with different backbones or patches; apply them one at a time")
        return replace(concepts[0], classes={k: v for concept in concepts for k, v in concept.classes.items()})


def _below(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): values for key, values in arrays.items() if key.startswith(prefix)}


def _category(arrays: Mapping[str, np.ndarray], verdict: str, width: int) -> Category:
    for key, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"its {key} is not finite")
    for key in VECTORS:
        if arrays[key].shape != (width,) or not arrays[key].any():
            raise ValueError(f"expected its {key} to be {width} numbers, not all 0")
    values: dict[str, Any] = {key: arrays[key].astype(np.float32) for key in VECTORS}
    values |= {key: float(arrays[key].item()) for key in NUMBERS if key in arrays or key in ("offset", "threshold")}
    if head := _below(arrays, "head."):
        numbers: dict[str, Any] = {key: float(arrays[f"tuned.{key}"].item()) for key in TUNED}
        if min(numbers["size"], numbers["spread"], numbers["bar"]) <= 0:
            raise ValueError("its scale is not positive")
        values["tuned"] = Tuned(head, arrays["tuned.weights"].reshape(width), **numbers)
    return Category(**values, verdict=verdict)


def check_target(path: Path) -> None:
    """Refuse a place where a concept cannot be saved, or would replace something else."""
    check_writable(path.parent, path)
    if path.exists() or path.is_symlink():
        try:
            with safetensors.safe_open(path, "numpy") as file:
                if (file.metadata() or {}).get("format", "").startswith("coloc-concept-"):
                    return
        except OSError, safetensors.SafetensorError:
            pass
        raise ColocError(f"{path} exists and is not a concept, so it is not replaced; name another file")

"""A concept: what a group of images shares, in a form that boxes it in any one image."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from coloc.backbones.cache import Features
from coloc.errors import ColocError
from coloc.files import staged
from coloc.grids import cells, floats, unit
from coloc.methods.consensus import instances

FORMAT = "coloc-concept-1"


def is_blank(features: Features) -> bool:
    """Whether an image is of one colour, give or take about two levels of 255."""
    return bool(max(map(np.ptp, cells(features["colours"]).T)) < 0.08)


@dataclass(frozen=True)
class Concept:
    """A linear discriminant over DINOv2 tokens, and what its instances look like."""

    weights: np.ndarray  # a patch's heat is token . weights - offset
    offset: float
    centre: np.ndarray  # a look is a mean token less the centre, at unit length
    prototype: np.ndarray  # the mean look; a box scores its look . prototype
    threshold: float  # an image whose best box scores less is absent

    def heat(self, features: Features) -> np.ndarray:
        return floats(features["tokens"]) @ self.weights - np.float32(self.offset)

    def instances(
        self, features: Features, sharpen: bool = True, split: bool = True, join: bool = True
    ) -> tuple[list[instances.Instance], np.ndarray]:
        """One image's instances, best first, and their looks (k, d)."""
        heat = self.heat(features)
        fine = instances.refine(heat, features["colours"], sharpen)
        found = instances.find(fine, heat.shape, features["affinity"], split, join)
        shares = np.array([instance.patches / instance.patches.sum() for instance in found])
        return found, unit(shares @ cells(features["tokens"]) - self.centre)

    def save(self, path: str | Path) -> None:
        """Write the concept as a safetensors file, which holds numbers and no code."""
        arrays = {name: np.array(value, np.float32) for name, value in asdict(self).items()}
        with staged(Path(path)) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, {"format": FORMAT}))

    @classmethod
    def load(cls, path: str | Path) -> "Concept":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                version = (file.metadata() or {}).get("format")
                if version != FORMAT:
                    raise ColocError(f"{path}: its format is {version}, and this version reads {FORMAT}")
                get = file.get_tensor
                return cls(
                    get("weights"), float(get("offset")), get("centre"), get("prototype"), float(get("threshold"))
                )
        except (OSError, safetensors.SafetensorError) as error:
            raise ColocError(f"{path}: not a saved concept ({error})") from error

"""The shape of every method: `Method.fit(group)` gives a `Model`, and `Model.predict(photo)` gives `Detections`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from coloc import images
from coloc.backbones.networks import Network
from coloc.backbones.runner import Photo, Runner
from coloc.detections import Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.parallel import each
from coloc.settings import Settings

T = TypeVar("T")
SHIPPED = Path(__file__).parents[1] / "constants"
WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
HELD = 1000  # photos of earlier samples whose descriptions a group keeps in memory


class Model:
    """What a method has learnt of a group. It may be kept, and asked about any image."""

    verdict = "unjudged"  # on the group
    history: np.ndarray | None = None  # of a search: the (step, weight) of each improvement

    def predict(self, photo: Photo) -> Detections:
        raise NotImplementedError

    def candidates(self, photo: Photo) -> Detections | None:
        """The boxes that it chooses among, if there are such, in the order in which they were proposed."""
        return None


class Method(Settings):
    """A method and its settings, which are its fields."""

    protocol: ClassVar[str] = "instance"  # the one that its paper is scored under
    all_instances: ClassVar[bool] = False  # whether it gives more than an image's best box
    constants: tuple[tuple[str, Path], ...] = Field((), exclude=True, repr=False)  # files in place of shipped ones

    def supervision(self) -> str:
        """The labels behind its networks."""
        return "none"

    def networks(self) -> list[Network]:
        """Those that see each whole image, so that a cache can be filled ahead."""
        return []

    def describe(self, photo: Photo) -> Any:
        """All that it needs of one image. Ask through `described`, which does the work once."""
        return [photo.features(network) for network in self.networks()]

    def described(self, photo: Photo) -> Any:
        return photo.once(self, self.describe)

    def fit(self, group: "Group") -> Model:
        raise NotImplementedError

    def fit_seeds(self, group: "Group") -> Sequence[Model]:
        """A model for each seed, if it draws random numbers."""
        return [self.fit(group)]

    def trained(self) -> Mapping[str, Callable[["Group", Path], None]]:
        """The constants that it reads, by file name, each with the function that makes it from a training set."""
        return {}

    def inputs(self) -> list[Path]:
        """A user's files and folders that it reads, beyond the images."""
        return []

    def constant(self, name: str) -> Path:
        if not (path := dict(self.constants).get(name, SHIPPED / name)).exists():
            raise ColocError(f"{name} does not ship with coloc; the pipeline makes it for a variant in params.yaml")
        return path


class NothingReadable(ColocError):
    """No image of a group can be read, so there is nothing to fit."""


class Group:
    """Images that share a kind of object. Only a bounded sample of them is ever in memory.

    `labels` holds the boxes that a method is allowed to see, by the image's position.
    """

    def __init__(
        self,
        sources: Sequence[images.Source],
        runner: Runner | None = None,
        names: Sequence[str] | None = None,
        name: str = "",
        labels: Mapping[int, Detections] | None = None,
    ) -> None:
        self.sources, self.runner, self.name, self.labels = sources, runner or Runner(), name, labels or {}
        self.names = names or [str(i) for i in range(len(sources))]
        self.held: dict[int, Photo] = {}
        self._digests: list[str] = []

    def __len__(self) -> int:
        return len(self.sources)

    def photo(self, index: int) -> Photo:
        photo = self.held.get(index) or Photo(self.sources[index], self.runner, self.names[index], self.name)
        if self._digests and self._digests[index]:
            photo.digest = self._digests[index]
        return photo

    def map(self, work: Callable[[Photo], T], indices: Sequence[int] | None = None) -> list[T | UnreadableImage]:
        indices = range(len(self)) if indices is None else indices
        return list(self.runner.map(work, map(self.photo, indices), len(indices), self.name))

    def all(self, work: Callable[[Photo], T], indices: Sequence[int] | None = None) -> list[T]:
        """Like `map`, but an unreadable image is an error."""
        results: list[Any] = self.map(work, indices)
        for index, result in zip(indices or range(len(self)), results, strict=False):
            if isinstance(result, UnreadableImage):
                raise ColocError(f"{self.sources[index]}: {result}")
        return results

    def digests(self) -> list[str]:
        """Of each image's content; empty where it cannot be read."""
        if not self._digests:
            chunks = each(lambda first: [*map(_digest, self.sources[first : first + 64])], range(0, len(self), 64))
            self._digests = [digest for chunk in chunks for digest in chunk]
        return self._digests

    def hold(self, method: Method, indices: Sequence[int]) -> dict[int, Photo]:
        """Describe some images, and keep the descriptions. Those that cannot be read are left out."""
        wanted = set(indices)
        for index in [index for index in self.held if index not in wanted][:-HELD]:
            del self.held[index]
        new = [index for index in indices if method not in self.photo(index).memo]
        for index, description in zip(new, self.map(method.describe, new), strict=True):
            if not isinstance(description, UnreadableImage):
                self.held[index] = self.photo(index)
                self.held[index].memo[method] = description
        return {index: self.held[index] for index in indices if method in self.photo(index).memo}

    def shuffled(self, among: Sequence[int]) -> list[int]:
        """In the order of their content's hash, so that names and order do not matter. Identical files count once."""
        by_digest = {self.digests()[index]: index for index in among}
        return [by_digest[digest] for digest in sorted(by_digest) if digest]

    def sample(self, method: Method, limit: int) -> dict[int, Photo]:
        """`hold` at most `limit` images."""
        order = self.shuffled(range(len(self))) if len(self) > limit else list(range(len(self)))
        for first in range(0, len(order), limit):
            if photos := self.hold(method, sorted(order[first : first + limit])):
                return photos
        raise NothingReadable("none of the images could be read")

    def predict(self, model: Model, indices: Sequence[int] | None = None) -> list[Detections]:
        results = self.map(model.predict, indices)
        return [result if isinstance(result, Detections) else Detections.unreadable(result) for result in results]


def _digest(source: images.Source) -> str:
    with suppress(UnreadableImage):
        return images.digest(source)
    return ""

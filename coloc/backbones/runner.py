"""Work on images, on threads or on a Dask cluster: `Photo` gives one's features, and `Runner` maps over many."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from coloc import images
from coloc.backbones import cache, devices, fingerprint
from coloc.backbones.cache import Features
from coloc.backbones.networks import Network
from coloc.errors import ColocError, UnreadableImage
from coloc.grids import turned
from coloc.parallel import CORES, threads

T = TypeVar("T")
WAIT = 30  # seconds for a scheduler's first worker


@dataclass(frozen=True)
class Runner:
    """Where the networks run, and where their outputs are kept (`None`: nowhere)."""

    cache: Path | None = field(default_factory=cache.folder)
    device: str = "auto"
    scheduler: str | None = None
    progress: bool = True
    precision: str = "auto"

    def quiet(self) -> Runner:
        return replace(self, progress=False)

    def map(
        self, work: Callable[[Photo], T], photos: Iterable[Photo], total: int, label: str = ""
    ) -> Iterator[T | UnreadableImage]:
        """Yield `work` of each photo, or else why it cannot be read, in order. Few are in memory at a time."""
        bar = tqdm(desc=label, total=total, unit="image", disable=None if self.progress else True, delay=1, leave=False)
        pending: deque[Future] = deque()
        with self._workers(work) as (submit, width), bar:
            for number, photo in enumerate(photos, 1):
                pending.append(submit(photo))
                while pending and (len(pending) > 4 * width or number == total):
                    yield pending.popleft().result()
                    bar.update()

    @contextmanager
    def _workers(self, work: Callable[[Photo], Any]) -> Iterator[tuple[Callable[[Photo], Any], int]]:
        if not self.scheduler:
            width = CORES + devices.BATCH * bool(devices.accelerator(self.device))  # a GPU's batch is threads that wait
            with threads(width) as pool:
                yield (lambda photo: pool.submit(_attempt, work, photo)), width
            return
        try:
            import distributed

            client = distributed.Client(self.scheduler, set_as_default=False, timeout=10)
        except ImportError as error:
            raise ColocError("a scheduler needs Dask: install coloc with its extra, [cluster]") from error
        except (OSError, ValueError) as error:
            raise ColocError(f"no Dask scheduler answers at {self.scheduler}") from error
        with client:
            try:
                client.wait_for_workers(1, timeout=WAIT)
            except TimeoutError as error:
                raise ColocError(f"the scheduler at {self.scheduler} got no workers in {WAIT} s") from error
            shared = client.submit(partial, work, pure=False)  # a model travels once, not with each photo
            yield partial(client.submit, _attempt, shared, pure=False), max(sum(client.nthreads().values()), 16)


def _attempt(work: Callable[[Photo], T], photo: Photo) -> T | UnreadableImage:
    try:
        return work(photo)
    except UnreadableImage as error:
        return UnreadableImage(str(error))  # without the traceback, which holds on to the pixels


@dataclass
class Photo:
    """One image, whose features are computed when they are asked for, through the cache."""

    source: images.Source
    runner: Runner = field(default_factory=Runner)
    name: str = ""
    folder: str = ""  # the name of its group
    memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def digest(self) -> str:
        return images.digest(self.source)

    def once(self, key: Hashable, compute: Callable[[Photo], T]) -> T:
        """`compute(self)`, kept for as long as this object is."""
        if key not in self.memo:
            self.memo[key] = compute(self)
        return self.memo[key]

    def features(self, network: Network) -> Features:
        """The network's outputs for the whole image, and its upright `size`."""
        return next(self.windows(network, [None]))

    def windows(self, network: Network, windows: Sequence[np.ndarray | None], keep: bool = True) -> Iterator[Features]:
        """The outputs for some parts of the image, each a box in fractions, and perhaps a number for `turned`.

        Windows of like size share one decoding. Without `keep`, the cache is left alone.
        """
        runner, decoded = self.runner, lru_cache(partial(images.read, self.source))
        setting = keep and runner.cache and fingerprint.setting(network, runner.device, runner.precision, runner.cache)
        for window in windows:
            entry = cache.entry(runner.cache, setting, self._key(window)) if runner.cache and setting else None
            if not (features := entry and cache.load(entry)):
                share = 1 if window is None else np.prod(window[2:4] - window[:2])
                picture = decoded(network.area * 2 ** round(-math.log2(share)))
                features = devices.run(network, _pixels(picture, network, window), runner.device, runner.precision)
                features["size"] = np.array(picture.size)
                if entry:
                    cache.store(entry, features)
            yield features

    def _key(self, window: np.ndarray | None) -> str:
        if window is None:
            return self.digest
        return hashlib.sha256(f"{self.digest} {window.round(7).tolist()}".encode()).hexdigest()


def _pixels(picture: images.Picture, network: Network, window: np.ndarray | None) -> np.ndarray:
    if window is None:
        return picture.pixels(network.area, network.stride)
    return turned(picture.pixels(network.area, network.stride, window[:4]), int(window[4:].sum()))

"""Run a network over images: on threads or a Dask cluster, in order, through the cache."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from coloc import images
from coloc.backbones import cache, networks
from coloc.backbones.cache import Features
from coloc.backbones.networks import Network
from coloc.errors import ColocError, UnreadableImage
from coloc.parallel import CORES, threads

GPU_BATCH = 32
Step = Callable[..., Any]


def describe(
    sources: Sequence[images.Source], wanted: Sequence[Network], device: str, root: Path | None, then: Step
) -> list[Any]:
    """The per-image work: `then(each network's features)`, or else why the image cannot be read."""
    device = networks.choose_device(device)
    found: list[list[Features]] = [[] for _ in sources]
    failed: dict[int, UnreadableImage] = {}
    for network in wanted:
        by_shape = defaultdict(list)
        for i, source in enumerate(sources):
            try:
                entry = root and cache.entry(root, network.setting(device), images.digest(source))
                if entry and (features := cache.load(entry)):
                    found[i].append(features)
                else:
                    picture = images.read(source, network.area)
                    pixels = picture.pixels(network.area, network.stride)
                    by_shape[pixels.shape].append((i, entry, picture.size, pixels))
            except UnreadableImage as error:
                failed[i] = error
        for batch in by_shape.values():
            outputs = networks.run(network, [pixels for *_, pixels in batch], device)
            for (i, entry, size, _), features in zip(batch, outputs, strict=True):
                features["size"] = np.array(size)
                found[i].append(features)
                if entry:
                    cache.store(entry, features)
    return [failed[i] if i in failed else then(*features) for i, features in enumerate(found)]


@dataclass(frozen=True)
class Runner:
    """Where the networks run, and where their outputs are kept (`None`: nowhere)."""

    cache: Path | None = field(default_factory=cache.folder)
    device: str = "auto"
    scheduler: str | None = None
    progress: bool = True

    def quiet(self) -> "Runner":
        return replace(self, progress=False)

    def map(self, wanted: Sequence[Network], sources: Sequence[images.Source], then: Step) -> Iterator[Any]:
        """Yield `describe`'s result for each image, in order. Few are in memory at a time."""
        size = 1 if self.scheduler or networks.choose_device(self.device) == "cpu" else GPU_BATCH
        label = "+".join(network.name for network in wanted)
        bar = tqdm(desc=label, total=len(sources), unit="image", disable=None if self.progress else True, delay=1)
        pending: deque[Future] = deque()
        with self._workers() as (pool, width), bar:
            for start in range(0, len(sources), size):
                batch = sources[start : start + size]
                if self.scheduler:
                    batch = [source.absolute() if isinstance(source, Path) else source for source in batch]
                pending.append(pool.submit(describe, batch, wanted, self.device, self.cache, then))
                while pending and (len(pending) > 4 * width or start + size >= len(sources)):
                    results = pending.popleft().result()
                    bar.update(len(results))
                    yield from results

    def all(self, wanted: Sequence[Network], sources: Sequence[images.Source], then: Step) -> list[Any]:
        """Like `map`, but an unreadable image is an error."""
        results = list(self.map(wanted, sources, then))
        for source, result in zip(sources, results, strict=True):
            if isinstance(result, UnreadableImage):
                raise ColocError(f"{source}: {result}")
        return results

    @contextmanager
    def _workers(self) -> Iterator[tuple[Executor, int]]:
        if not self.scheduler:
            with threads() as pool:
                yield pool, CORES
            return
        try:
            import distributed

            client = distributed.Client(self.scheduler, set_as_default=False, timeout=10)
        except ImportError as error:
            raise ColocError("a scheduler needs Dask: install coloc with its extra, [cluster]") from error
        except (OSError, ValueError) as error:
            raise ColocError(f"no Dask scheduler answers at {self.scheduler}") from error
        with client:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 16)

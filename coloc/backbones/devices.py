"""Where a network runs, and in which arithmetic.

A GPU or the integer kernels are used only once they have run a small image, and agreed with float32 on the CPU.
"""

import ctypes
import platform
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coloc.backbones.cache import Features
from coloc.backbones.networks import EDGES, Network
from coloc.errors import ColocError

if TYPE_CHECKING:
    import torch

PRECISIONS = ("auto", "int8", "float16", "float32")
X86 = ("x86_64", "amd64")
BATCH = 32  # images that a GPU gets at once, until it runs out of memory
AGREEMENT = 0.9  # the least cosine of a fast output to the float one. Rounding keeps it above 0.97
Forward = Callable[[list[np.ndarray]], list[Features]]
_loading = threading.Lock()


class Way(NamedTuple):
    device: str
    precision: str


FLOAT = Way("cpu", "float32")


@cache
def accelerator(device: str) -> str | None:
    """The GPU that `device` asks for, or that `auto` would try; None for the CPU."""
    if device == "cpu" or (device == "auto" and not _has_driver()):
        return None
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ColocError(f"the device {device!r} is not available; try cpu") from error
    return device


def _has_driver() -> bool:
    """Without one there is no need to ask torch, whose import takes seconds."""
    if platform.system() == "Darwin":
        return True
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1"))
    except OSError:
        return False


def ways(network: Network, device: str, precision: str) -> list[Way]:
    """What the user's choice allows, fastest first."""
    if precision not in PRECISIONS:
        raise ColocError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
    gpu, found = accelerator(device), []
    if precision == "int8" and device not in ("auto", "cpu"):
        raise ColocError(f"int8 is for the CPU, not for {device}")
    if gpu and precision != "int8":
        found += [Way(gpu, kind) for kind in ("float16", "float32") if precision in ("auto", kind)]
    if device in ("auto", "cpu"):
        x86 = platform.machine().lower() in X86
        if network.int8 and (precision == "int8" or (precision == "auto" and x86)):
            found.append(Way("cpu", "int8"))
        if precision != "int8" or not network.int8:
            found.append(Way("cpu", "float16") if precision == "float16" else FLOAT)
    return found


def one_thread() -> None:
    """Keep torch's kernels on the calling worker thread. Images run side by side instead."""
    import torch

    with _loading:
        if (usual := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            # That also set the count which other threads start with. Put it back, from one of them.
            (other := threading.Thread(target=torch.set_num_threads, args=[usual])).start()
            other.join()


def _member(module: str) -> Any:
    file, name = module.split(".")
    return getattr(import_module(f"coloc.backbones.{file}"), name)


def normalized(pixels: list[np.ndarray], device: str) -> torch.Tensor:
    """From (h, w, 3) byte images of one shape to the batch (b, 3, h, w) that the networks take."""
    import torch

    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device) * 255
    return ((torch.from_numpy(np.stack(pixels)).to(device) - mean) / deviation).permute(0, 3, 1, 2)


@cache
def _has_bfloat16() -> bool:
    from llvmlite import binding

    return platform.machine().lower() in X86 and bool(binding.get_host_cpu_features().get("avx512bf16"))


def bfloat16() -> AbstractContextManager[Any]:
    """Within it, torch multiplies in bfloat16 if the CPU has instructions for that."""
    import torch

    return torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16())


def forward(model: torch.nn.Module, way: Way, pixels: list[np.ndarray]) -> list[Features]:
    """Pass a batch of (h, w, 3) byte images of one shape through a model."""
    import torch

    x = normalized(pixels, way.device)
    half = torch.autocast(x.device.type, torch.float16) if way.precision == "float16" else nullcontext()
    with torch.inference_mode(), half:
        out = model(x)
    return [{key: batch[i].cpu().numpy() for key, batch in out.items()} for i in range(len(pixels))]


def _prepared(model: torch.nn.Module, way: Way) -> torch.nn.Module:
    if way.precision == "int8":
        from coloc.backbones.x86.int8 import quantize

        quantize(model.body)  # type: ignore[arg-type]
    return model.to(way.device)


def _agree(a: Features, b: Features) -> bool:
    x, y = (np.concatenate([np.ravel(some[key]) for key in a], dtype=float) for some in (a, b))
    return bool(x @ y > AGREEMENT * np.linalg.norm(x) * np.linalg.norm(y))


@cache
def _load(module: str, weights: str, stride: int, allowed: tuple[Way, ...]) -> tuple[torch.nn.Module, Way]:
    def build() -> torch.nn.Module:
        return _member(module)(weights).eval().requires_grad_(False)

    model = build()
    if allowed == (FLOAT,):
        return model, FLOAT
    small = [pattern(3 * stride, 4 * stride)]
    [exact], failure = forward(model, FLOAT, small), "its output differs from float32's"
    for way in allowed:
        try:
            if _agree(exact, forward(model := _prepared(model, way), way, small)[0]):
                return model, way
        except Exception as error:  # private kernels and GPU drivers fail in any way
            failure = f"{type(error).__name__}: {error}".splitlines()[0]
        model = build()
    raise ColocError(f"{way.precision} does not work on {way.device} ({failure}); leave device and precision at auto")


def pattern(height: int, width: int) -> np.ndarray:
    """A fixed (h, w, 3) test image, with edges and gradients."""
    y, x = np.indices((height, width))
    return np.stack([x * 255 // width, y * 255 // height, (x // 7 + y // 5) % 2 * 160 + x * y % 64], -1).astype(
        np.uint8
    )


class Feeder:
    """The one queue to a GPU. Waiting images of one shape go as a batch, which is halved when memory runs out."""

    def __init__(self, run: Forward) -> None:
        self.run, self.batch = run, BATCH
        self.waiting = queue.SimpleQueue[tuple[np.ndarray, Future[Features]]]()
        threading.Thread(target=self._serve, daemon=True).start()

    def __call__(self, pixels: np.ndarray) -> Features:
        self.waiting.put((pixels, answer := Future[Features]()))
        return answer.result()

    def _serve(self) -> None:
        jobs: list[tuple[np.ndarray, Future[Features]]] = []
        while True:
            while not jobs or not self.waiting.empty():
                jobs.append(self.waiting.get())
            batch = [job for job in jobs if job[0].shape == jobs[0][0].shape][: self.batch]
            try:
                with _device_turn:
                    outputs = self.run([pixels for pixels, _ in batch])
                for (_, answer), features in zip(batch, outputs, strict=True):
                    answer.set_result(features)
            except Exception as error:
                full = "out of memory" in str(error)
                if full and len(batch) > 1:
                    self.batch = len(batch) // 2
                    continue
                for _, answer in batch:
                    answer.set_exception(
                        ColocError("the GPU has no room for one image; use the cpu") if full else error
                    )
            jobs = [job for job in jobs if not job[1].done()]


_device_turn = threading.Lock()  # the networks take turns


@cache
def _feeder(model: torch.nn.Module, way: Way) -> Feeder:
    return Feeder(partial(forward, model, way))


def load(network: Network, device: str, precision: str) -> tuple[torch.nn.Module, Way]:
    """A network, ready to run in the first allowed way that works."""
    one_thread()
    with _loading:
        return _load(network.module, network.weights, network.stride, tuple(ways(network, device, precision)))


def run(network: Network, pixels: np.ndarray, device: str = "auto", precision: str = "auto") -> Features:
    """A network's outputs for one (h, w, 3) image of bytes. Call it from a worker thread."""
    if network == EDGES:
        return _member(network.module)(pixels)
    model, way = load(network, device, precision)
    if way.device == "cpu":
        return forward(model, way, [pixels])[0]
    with _loading:
        feeder = _feeder(model, way)
    return feeder(pixels)

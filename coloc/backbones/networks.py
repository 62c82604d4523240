"""The networks by name: their input sizes, their arithmetic, and one way to run them."""

import ctypes
import platform
import threading
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from coloc.backbones.cache import Features
from coloc.errors import ColocError

if TYPE_CHECKING:
    import torch

REVISION = 2  # part of every cache key: raise it when the reader's or a network's output changes
PATCHES = 384  # DINOv2's, for an image


@dataclass(frozen=True)
class Network:
    """A network that sees each image at about `area` pixels, whatever its shape."""

    name: str
    area: int
    stride: int
    int8: bool = True  # on x86 CPUs

    def precision(self, device: str) -> str:
        if device != "cpu":
            return "float16"
        return "int8" if self.int8 and platform.machine().lower() in ("x86_64", "amd64") else "float32"

    def setting(self, device: str) -> str:
        """Everything but the image that the output depends on."""
        return f"{self.name}-{self.area}-{self.precision(device)}-{REVISION}"


NETWORKS = {
    "dinov2": Network("dinov2", PATCHES * 14**2, 14),
    "detr": Network("detr", 280_000, 32),
    "faster-rcnn": Network("faster-rcnn", 800_000, 32, int8=False),
    "vgg16": Network("vgg16", 100_000, 16),
    "resnet18": Network("resnet18", 150_000, 32, int8=False),  # its maps do not survive 8 bits
    "edges": Network("edges", 500 * 375, 1, int8=False),  # no network, but as worth caching
}


@cache
def choose_device(name: str = "auto") -> str:
    """Resolve `auto` to a GPU where there is one, and refuse a device that is not there."""
    if name == "auto":
        try:  # without NVIDIA's driver there is no need to ask torch, whose import takes seconds
            ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
        except OSError:
            return "cpu"
    if name == "cpu":
        return name
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ColocError(f"the device {name!r} is not available; try cpu") from error
    return name


_loading = threading.Lock()


def _one_thread() -> None:
    """Keep torch's kernels on the calling worker thread. Images run side by side instead."""
    import torch

    if (usual := torch.get_num_threads()) > 1:
        torch.set_num_threads(1)
        # That also set the count which other threads start with. Put it back, from one of them.
        (other := threading.Thread(target=torch.set_num_threads, args=[usual])).start()
        other.join()


@cache
def _load(name: str, precision: str, device: str) -> "torch.nn.Module":
    import torch

    model: torch.nn.Module
    if name == "dinov2":
        from coloc.backbones.dino import Dino

        model = Dino()
    elif name == "detr":
        from coloc.backbones.detr import Detr

        model = Detr()
    elif name == "faster-rcnn":
        from coloc.backbones.faster_rcnn import FasterRcnn

        model = FasterRcnn()
    else:
        from coloc.backbones.convnets import ConvNet

        model = ConvNet(name)
    model.eval().requires_grad_(False).to(device)
    if precision == "int8":
        from coloc.backbones.x86.int8 import quantize

        quantize(model.body)
    return model


def run(network: Network, pixels: list[np.ndarray], device: str) -> list[Features]:
    """Pass a batch of (h, w, 3) byte images of one shape through the network."""
    if network.name == "edges":
        from coloc.backbones import edges

        return [edges.describe(image) for image in pixels]
    import torch

    precision = network.precision(device)
    with _loading:
        _one_thread()
        model = _load(network.name, precision, device)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device) * 255
    x = (torch.from_numpy(np.stack(pixels)).to(device) - mean) / deviation
    half = torch.autocast(x.device.type, torch.float16, enabled=precision == "float16")
    with torch.inference_mode(), half:
        out = model(x.permute(0, 3, 1, 2))
    return [{key: batch[i].cpu().numpy() for key, batch in out.items()} for i in range(len(pixels))]

"""The networks by name. A new one is a module here and a line in `NETWORKS`; a timm ViT needs neither."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import AfterValidator

PATCHES = 384  # a ViT's, for an image


@dataclass(frozen=True)
class Network:
    """A network that sees each image at about `area` pixels, whatever its shape, in multiples of `stride`."""

    name: str
    module: str  # FILE.CLASS in this package. The class is built from `weights`, and maps a batch to named arrays
    weights: str  # a Hugging Face repository, or empty
    area: int
    stride: int
    int8: bool = True  # whether its outputs survive the integer kernels


NETWORKS = {
    network.name: network
    for network in [
        Network("dinov2", "dino.Dino", "facebook/dinov2-with-registers-small", PATCHES * 14**2, 14),
        Network("detr", "detr.Detr", "facebook/detr-resnet-50", 280_000, 32),
        Network("faster-rcnn", "faster_rcnn.FasterRcnn", "", 800_000, 32, int8=False),
        Network("vgg16", "convnets.Vgg16", "timm/vgg16.tv_in1k", 100_000, 16),
        Network("resnet18", "convnets.ResNet18", "timm/resnet18.a1_in1k", 150_000, 32, int8=False),
    ]
}
EDGES = Network("edges", "edges.describe", "", 500 * 375, 1, int8=False)  # no network, but as worth caching


def transformer(name: str = "dinov2", patches: int = PATCHES) -> Network:
    """DINOv2, or any of timm's vision transformers by its name there, at about that many patches an image."""
    if name == "dinov2":
        return replace(NETWORKS[name], area=patches * NETWORKS[name].stride ** 2)
    if not (match := re.fullmatch(r"\w+_patch(\d+)\w*\.[\w-]+", name)):
        raise ValueError("expected dinov2, or a timm ViT with its tag, such as vit_small_patch16_224.dino")
    return Network(name, "timm_vit.TimmVit", f"timm/{name}", patches * int(match[1]) ** 2, int(match[1]), int8=False)


def _convolutional(name: str) -> str:
    if name not in (names := [name for name, network in NETWORKS.items() if network.module.startswith("convnets.")]):
        raise ValueError(f"expected {' or '.join(names)}")
    return name


ConvNet = Annotated[str, AfterValidator(_convolutional)]  # the types of a setting that names a backbone
Transformer = Annotated[str, AfterValidator(lambda name: transformer(name).name)]

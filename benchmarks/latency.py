"""The whole command against the forward pass that LOST and TokenCut both need."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from coloc.localizers import consensus

from benchmarks.harness import COLOC, Rows, folder_of, localize, process, seconds, voc
from coloc import images
from coloc.backbones import weights
from coloc.backbones.networks import NETWORKS, PATCHES, choose_device
from coloc.backbones.runner import Runner
from coloc.settings import Consensus


def floor(paths: Sequence[Path]) -> float:
    """Seconds an image for DINO ViT-S/16 in float32 at native size, without loading or decoding."""
    import timm
    import torch
    from safetensors.torch import load_file

    model = timm.create_model("vit_small_patch16_224", num_classes=0, dynamic_img_size=True, dynamic_img_pad=True)
    model.load_state_dict(load_file(weights.fetch("timm/vit_small_patch16_224.dino")))
    model.eval().to(device := choose_device())
    inputs = [torch.from_numpy(np.array(images.read(path).rgb)).permute(2, 0, 1)[None] / 128 - 1 for path in paths]
    with torch.inference_mode():
        return float(np.mean([seconds(lambda x: model(x.to(device)).cpu(), x) for x in [inputs[0], *inputs]][1:]))


def peak() -> float:
    """Operations a second of a large matrix product on all cores, in the arithmetic that the backbone uses."""
    import torch

    from coloc.backbones import dino
    from coloc.backbones.x86 import int8

    device, n = choose_device(), 3072
    layer: torch.nn.Module = dino.Dense(torch.randn(n, n), torch.zeros(n)).requires_grad_(False)
    x, precision = torch.randn(n, n), NETWORKS["dinov2"].precision(device)
    if precision == "int8":
        layer = int8.Dense(layer)  # type: ignore[arg-type]
    elif precision == "float16":
        layer, x = layer.to(device).half(), x.to(device).half()
    return 2 * n**3 / min(seconds(lambda: layer(x)[0, 0].item()) for _ in range(6))


def _rate(each: float, base: float) -> dict[str, Any]:
    return {"ms an image": round(1000 * each), "speed over the forward pass": round(base / each, 2)}


def against_peers(peers: Mapping[str, str] | None = None) -> Rows:
    paths = voc("car")[:500]
    with folder_of(paths[:10]) as ten, folder_of(paths) as folder, folder_of(paths[::5]) as fifth:
        localize(ten, "--no-cache")  # numba compiles once for an installation
        yield {"run": "coloc --help", "seconds": round(process(COLOC, "--help")[0], 2)}
        yield {"run": "coloc, 10 images", "seconds": round(localize(ten, "--no-cache")[0], 1)}
        each = {"coloc, 500 images, to CSV": localize(folder, "--no-cache")[0] / 500}
        each["DINO ViT-S/16 forward pass, 100 of them"] = base = floor(paths[::5])
        for name, command in (peers or {}).items():
            each[f"{name}, 100 of them"] = process(*shlex.split(command), fifth)[0] / 100
    for name, value in each.items():
        yield {"run": name} | _rate(value, base)
    tokens, width, top = PATCHES + 5, 384, peak()
    operations = 12 * (24 * tokens * width**2 + 4 * tokens**2 * width) / each["coloc, 500 images, to CSV"]
    yield {"run": f"{operations / 1e9:.0f} GOP/s: {operations / top:.0%} of a matrix product's {top / 1e9:.0f}"}


def against_patches() -> Rows:
    """100 images with no cache, after loading. The pipeline gives the accuracy of each setting."""
    paths, runner = voc("car")[:500:5], Runner(None).quiet()
    base = floor(paths)
    for patches in (336, PATCHES, 432, 576, 2 * PATCHES):
        consensus.localize(paths[:2], settings := Consensus(patches=patches), runner)
        each = seconds(consensus.localize, paths, settings, runner) / len(paths)
        yield {"patches": patches} | _rate(each, base)

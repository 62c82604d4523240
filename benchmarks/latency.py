"""The whole command against its peers and against the hardware, and accuracy against time."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness import Rows, folder_of, localize, process, seconds, voc
from coloc.backbones import devices
from coloc.backbones.networks import NETWORKS
from coloc.methods.head.plus import ConsensusPlus

IMAGES = 300
OURS = {"consensus-plus": [], "consensus-plus-fast": ["--fast"], "consensus": ["--method", "consensus"]}
PLOT = Path("docs/speed.png")


def peak() -> float:
    """Operations a second of a large matrix product on all cores, in the arithmetic that the backbone uses."""
    import torch

    from coloc.backbones import dino
    from coloc.backbones.x86 import int8

    (device, precision), n = devices.ways(NETWORKS["dinov2"], "auto", "auto")[0], 3072
    layer: torch.nn.Module = dino.Dense(torch.randn(n, n), torch.zeros(n)).requires_grad_(False)
    x = torch.randn(n, n)
    if precision == "int8":
        layer = int8.Dense(layer)  # type: ignore[arg-type]
    elif precision == "float16":
        layer, x = layer.to(device).half(), x.to(device).half()
    return 2 * n**3 / min(seconds(lambda: layer(x)[0, 0].item()) for _ in range(6))


def _plot(each: Mapping[str, float], corloc: Mapping[str, float]) -> None:
    from pipeline.report import figures

    axes = figures.chart("ms an image", "CorLoc on VOC07")
    for name in (name for name in each if name in corloc):
        point = 1000 * each[name], corloc[name]
        axes.plot(*point, "o", color="C0" if name in OURS else "grey")
        axes.annotate(name, point, (5, -3 if "fast" not in name else -10), textcoords="offset points")
    axes.set(xlim=(0, 1250 * max(each.values())), ylim=(40, 100))
    figures.plt.savefig(PLOT, metadata={"Software": None})


def against_peers(peers: Mapping[str, str] | None = None) -> Rows:
    """Whole processes on the same images, with no cache. A peer called NAME@CORLOC is plotted too."""
    paths, corloc = voc("car")[:IMAGES], json.loads(Path("results/metrics.json").read_bytes())["corloc"]
    with folder_of(paths[:10]) as ten, folder_of(paths) as folder:
        localize(ten, "--no-cache")  # numba compiles once for an installation
        each = {name: localize(folder, "--no-cache", *options)[0] / IMAGES for name, options in OURS.items()}
        for label, command in (peers or {}).items():
            name, _, stated = label.partition("@")
            each[name] = process(*shlex.split(command), folder)[0] / IMAGES
            corloc |= {name: float(stated)} if stated else {}
    for name, value in each.items():
        yield {
            "run": name,
            "ms an image": round(1000 * value),
            "times the default's": round(value / each["consensus-plus"], 2),
        }
    _plot(each, corloc)
    tokens, width, top = ConsensusPlus().patches + 5, 384, peak()
    operations = 12 * (24 * tokens * width**2 + 4 * tokens**2 * width) / each["consensus-plus"]
    yield {"run": f"{operations / 1e9:.0f} GOP/s: {operations / top:.0%} of a matrix product's {top / 1e9:.0f}"}

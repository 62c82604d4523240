"""The name under which a network's outputs are cached. It follows the code, the weights and the arithmetic.

It holds a hash of what the reader makes of a few fixed files, and of the network's output for a fixed small image. That
hash is remembered for each state of the sources. So editing a comment costs one small image, and any edit that
changes an output sets the old entries aside.
"""

import hashlib
import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from coloc import images
from coloc.backbones import devices, weights
from coloc.backbones.networks import Network
from coloc.files import staged

HERE = Path(__file__).parent
SOURCES = [*sorted(HERE.rglob("*.py")), HERE.parent / "images.py", HERE.parent / "boxes.py"]
LIBRARIES = ("numba", "numpy", "pillow", "scikit-image", "torch")
_computing = threading.Lock()


def _read_probes(network: Network) -> list[np.ndarray]:
    """Each takes another path through the reader: large, turned, transparent, deep, and a window."""
    base, exif, area = devices.pattern(1500, 3000), Image.Exif(), (4 * network.stride + 24) ** 2
    exif[274] = 6
    with TemporaryDirectory() as scratch:
        Image.fromarray(base[:600, :900]).save(Path(scratch, "turned.jpg"), exif=exif)
        Image.fromarray(base[::10, ::10, [0, 1, 2, 0]]).save(Path(scratch, "clear.png"))
        Image.fromarray(base[::10, ::10, 2].astype(np.uint16) + 7000).save(Path(scratch, "deep.png"))
        sources: list[images.Source] = [*sorted(Path(scratch).iterdir(), reverse=True), base]
        pictures = [images.read(source, area) for source in sources]
    window = pictures[0].pixels(area, network.stride, np.array([0.1, 0.2, 0.7, 0.9]))
    return [picture.pixels(area, network.stride) for picture in pictures] + [window]


def _behaviour(network: Network, device: str, precision: str) -> str:
    probes = _read_probes(network)
    arrays = [*probes, *devices.run(network, probes[0], device, precision).values()]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


@cache
def _setting(network: Network, device: str, precision: str, root: Path) -> str:
    revision = weights.fetch(network.weights).parent.name[:8] if network.weights else "0"
    state = network.name, revision, devices.ways(network, device, precision), [*map(version, LIBRARIES)]
    sources = hashlib.sha256(repr(state).encode() + b"".join(path.read_bytes() for path in SOURCES)).hexdigest()
    memo, behaviour = root / "fingerprints" / sources, ""
    with suppress(OSError, ValueError):
        behaviour = bytes.fromhex(memo.read_text()).hex()
    if len(behaviour) != 16:
        behaviour = _behaviour(network, device, precision)
        with suppress(OSError), staged(memo) as draft:
            draft.write_text(behaviour)
    return f"{network.name}-{network.area}-{revision}-{behaviour}"


def setting(network: Network, device: str, precision: str, root: Path) -> str:
    """Everything but the image that an output depends on."""
    with _computing:
        return _setting(network, device, precision, root)

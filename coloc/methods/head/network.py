"""The box head: from a ViT's frozen tokens, each patch says where its own instance's box is, and how sure it is."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional

from coloc.backbones import devices
from coloc.backbones.cache import Features
from coloc.errors import ColocError

TOKEN, WIDTH, KEY, DEPTH = 384, 128, 32, 3
TOKEN_GAIN = 0.7  # brings the tokens to about unit variance
LEAST_SPREAD = 0.08  # the variance of a point within one patch, in patches squared
HALF_SIDE = 1.7  # of an evenly filled box, in standard deviations: the root of 3
RARE = -4.5  # the logit that objectness starts from


class Geometry(NamedTuple):
    """Of a grid of n patches, in patches."""

    grid: tuple[int, int]
    centres: torch.Tensor  # (n, 2) x, y
    distances: torch.Tensor  # (n, n)
    margins: torch.Tensor  # (n, 4) to the image's edges, as logarithms
    powers: torch.Tensor  # (n, 5) x, y, their squares, and 1; from the middle of the image


@lru_cache(16)
def geometry(rows: int, columns: int) -> Geometry:
    with torch.inference_mode(False):
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) + 0.5
        margins = torch.cat([centres, torch.tensor([columns, rows]) - centres], 1).log() / 2
        middle = centres - centres.mean(0)
        powers = torch.cat([middle, middle**2, torch.ones(len(middle), 1)], 1)
        return Geometry((rows, columns), centres, torch.cdist(centres, centres), margins, powers)


class Block(nn.Module):
    """Each patch attends to its own instance. The mean and the spread of that attention suggest a box."""

    def __init__(self) -> None:
        super().__init__()
        self.local, self.norm = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH), nn.LayerNorm(WIDTH)
        self.keys = nn.Linear(WIDTH, 2 * KEY)
        self.by_affinity, self.by_distance = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(-4.0))
        self.mlp = nn.Sequential(nn.Linear(2 * WIDTH + 10, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))

    def forward(self, x: torch.Tensor, log_affinity: torch.Tensor, place: Geometry) -> tuple[torch.Tensor, ...]:
        """Return the new features (b, n, d), and the attention's offset from each patch and its spread (b, n, 2)."""
        x = x + self.local(x.unflatten(1, place.grid).permute(0, 3, 1, 2)).flatten(2).mT
        normed = self.norm(x)
        queries, keys = self.keys(normed).chunk(2, -1)
        logits = queries * KEY**-0.5 @ keys.mT
        logits = logits - (self.by_distance.exp() * place.distances).to(logits.dtype)
        attention = torch.addcmul(logits, self.by_affinity.to(logits.dtype), log_affinity).softmax(-1)
        with torch.autocast("cpu", enabled=False):
            sums = attention.float() @ place.powers
            mean, square = (sums[..., :4] / sums[..., 4:]).chunk(2, -1)
            offset, spread = mean - place.powers[:, :2], ((square - mean**2).clamp(0) + LEAST_SPREAD).sqrt()
            shape = torch.cat([offset / spread, spread.log(), offset / 5, place.margins.expand(len(x), -1, -1)], -1)
        return x + self.mlp(torch.cat([normed, attention @ normed, shape.to(normed.dtype)], -1)), offset, spread


class Head(nn.Module):
    """Tokens (b, h, w, 384) and affinities (b, n, n) give each patch's logit (b, n) and box (b, n, 4), in patches."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Linear(TOKEN, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
        self.top = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
        self.out = nn.Linear(WIDTH, 5)
        nn.init.zeros_(self.out.weight)
        self.out.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, RARE]))

    def forward(self, tokens: torch.Tensor, affinity: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        place = geometry(*tokens.shape[1:3])
        with devices.bfloat16():
            x = functional.gelu(self.narrow(tokens.flatten(1, 2).float() * TOKEN_GAIN))
            log_affinity = (affinity.to(x.dtype) + 1e-5).log()
            for block in self.blocks:
                x, offset, spread = block(x, log_affinity, place)
            x = self.top(x)
        shift, growth, logits = self.out(x.float()).split([2, 2, 1], -1)
        centre, half = place.centres + offset + shift * spread, HALF_SIDE * spread * growth.clamp(-4, 4).exp()
        return logits[..., 0], torch.cat([centre - half, centre + half], -1)

    def votes(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """For each patch of one image, its objectness (n,) and its box (n, 4) in fractions. For a worker thread."""
        devices.one_thread()
        with torch.inference_mode():
            logits, boxes = self(*(torch.tensor(features[key])[None] for key in ("tokens", "affinity")))
        rows, columns = features["attention"].shape
        return logits[0].sigmoid().numpy(), (boxes[0].numpy() / np.array([columns, rows] * 2, np.float32)).clip(0, 1)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value.half().numpy() for name, value in self.state_dict().items()}

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> Head:
        with torch.device("meta"):
            head = cls()
        try:
            head.load_state_dict({name: torch.tensor(value).float() for name, value in arrays.items()}, assign=True)
        except RuntimeError as error:
            raise ColocError("the concept's head is damaged: its weights have the wrong names or shapes") from error
        return head.eval()


@lru_cache(4)
def load(path: Path) -> Head:
    return Head.of(load_file(path))

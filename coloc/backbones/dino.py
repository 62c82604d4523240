"""DINOv2 ViT-S/14 with registers.

The forward pass is written out because importing a model library takes longer than boxing ten
images does. The tests compare it with the reference implementation.
"""

from functools import lru_cache

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from coloc.backbones import weights

WIDTH, HEADS, DEPTH, PATCH = 384, 6, 12, 14
EPS = 1e-6  # of the layer norms
SPECIAL = 5  # the class token and four registers precede the patches
AFFINITY_BLOCK, AFFINITY_HEADS = 8, 4  # in this block's first heads, a patch attends to its own instance


def _normalize(x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, (WIDTH,), eps=EPS)


def colours(x: torch.Tensor, grid: tuple[int, int]) -> torch.Tensor:
    """The input at four cells a patch. On the CPU, since Apple's GPU pools only by whole factors."""
    return functional.adaptive_avg_pool2d(x.cpu(), (4 * grid[0], 4 * grid[1])).permute(0, 2, 3, 1).half()


class Dense(nn.Module):
    """A linear layer, perhaps with a norm before it and a GELU after it."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, norm: bool = False, gelu: bool = False) -> None:
        super().__init__()
        self.weight, self.bias, self.norm, self.gelu = nn.Parameter(weight), nn.Parameter(bias), norm, gelu

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.linear(_normalize(x) if self.norm else x, self.weight, self.bias)
        return functional.gelu(x) if self.gelu else x


class Attention(nn.Module):
    """From queries, keys and values (b, n, 3, heads, d) to the mixed values (b, n, heads d)."""

    def forward(self, qkv: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A transformer block, with its norms' gains and its layer scales folded into the linear layers."""

    def __init__(self, state: dict[str, torch.Tensor]) -> None:
        super().__init__()

        def after_norm(norm: str, *names: str, gelu: bool = False) -> Dense:
            weight, bias = (torch.cat([state[f"{n}.{part}"] for n in names]) for part in ("weight", "bias"))
            return Dense(weight * state[f"{norm}.weight"], bias + weight @ state[f"{norm}.bias"], True, gelu)

        def scaled(name: str, scale: str) -> Dense:
            gain = state[f"{scale}.lambda1"]
            return Dense(state[f"{name}.weight"] * gain[:, None], state[f"{name}.bias"] * gain)

        self.qkv = after_norm("norm1", *(f"attention.attention.{n}" for n in ("query", "key", "value")))
        self.attend = Attention()
        self.mix = scaled("attention.output.dense", "layer_scale1")
        self.widen = after_norm("norm2", "mlp.fc1", gelu=True)
        self.narrow = scaled("mlp.fc2", "layer_scale2")

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Update the tokens (b, n, d) in place. Return the queries and keys (b, heads, n, d / heads)."""
        qkv = self.qkv(x).unflatten(2, (3, HEADS, -1))
        x += self.mix(self.attend(qkv))
        q, k, _ = qkv.permute(2, 0, 3, 1, 4)
        x += self.narrow(self.widen(x))
        return q, k


class Dino(nn.Module):
    """Maps (b, 3, H, W) to four arrays over the (h, w) grid of patches.

    `tokens` (b, h, w, 384); the class token's `attention` (b, h, w); `affinity` (b, h w, h w), the
    attention between patches; and `colours` (b, 4 h, 4 w, 3), the normalized input in small.
    """

    def __init__(self, repository: str) -> None:
        super().__init__()
        state = load_file(weights.fetch(repository))

        def below(prefix: str) -> dict[str, torch.Tensor]:
            return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}

        self.body = nn.ModuleList(Block(below(f"encoder.layer.{i}.")) for i in range(DEPTH))
        self.norm = nn.ParameterDict(below("layernorm."))
        patches = below("embeddings.patch_embeddings.projection.")
        self.embed = Dense(patches["weight"].permute(0, 2, 3, 1).flatten(1), patches["bias"])
        given = below("embeddings.")
        first, places = given["position_embeddings"].split([1, 37 * 37], 1)
        self.special = nn.Parameter(torch.cat([given["cls_token"] + first, given["register_tokens"]], 1))
        self.places = nn.Parameter(places.view(1, 37, 37, WIDTH).permute(0, 3, 1, 2))
        self.positions = lru_cache(64)(self._positions)

    def _positions(self, grid: tuple[int, int]) -> torch.Tensor:
        """On the CPU, since Apple's GPU lacks this interpolation."""
        return functional.interpolate(self.places.cpu(), grid, mode="bicubic", antialias=True).flatten(2).mT

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        patches = x.permute(0, 2, 3, 1).unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH)
        grid = patches.shape[1], patches.shape[2]
        small = colours(x, grid)
        x = self.embed(patches.permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(1, 2)) + self.positions(grid).to(x.device)
        x = torch.cat([self.special.expand(len(x), -1, -1), x], 1)
        for depth, block in enumerate(self.body):
            q, k = block(x)
            if depth == AFFINITY_BLOCK:
                heads = slice(None), slice(AFFINITY_HEADS), slice(SPECIAL, None)
                affinity = (q[heads] / 8 @ k[heads].mT).softmax(-1).mean(1)
        attention = (q[:, :, :1].float() @ k.float().mT / 8).softmax(-1)[:, :, 0, SPECIAL:].mean(1)
        tokens = _normalize(x[:, SPECIAL:]) * self.norm["weight"] + self.norm["bias"]
        return {
            "tokens": tokens.unflatten(1, grid).half(),
            "attention": attention.unflatten(1, grid).float(),
            "affinity": affinity.half(),
            "colours": small,
        }

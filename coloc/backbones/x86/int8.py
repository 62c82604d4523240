"""Integer layers for x86 CPUs. The linear and convolution layers are in eight bits, on oneDNN's kernels.

Activations are scaled as they arrive, so there is no calibration set, and an image's result does
not depend on other images. Weights keep seven bits: with eight, AVX2's 16-bit sums saturate.
"""

import numpy as np
import torch
from scipy.special import ndtr
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from coloc.backbones import dino
from coloc.backbones.x86 import int16
from coloc.jit import kernel

_kernel = kernel(fastmath=True, error_model="numpy")
# The normal distribution function is 1/2 + x P(x^2) for |x| <= 4, to within 1e-4. P's highest power comes first.
_P = np.polynomial.Chebyshev.interpolate(lambda u: (ndtr(u**0.5) - 0.5) / u**0.5, 7, (0, 16))
_PHI = tuple(_P.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))


@_kernel
def _to_bytes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return q, low and step, so that x is about low + step q. Each row has its own range, which includes 0."""
    q, ends = np.empty(x.shape, np.uint8), np.empty((2, len(x)), np.float32)
    signed, unsigned, bits = x.view(np.int32), x.view(np.uint32), ends.view(np.uint32)
    for i in range(len(x)):
        # As integers, the largest float has the largest signed bits, and the most negative the largest unsigned.
        high, low = np.int32(0), np.uint32(2**31)
        for j in range(x.shape[1]):  # integer maxima vectorize, and float ones do not
            high, low = max(high, signed[i, j]), max(low, unsigned[i, j])
        bits[0, i], bits[1, i] = low, high
        ends[1, i] = (ends[1, i] - ends[0, i]) / np.float32(255) + np.float32(1e-8)
        scale = np.float32(1) / ends[1, i]
        shift = np.float32(0.5) - ends[0, i] * scale
        for j in range(x.shape[1]):
            q[i, j] = np.int32(x[i, j] * scale + shift)
    return q, ends[0], ends[1]


@_kernel
def _standardize(x: np.ndarray, low: np.ndarray, step: np.ndarray, eps: float) -> None:
    """A layer norm of x leaves its bytes as they are, and moves only their range."""
    for i in range(len(x)):
        total, squares = np.float32(0), np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
            squares += x[i, j] * x[i, j]
        mean = total / x.shape[1]
        deviation = np.sqrt(max(squares / x.shape[1] - mean**2, 0) + eps)
        low[i], step[i] = (low[i] - mean) / deviation, step[i] / deviation


@_kernel
def _restore(y: np.ndarray, low: np.ndarray, step: np.ndarray, sums: np.ndarray, bias: np.ndarray, gelu: bool) -> None:
    """Turn y = q W into x W + b, where x = low + step q; then perhaps apply GELU."""
    limit = np.float32(4)
    for i in range(y.shape[0]):
        a, b = step[i], low[i]
        for j in range(y.shape[1]):
            y[i, j] = y[i, j] * a + b * sums[j] + bias[j]
        for j in range(y.shape[1] * gelu):
            x = max(y[i, j], -limit)
            t, p = min(x, limit), np.float32(0)
            for k in range(len(_PHI)):
                p = p * (t * t) + _PHI[k]
            y[i, j] = x * (np.float32(0.5) + t * p)


def _seven_bits(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scale = weight.flatten(1).abs().amax(1).clamp_min(1e-12) / 63
    return (weight.flatten(1) / scale[:, None]).round().to(torch.int8).view(weight.shape), scale


class Dense(nn.Module):
    """`dino.Dense`, with its own activation range for each token."""

    def __init__(self, layer: dino.Dense) -> None:
        super().__init__()
        self.norm, self.gelu = layer.norm, layer.gelu
        weight, self.scale = _seven_bits(layer.weight.detach())
        self.packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.sums = (weight.sum(1) * self.scale).numpy()
        self.bias = layer.bias.detach().numpy()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.contiguous().numpy().reshape(-1, x.shape[-1])
        q, low, step = _to_bytes(rows)
        if self.norm:
            _standardize(rows, low, step, dino.EPS)
        y = torch.ops.onednn.qlinear_pointwise(
            *(torch.from_numpy(q), 1.0, 0, self.packed, self.scale, self.zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        _restore(y.numpy(), low, step, self.sums, self.bias, self.gelu)
        return y.view(*x.shape[:-1], -1)


class Conv(nn.Module):
    """A convolution whose input follows a ReLU, with one activation range for the whole input."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        weight, self.scale = _seven_bits(layer.weight.detach().contiguous())
        self.geometry = [list(layer.stride), list(layer.padding), list(layer.dilation), layer.groups]
        typical = [1, layer.in_channels, 64, 64]  # packed for no shape, weights are reordered for every image
        self.packed = torch.ops.onednn.qconv_prepack(weight, self.scale, 1.0, 0, *self.geometry, typical)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.permute(0, 2, 3, 1).contiguous()
        q, _, step = _to_bytes(x.view(1, -1).numpy())
        x = torch.from_numpy(q).view(x.shape).permute(0, 3, 1, 2)
        return torch.ops.onednn.qconv2d_pointwise(
            *(x, float(step[0]), 0, self.packed, self.scale, self.zeros, self.bias),
            *(*self.geometry, 1.0, 0, torch.float32, "none", [], ""),
        )


class Attention(nn.Module):
    """`dino.Attention`, in 16-bit integers."""

    def forward(self, qkv: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(int16.attend(qkv.numpy())).flatten(2)


def quantize(model: nn.Module) -> None:
    """Replace a model's layers in place. Batch norms fold away, and the layer that sees RGB stays."""
    for parent in list(model.modules()):
        children = list(parent.named_children())
        for (name, layer), (next_name, norm) in zip(children, [*children[1:], ("", None)], strict=False):
            if isinstance(layer, dino.Dense):
                setattr(parent, name, Dense(layer))
            elif isinstance(layer, dino.Attention):
                setattr(parent, name, Attention())
            elif isinstance(layer, nn.Conv2d):
                if norm is not None and hasattr(norm, "running_var"):
                    stats = norm.state_dict()
                    layer.weight, layer.bias = fuse_conv_bn_weights(
                        *(layer.weight, layer.bias, stats["running_mean"], stats["running_var"]),
                        *(1e-5, stats["weight"], stats["bias"]),
                    )
                    setattr(parent, next_name, nn.Identity())
                if layer.in_channels > 3:
                    setattr(parent, name, Conv(layer))

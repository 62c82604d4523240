"""Eight-bit linear and convolution layers for x86 CPUs, on oneDNN's integer kernels.

Activations are scaled as they arrive, so there is no calibration set, and an image's result does
not depend on other images. Weights keep seven bits: with eight, AVX2's 16-bit sums saturate.
"""

import numba
import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_kernel
def _to_bytes(x: np.ndarray, low: np.ndarray, step: np.ndarray) -> np.ndarray:
    """q = round((x - low) / step), with one `low` and `step` for each row."""
    q = np.empty(x.shape, np.uint8)
    for i in range(x.shape[0]):
        scale = np.float32(1) / step[i]
        shift = np.float32(0.5) - low[i] * scale
        for j in range(x.shape[1]):
            q[i, j] = np.int32(x[i, j] * scale + shift)
    return q


@_kernel
def _restore(y: np.ndarray, low: np.ndarray, step: np.ndarray, sums: np.ndarray, bias: np.ndarray) -> None:
    """Turn y = q W into x W + b, where x = low + step q."""
    for i in range(y.shape[0]):
        a, b = step[i], low[i]
        for j in range(y.shape[1]):
            y[i, j] = y[i, j] * a + b * sums[j] + bias[j]


def _seven_bits(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scale = weight.flatten(1).abs().amax(1).clamp_min(1e-12) / 63
    return (weight.flatten(1) / scale[:, None]).round().to(torch.int8).view(weight.shape), scale


class Linear(nn.Module):
    """A linear layer with its own activation range for each token."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, self.scale = _seven_bits(layer.weight.detach())
        self.packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.sums = (weight.sum(1) * self.scale).numpy()
        self.bias = layer.bias.detach().numpy()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.reshape(-1, x.shape[-1])
        low = rows.amin(1).numpy()
        step = (rows.amax(1).numpy() - low) / np.float32(255) + np.float32(1e-8)
        q = torch.from_numpy(_to_bytes(rows.numpy(), low, step))
        y = torch.ops.onednn.qlinear_pointwise(
            q, 1.0, 0, self.packed, self.scale, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        _restore(y.numpy(), low, step, self.sums, self.bias)
        return y.view(*x.shape[:-1], -1)


class Conv(nn.Module):
    """A convolution whose input follows a ReLU, with one activation range for the whole input."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        weight, self.scale = _seven_bits(layer.weight.detach().contiguous())
        self.geometry = [list(layer.stride), list(layer.padding), list(layer.dilation), layer.groups]
        self.packed = torch.ops.onednn.qconv_prepack(weight, self.scale, 1.0, 0, *self.geometry, None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.permute(0, 2, 3, 1).contiguous()
        step = x.view(-1).amax().numpy()[None] / np.float32(255) + np.float32(1e-8)
        q = torch.from_numpy(_to_bytes(x.view(1, -1).numpy(), 0 * step, step)).view(x.shape)
        return torch.ops.onednn.qconv2d_pointwise(
            *(q.permute(0, 3, 1, 2), float(step[0]), 0, self.packed, self.scale, self.zeros, self.bias),
            *(*self.geometry, 1.0, 0, torch.float32, "none", [], ""),
        )


def quantize(model: nn.Module) -> None:
    """Replace a model's layers in place. Batch norms fold away, and the layer that sees RGB stays."""
    for parent in list(model.modules()):
        children = list(parent.named_children())
        for (name, layer), (next_name, norm) in zip(children, [*children[1:], ("", None)], strict=False):
            if isinstance(layer, nn.Linear):
                setattr(parent, name, Linear(layer))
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

"""DETR with a ResNet-50, trained on COCO (Carion et al. 2020).

Its transformer is written out because importing a model library takes longer than boxing ten
images does. The tests compare it with the reference implementation.
"""

import torch
import torchvision
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from coloc.backbones import weights

WIDTH, HEADS, DEPTH = 256, 8, 6


def positions(height: int, width: int) -> torch.Tensor:
    """Each cell's row and column, as angles of up to a full turn, in waves of 64 lengths each: (h w, 256)."""
    ends = torch.tensor([height, width])
    cells = torch.cartesian_prod(*(torch.arange(1, end + 1) for end in (height, width)))
    angles = (cells / (ends + 1e-6) * (2 * torch.pi))[..., None] / 10_000 ** (torch.arange(64) / 64)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Detr(nn.Module):
    """Maps (b, 3, H, W) to 100 candidates an image, before any suppression.

    `boxes` (b, n, 4) are fractions of the image, `objectness` (b, n) is 1 - p(no object), and
    `classes` (b, n, 91) is the distribution over COCO's category ids, given that the box holds an object.
    """

    def __init__(self, repository: str) -> None:
        super().__init__()
        state = {key.removeprefix("model."): value for key, value in load_file(weights.fetch(repository)).items()}
        with torch.device("meta"):
            net = torchvision.models.resnet50(norm_layer=torchvision.ops.FrozenBatchNorm2d)
        net.avgpool = net.fc = None
        net.load_state_dict({key: state[f"backbone.conv_encoder.model.{key}"] for key in net.state_dict()}, assign=True)
        self.body = nn.Sequential(*net.children())
        self.rest = nn.ParameterDict({key.replace(".", "/"): state[key] for key in state if "backbone" not in key})

    def _layer(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self.rest[f"{name}/weight"], self.rest[f"{name}/bias"]

    def _linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, *self._layer(name))

    def _norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (WIDTH,), *self._layer(name))

    def _attend(
        self, name: str, x: torch.Tensor, here: torch.Tensor, source: torch.Tensor, there: torch.Tensor
    ) -> torch.Tensor:
        """Update `x` from `source`. Their positions count in the queries and keys, but not in the values."""
        inputs = {"q": x + here, "k": source + there, "v": source}
        q, k, v = (self._linear(f"{name}/{i}_proj", inputs[i]).unflatten(2, (HEADS, -1)).transpose(1, 2) for i in "qkv")
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return self._norm(f"{name}_layer_norm", x + self._linear(f"{name}/out_proj", mixed))

    def _feed(self, name: str, x: torch.Tensor) -> torch.Tensor:
        wide = self._linear(f"{name}/fc1", x).relu_()
        return self._norm(f"{name}/final_layer_norm", x + self._linear(f"{name}/fc2", wide))

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        grid = functional.conv2d(self.body(x), *self._layer("input_projection"))
        cells, places = grid.flatten(2).mT, positions(*grid.shape[2:]).to(x.device)
        for name in (f"encoder/layers/{i}" for i in range(DEPTH)):
            cells = self._feed(name, self._attend(f"{name}/self_attn", cells, places, cells, places))
        queries = self.rest["query_position_embeddings/weight"]
        x = queries.new_zeros(len(x), *queries.shape)
        for name in (f"decoder/layers/{i}" for i in range(DEPTH)):
            x = self._attend(f"{name}/self_attn", x, queries, x, queries)
            x = self._feed(name, self._attend(f"{name}/encoder_attn", x, queries, cells, places))
        x = self._norm("decoder/layernorm", x)
        logits = self._linear("class_labels_classifier", x).float()
        for i in range(3):
            x = self._linear(f"bbox_predictor/layers/{i}", x.relu() if i else x)
        return {
            "boxes": torchvision.ops.box_convert(x.float().sigmoid(), "cxcywh", "xyxy").clamp(0, 1),
            "objectness": 1 - logits.softmax(-1)[..., -1],
            "classes": logits[..., :-1].softmax(-1).half(),
        }

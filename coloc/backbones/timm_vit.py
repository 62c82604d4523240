"""Any of timm's vision transformers, with the outputs of `dino.Dino`."""

import threading

import torch
from safetensors.torch import load_file
from torch import nn

from coloc.backbones import dino, weights
from coloc.errors import ColocError

IMAGENET = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class TimmVit(nn.Module):
    """The affinity comes from all heads of the block three quarters of the way up, as no heads were chosen for it."""

    def __init__(self, repository: str) -> None:
        super().__init__()
        name = repository.removeprefix("timm/")
        try:
            import timm

            self.model = timm.create_model(name, num_classes=0, dynamic_img_size=True)
        except ImportError as error:
            raise ColocError(f"the backbone {name} needs timm: pip install timm") from error
        except (RuntimeError, TypeError) as error:
            raise ColocError(f"timm has no vision transformer {name} that takes any size ({error})") from error
        state = load_file(weights.fetch(repository))
        self.model.load_state_dict({key: state[key] for key in self.model.state_dict()})
        own = torch.tensor([self.model.pretrained_cfg[key] for key in ("mean", "std")])[..., None, None]
        self.gain, self.shift = nn.Parameter(IMAGENET[1] / own[1]), nn.Parameter((IMAGENET[0] - own[0]) / own[1])
        self.seen = threading.local()  # the workers share one model
        for block in self.model.blocks[len(self.model.blocks) * 3 // 4 - 1], self.model.blocks[-1]:
            block.attn.fused_attn = False
            block.attn.attn_drop.register_forward_hook(lambda _, __, heads: self.seen.maps.append(heads.mean(1)))

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        self.seen.maps, first = [], self.model.num_prefix_tokens
        grid = self.model.patch_embed.dynamic_feat_size(x.shape[2:])
        tokens = self.model.forward_features(x * self.gain + self.shift)[:, first:]
        between, last = self.seen.maps[0][:, first:, first:], self.seen.maps[1][:, :, first:]
        return {
            "tokens": tokens.unflatten(1, grid).half(),
            "attention": (last[:, 0] if first else last.mean(1)).unflatten(1, grid).float(),
            "affinity": (between / between.sum(-1, keepdim=True)).half(),
            "colours": dino.colours(x, grid),
        }

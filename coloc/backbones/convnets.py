"""ImageNet networks: their last two convolutional maps, after the ReLU."""

import torch
import torchvision
from safetensors import safe_open
from torch import nn

from coloc.backbones import weights


class ConvNet(nn.Module):
    """Maps (b, 3, H, W) to `last` and `before`, each (b, h, w, 512)."""

    def __init__(self, name: str) -> None:
        super().__init__()
        repository = {"vgg16": "timm/vgg16.tv_in1k", "resnet18": "timm/resnet18.a1_in1k"}[name]
        with torch.device("meta"):
            net = torchvision.models.get_model(name)
        net.classifier = net.fc = None
        with safe_open(weights.fetch(repository), "pt") as file:
            net.load_state_dict({key: file.get_tensor(key) for key in net.state_dict()}, assign=True)
        if name == "vgg16":
            self.body = nn.Sequential(net.features[:-3], net.features[-3:-1])
        else:
            stem = net.conv1, net.bn1, net.relu, net.maxpool, net.layer1, net.layer2, net.layer3
            self.body = nn.Sequential(nn.Sequential(*stem, net.layer4[0]), net.layer4[1])

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        before = self.body[0](x)
        maps = {"before": before, "last": self.body[1](before)}
        return {name: value.permute(0, 2, 3, 1).half() for name, value in maps.items()}

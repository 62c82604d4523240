"""ImageNet networks. Each maps (b, 3, H, W) to its last two convolutional maps, after the ReLU."""

from typing import Any

import torch
import torchvision
from safetensors import safe_open
from torch import nn

from coloc.backbones import weights


def _pretrained(name: str, repository: str) -> Any:
    with torch.device("meta"):
        net = torchvision.models.get_model(name)
    net.classifier = net.fc = None
    with safe_open(weights.fetch(repository), "pt") as file:
        net.load_state_dict({key: file.get_tensor(key) for key in net.state_dict()}, assign=True)
    return net


class ConvNet(nn.Module):
    """`last` and `before` are (b, h, w, 512)."""

    body: nn.Sequential

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        before = self.body[0](x)
        maps = {"before": before, "last": self.body[1](before)}
        return {name: value.permute(0, 2, 3, 1).half() for name, value in maps.items()}


class Vgg16(ConvNet):
    def __init__(self, repository: str) -> None:
        super().__init__()
        net = _pretrained("vgg16", repository)
        self.body = nn.Sequential(net.features[:-3], net.features[-3:-1])


class ResNet18(ConvNet):
    def __init__(self, repository: str) -> None:
        super().__init__()
        net = _pretrained("resnet18", repository)
        stem = net.conv1, net.bn1, net.relu, net.maxpool, net.layer1, net.layer2, net.layer3
        self.body = nn.Sequential(nn.Sequential(*stem, net.layer4[0]), net.layer4[1])

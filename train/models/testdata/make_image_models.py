"""Writes ordinary NCHW PyTorch models as NAME.safetensors, and what they compute as images.json.

Run it in this folder, with PyTorch and safetensors.
"""

import json
from collections import OrderedDict

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

ROWS, CLASSES = 5, 3


class Block(nn.Module):
    def __init__(self, a: int, b: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(a, b, 3, stride, 1, bias=False), nn.BatchNorm2d(b)
        self.conv2, self.bn2 = nn.Conv2d(b, b, 3, 1, 1, bias=False), nn.BatchNorm2d(b)
        skip = [nn.Conv2d(a, b, 1, stride, bias=False), nn.BatchNorm2d(b)] if stride > 1 else []
        self.downsample = nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet(stem: int, blocks: int) -> nn.Module:
    layers = OrderedDict(conv1=nn.Conv2d(3, 4, stem, 1 + stem // 7, stem // 2, bias=False), bn1=nn.BatchNorm2d(4))
    layers.update(relu=nn.ReLU(), maxpool=nn.MaxPool2d(3, 2, 1) if stem == 7 else nn.Identity())
    layers["layer1"] = nn.Sequential(*[Block(4, 4, 1) for _ in range(blocks)])
    layers["layer2"] = nn.Sequential(Block(4, 6, 2), *[Block(6, 6, 1) for _ in range(blocks - 1)])
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(6, CLASSES))
    return nn.Sequential(layers)


def cnn() -> nn.Module:
    convolutions = [m for a, b in ((3, 4), (4, 6)) for m in (nn.Conv2d(a, b, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2))]
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(6 * 3 * 2, 7), nn.ReLU(), nn.Linear(7, CLASSES))


torch.manual_seed(0)
x = (torch.arange(ROWS * 13 * 10 * 3) ** 2 % 251 / 251).reshape(ROWS, 13, 10, 3).permute(0, 3, 1, 2).contiguous()
y = torch.arange(ROWS) % CLASSES
results = {}
for name, model in {"cnn": cnn(), "resnet3": resnet(3, 2), "resnet7": resnet(7, 1)}.items():
    save_file(model.state_dict(), f"{name}.safetensors")
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    results[name] = {"losses": losses, "logits": model.eval()(x).flatten().tolist()}
with open("images.json", "w") as file:
    json.dump(results, file)

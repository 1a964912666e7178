"""Trains a small CNN on the digits 0 to 4 in PyTorch, and exports it. Usage: pretrain.py FILE"""

import sys

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(),
        )
        self.head = nn.Linear(256, 5)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.body(image[:, None]))


def main(file: str) -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images, labels = (torch.tensor(digits.images, dtype=torch.float32) - 5) / 6, torch.tensor(digits.target)
    chosen = (labels < 5) & (torch.arange(len(labels)) % 5 != 4)  # pdev's scaling above, and none of its test rows
    images, labels = images[chosen], labels[chosen]
    net = Net()
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(50):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()

    # Without dynamic_shapes, the graph would take only batches of the example's size.
    program = torch.onnx.export(net.eval(), (images[:2],), input_names=["image"], output_names=["logits"],
                                dynamic_shapes=[{0: "batch"}])
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(file)


if __name__ == "__main__":
    main(sys.argv[1])

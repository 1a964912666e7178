"""PyTorch's side of the exchange. Usage: exchange.py export|stepped|verify FILE

export   saves the starting weights
stepped  saves them after PyTorch's own step
verify   loads a file from pdev, and checks that it holds the stepped weights
"""

import sys

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(3, 8)
        self.layer_norm = nn.LayerNorm(8)
        self.out = nn.Linear(8, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(torch.tanh(self.layer_norm(self.hidden(x))))


def step(model: Net) -> None:
    x, labels = torch.tensor([[1.0, 2, 3], [-1, 0, 2]]), torch.tensor([0, 1])
    nn.functional.cross_entropy(model(x), labels).backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()


def main(action: str, path: str) -> None:
    torch.manual_seed(0)
    model = Net()
    if action != "export":
        step(model)
    if action != "verify":
        save_file(model.state_dict(), path)
        return
    loaded = Net()
    loaded.load_state_dict(load_file(path), strict=True)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    print("pdev's step is PyTorch's")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("export", "stepped", "verify"):
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])

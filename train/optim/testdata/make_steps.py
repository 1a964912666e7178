"""Write steps.json: a table of weights after each step of PyTorch's optimizers. Needs torch."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, optim

ROWS, WIDTH, STEPS = 5, 3, 6
OPTIMIZERS: dict[str, Callable[[list[Tensor]], optim.Optimizer]] = {
    "rmsprop": optim.RMSprop,
    "rmsprop with options": lambda p: optim.RMSprop(
        p, lr=0.05, alpha=0.8, eps=1e-3, momentum=0.6, centered=True, weight_decay=0.1
    ),
    "adagrad": optim.Adagrad,
    "adagrad with options": lambda p: optim.Adagrad(
        p, lr=0.3, lr_decay=0.2, initial_accumulator_value=0.5, eps=1e-3, weight_decay=0.1
    ),
    "lazy adam": optim.SparseAdam,
    "lazy adam with options": lambda p: optim.SparseAdam(p, lr=0.1, betas=(0.7, 0.9), eps=1e-2),
}


def main() -> None:
    torch.manual_seed(1)
    first = torch.randn(ROWS, WIDTH, dtype=torch.float64)
    gradients = torch.randn(STEPS, ROWS, WIDTH, dtype=torch.float64) * (torch.rand(STEPS, ROWS, 1) < 0.6)
    gradients[1, :, 0] = 0  # a zero in a row that is in use
    weights = {}
    for name, make in OPTIMIZERS.items():
        w = first.clone().requires_grad_()
        optimizer = make([w])
        weights[name] = []
        for gradient in gradients:
            w.grad = gradient.to_sparse(1) if isinstance(optimizer, optim.SparseAdam) else gradient.clone()
            optimizer.step()
            weights[name].append(w.flatten().tolist())
    content = {"first": first.flatten().tolist(), "gradients": gradients.flatten(1).tolist(), "weights": weights}
    Path(__file__).with_name("steps.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()

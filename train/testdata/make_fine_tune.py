"""Write a model in shards, and what PyTorch makes of it with LoRA, groups, an average and a falling rate.

Needs torch, safetensors, huggingface_hub and peft.
"""

from pathlib import Path

import torch
from huggingface_hub import save_torch_model
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from torch import nn, optim

HERE = Path(__file__).parent
ROWS, STEPS = 12, 8


def main() -> None:
    torch.manual_seed(1)
    base = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3))
    (HERE / "shards").mkdir(exist_ok=True)
    save_torch_model(base, HERE / "shards", max_shard_size=300)

    model = get_peft_model(base, LoraConfig(r=2, lora_alpha=3, target_modules=["0", "2"]))
    x, y = torch.randn(ROWS, 4), torch.randint(3, (ROWS,))
    result = {"x": x, "y": y} | {n: p.detach().clone() for n, p in base.named_parameters() if "lora_A" in n}
    base[4].requires_grad_()
    adapters = [p for n, p in base.named_parameters() if "lora" in n]
    groups = [
        {"params": adapters, "lr": 0.05, "weight_decay": 0.1},
        {"params": [base[4].bias], "lr": 0.02, "weight_decay": 0},
        {"params": [base[4].weight], "lr": 0.01, "weight_decay": 0.5},
    ]
    optimizer = optim.AdamW(groups)
    schedule = optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    average = optim.swa_utils.AveragedModel(model, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.8))
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        schedule.step()
        average.update_parameters(model)
        losses.append(loss.detach())
    result["losses"] = torch.stack(losses)
    result |= {"merged." + n: t for n, t in average.module.merge_and_unload().state_dict().items()}
    save_file(result, HERE / "fine-tune.safetensors")


if __name__ == "__main__":
    main()

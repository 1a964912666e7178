"""PyTorch on the CPU. Usage: torch_peer.py eager|compile|ddp WORKLOAD... | kernels | allreduce"""

import os
import sys
import tempfile
from itertools import pairwise

import torch
import torch.distributed as dist
import torch.nn.functional as F
import workloads as w
from torch import Tensor, nn

CORES = len(os.sched_getaffinity(0))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        d = w.WIDTH
        self.norm1, self.qkv, self.proj = nn.LayerNorm(d), nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.norm2, self.up, self.down = nn.LayerNorm(d), nn.Linear(d, 4 * d), nn.Linear(4 * d, d)

    def forward(self, x: Tensor) -> Tensor:
        n, t, d = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(n, t, 3, w.HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(heads.transpose(1, 2).reshape(n, t, d))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(w.VOCAB, w.WIDTH), nn.Embedding(w.CONTEXT, w.WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(w.BLOCKS)))
        self.norm, self.head = nn.LayerNorm(w.WIDTH), nn.Linear(w.WIDTH, w.VOCAB)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.token(x) + self.position.weight))).flatten(0, 1)


class FlattenChannelsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def build(workload: str) -> nn.Module:
    """The reference model. Its state_dict names and layouts are those of pdev's checkpoints."""
    if workload == "gpt":
        return GPT()
    if workload == "cnn":
        return nn.Sequential(
            nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            FlattenChannelsLast(), nn.Linear(7 * 7 * 64, 128), nn.ReLU(), nn.Linear(128, 10),
        ).to(memory_format=torch.channels_last)
    sizes = w.LAYERS[workload]
    layers = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def agree(calls: int) -> int:
    if not dist.is_initialized():
        return calls
    shared = torch.tensor(calls)
    dist.broadcast(shared, 0)
    return int(shared)


def train(mode: str, workload: str, rank: int = 0, ranks: int = 1) -> None:
    model = build(workload)
    optimizer = torch.optim.Adam(model.parameters(), w.LEARNING_RATE, fused=True)
    if mode == "ddp":
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, static_graph=True)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(model(x.permute(0, 3, 1, 2) if workload == "cnn" else x), y.flatten())

    forward = torch.compile(loss, dynamic=False) if mode == "compile" else loss
    data = [[torch.from_numpy(a).chunk(ranks)[rank] for a in batch] for batch in w.batches(workload)]

    def step(i: int) -> None:
        optimizer.zero_grad()
        forward(*data[i % len(data)]).backward()
        optimizer.step()

    rate = w.BATCH[workload] / w.seconds_per_call(step, agree=agree)
    if rank == 0:
        w.report(f"train/{workload}", f"torch-{mode}", rate, "samples/s")


def all_reduce(rank: int) -> None:
    for label, count in (("1KiB", 256), ("4MiB", 1 << 20), ("64MiB", 1 << 24)):
        x = torch.zeros(count)
        seconds = w.seconds_per_call(lambda _, x=x: dist.all_reduce(x), agree=agree)
        if rank == 0:
            w.report(f"allreduce/{label}", "gloo", seconds * 1e6, "us")


def kernels() -> None:
    torch.set_num_threads(1)
    x, a = torch.randn(512, 512), torch.randn(64)
    out, gain = torch.empty_like(x), torch.ones(512)
    for name, call in {
        "exp": lambda _: torch.exp(x, out=out),
        "tanh": lambda _: torch.tanh(x, out=out),
        "gelu": lambda _: F.gelu(x, approximate="tanh"),
        "softmax": lambda _: torch.softmax(x, -1, out=out),
        "layernorm": lambda _: F.layer_norm(x, (512,), gain, gain),
        "sum": lambda _: x.sum(),
    }.items():
        w.report(f"kernel/{name}", "torch", w.seconds_per_call(call) * 1e6, "us")
    w.report("dispatch/cpu", "torch", w.seconds_per_call(lambda _: a + a) * 1e6, "us")


def replica(rank: int, store: str, mode: str, names: list[str]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=CORES)
    if mode == "allreduce":
        all_reduce(rank)
    for name in names:
        train(mode, name, rank, CORES)
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort a process that is shutting down


def main(mode: str, names: list[str]) -> None:
    torch.set_flush_denormal(True)
    if mode == "kernels":
        kernels()
    elif mode in ("ddp", "allreduce"):
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(replica, (f"{folder}/store", mode, names), nprocs=CORES)
    else:
        torch.set_num_threads(CORES)
        for name in names:
            train(mode, name)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

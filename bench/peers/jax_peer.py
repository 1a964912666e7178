"""JAX on XLA's CPU back end. Usage: jax_peer.py jit|sharded WORKLOAD..."""

import os
import sys
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import workloads as w
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = Any
rng = np.random.default_rng(0)


def weights(*shape: int) -> Tree:
    scale = np.prod(shape[:-1]) ** -0.5
    return rng.uniform(-scale, scale, shape).astype(np.float32), np.zeros(shape[-1], np.float32)


def init(workload: str) -> Tree:
    if workload == "cnn":
        return [weights(3, 3, 1, 32), weights(3, 3, 32, 64), weights(3136, 128), weights(128, 10)]
    if workload == "gpt":
        d = w.WIDTH
        unit = np.ones(d, np.float32), np.zeros(d, np.float32)
        blocks = [
            (unit, weights(d, 3 * d), weights(d, d), unit, weights(d, 4 * d), weights(4 * d, d))
            for _ in range(w.BLOCKS)
        ]
        return weights(w.VOCAB, d)[0], weights(w.CONTEXT, d)[0], blocks, unit, weights(d, w.VOCAB)
    sizes = w.LAYERS[workload]
    return [weights(a, b) for a, b in pairwise(sizes)]


def dense(p: Tree, x: jax.Array) -> jax.Array:
    return x @ p[0] + p[1]


def norm(p: Tree, x: jax.Array) -> jax.Array:
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * p[0] + p[1]


def gpt(params: Tree, tokens: jax.Array) -> jax.Array:
    token, position, blocks, last, head = params
    x = token[tokens] + position
    for norm1, qkv, proj, norm2, up, down in blocks:
        q, k, v = (a.reshape(*tokens.shape, w.HEADS, -1) for a in jnp.split(dense(qkv, norm(norm1, x)), 3, -1))
        x = x + dense(proj, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
        x = x + dense(down, jax.nn.gelu(dense(up, norm(norm2, x))))
    return dense(head, norm(last, x))


def logits(workload: str, params: Tree, x: jax.Array) -> jax.Array:
    if workload == "gpt":
        return gpt(params, x)
    if workload == "cnn":
        for kernel, bias in params[:2]:
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            x = jax.lax.reduce_window(jax.nn.relu(x + bias), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x, params = x.reshape(len(x), -1), params[2:]
    for p in params[:-1]:
        x = jax.nn.relu(dense(p, x))
    return dense(params[-1], x)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def adam_step(workload: str, state: Tree, x: jax.Array, y: jax.Array) -> Tree:
    params, m, v, t = state

    def loss(p: Tree) -> jax.Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits(workload, p, x)), y[..., None], -1).mean()

    grads, t = jax.grad(loss)(params), t + 1
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate, scale = w.LEARNING_RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
    return jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + 1e-8), params, m, v), m, v, t


def train(mode: str, workload: str) -> None:
    mesh, params = Mesh(np.array(jax.devices()), ("batch",)), init(workload)
    start = (params, *(jax.tree.map(np.zeros_like, params) for _ in "mv"), np.float32(0))
    state = jax.device_put(jax.tree.map(np.copy, start), NamedSharding(mesh, PartitionSpec()))
    data = jax.device_put(w.batches(workload), NamedSharding(mesh, PartitionSpec("batch")))

    def step(i: int) -> None:
        nonlocal state
        state = adam_step(workload, state, *data[i % len(data)])
        if mode == "sharded":  # queued CPU collectives can deadlock when cores are few
            state[3].block_until_ready()

    seconds = w.seconds_per_call(step, lambda: jax.block_until_ready(state))
    w.report(f"train/{workload}", f"jax-{mode}", w.BATCH[workload] / seconds, "samples/s")


if __name__ == "__main__":
    if sys.argv[1] == "sharded":
        jax.config.update("jax_num_cpu_devices", len(os.sched_getaffinity(0)))
    for name in sys.argv[2:]:
        train(sys.argv[1], name)

"""TensorFlow's ParallelDevice over one logical CPU per core: op fan-out and an eager training step."""

import os
from itertools import pairwise

import numpy as np
import tensorflow as tf
import workloads as w
from tensorflow.python.distribute.parallel_device.parallel_device import ParallelDevice
from tensorflow.python.ops import collective_ops

CORES = len(os.sched_getaffinity(0))


def train(device: ParallelDevice, workload: str) -> None:
    sizes, rng = w.LAYERS[workload], np.random.default_rng(0)
    values = [v for a, b in pairwise(sizes) for v in (rng.uniform(-1, 1, (a, b)) / a**0.5, np.zeros(b))]
    data = [[device.pack(tf.split(a, CORES)) for a in batch] for batch in w.batches(workload)]
    starts = [device.pack([tf.constant(v, tf.float32)] * CORES) for v in values]
    with device:
        params, ms, vs = ([tf.Variable(s * scale) for s in starts] for scale in (1.0, 0.0, 0.0))

    def step(i: int) -> None:
        x, y = data[i % len(data)]
        with device:
            with tf.GradientTape() as tape:
                for layer in range(0, len(params), 2):
                    x = tf.nn.bias_add(tf.matmul(tf.nn.relu(x) if layer else x, params[layer]), params[layer + 1])
                loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, x))
            for key, (p, m, v, g) in enumerate(zip(params, ms, vs, tape.gradient(loss, params))):
                g = collective_ops.all_reduce_v2(g, CORES, 1, 100 * sizes[0] + key, "Add", "Div")
                tf.raw_ops.ResourceApplyAdam(
                    var=p.handle, m=m.handle, v=v.handle, beta1_power=0.0, beta2_power=0.0,
                    lr=w.LEARNING_RATE, beta1=0.9, beta2=0.999, epsilon=1e-8, grad=g,
                )

    w.report(f"train/{workload}", "tf-parallel-device", w.BATCH[workload] / w.seconds_per_call(step), "samples/s")


if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * CORES)
    parallel = ParallelDevice([d.name for d in tf.config.list_logical_devices("CPU")])
    operand = parallel.pack([tf.ones(64)] * CORES)
    with parallel:
        add = w.seconds_per_call(lambda _: tf.raw_ops.AddV2(x=operand, y=operand))
    w.report("dispatch/parallel", "tf-parallel-device", add * 1e6, "us")
    for name in w.LAYERS:
        train(parallel, name)

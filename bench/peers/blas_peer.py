"""Single-thread float32 GEMM of the BLAS behind NumPy. Usage: blas_peer.py PEER_NAME"""

import sys

import numpy as np
import workloads as w
from threadpoolctl import threadpool_limits

# (transposes, m, n, k): squares, then the per-device shapes of the workloads' forward and backward passes.
SHAPES = [
    ("nn", 64, 64, 64), ("nn", 256, 256, 256), ("nn", 1024, 1024, 1024),
    ("nn", 128, 512, 784), ("tn", 784, 512, 128), ("nt", 128, 512, 256),
    ("nn", 1024, 384, 128), ("nn", 128, 10, 256),
    ("nt", 512, 1536, 384), ("tn", 768, 384, 1024), ("nt", 512, 8192, 256), ("nt", 32, 512, 128),
]

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    with threadpool_limits(1):
        for form, m, n, k in SHAPES:
            a = rng.random((k, m), np.float32).T if form[0] == "t" else rng.random((m, k), np.float32)
            b = rng.random((n, k), np.float32).T if form[1] == "t" else rng.random((k, n), np.float32)
            c = np.empty((m, n), np.float32)
            seconds = w.seconds_per_call(lambda _, a=a, b=b, c=c: np.matmul(a, b, out=c))
            w.report(f"gemm/{form}-{m}x{n}x{k}", sys.argv[1], 2e-9 * m * n * k / seconds, "GFLOP/s")

"""Writes runtime_cases.tar.gz: small graphs with ONNX Runtime's results, laid out as ONNX's own cases are.

They cover what those leave out: ONNX Runtime's fused ops, old opsets, functions, and corners of other ops.
Usage: bench/peers/run python onnx train/onnx/testdata/runtime_cases.py
"""

import gzip
import io
import itertools
import tarfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

random = np.random.default_rng(0)
files: dict[str, bytes] = {}
MS = "com.microsoft."


class Stored:
    """An input that is an initializer."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array


def x(*shape: int) -> np.ndarray:
    return (random.integers(-32, 33, shape) / 32).astype(np.float32)  # so that the archive is small


def w(*shape: int) -> Stored:
    return Stored(x(*shape))


def f32(values: object) -> np.ndarray:
    return np.array(values, np.float32)


def i32(values: object) -> np.ndarray:
    return np.array(values, np.int32)


def i64(values: object) -> np.ndarray:
    return np.array(values, np.int64)


def record(name: str, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    folder = f"{name}_{sum(path.startswith(name + '_') and path.endswith('.onnx') for path in files)}"
    files[f"{folder}/model.onnx"] = model.SerializeToString()
    for kind, arrays in [("input", inputs.values()), ("output", outputs)]:
        for i, array in enumerate(arrays):
            files[f"{folder}/test_data_set_0/{kind}_{i}.pb"] = numpy_helper.from_array(array).SerializeToString()


def case(op: str, *operands: np.ndarray | Stored | None, outputs: str = "y", opset: int = 17, **attributes: object) -> None:
    """Records one node. An output that is left out is written as _."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    inputs = {n: v for n, v in zip(names, operands, strict=True) if isinstance(v, np.ndarray)}
    stored = [numpy_helper.from_array(v.array, n) for n, v in zip(names, operands, strict=True) if isinstance(v, Stored)]
    domain, _, op = op.rpartition(".")
    results = [name.strip("_") for name in outputs.split()]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)], op,
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for n, v in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in results if name], stored)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    record(op, helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs)


def products() -> None:
    for activation, numbers in {"Relu": None, "Tanh": None, "Sigmoid": None, "LeakyRelu": [0.3],
                                "HardSigmoid": [0.4, 0.3], "Clip": [-0.5, 0.7]}.items():
        case(MS + "FusedConv", x(2, 4, 3, 3), w(2, 2, 2, 2), w(2), x(2, 2, 2, 3), group=2, pads=[0, 1, 0, 0],
             activation=activation, activation_params=numbers)
    case(MS + "FusedConv", x(1, 2, 5), w(3, 2, 2), activation="Relu")
    both = {"activation_alpha": 0.4, "activation_beta": 0.3}
    for activation, numbers in {"Relu": {}, "Tanh": {}, "Sigmoid": {}, "Softplus": {}, "Softsign": {},
                                "LeakyRelu": {"activation_alpha": 0.3}, "Elu": {"activation_alpha": 0.3},
                                "ThresholdedRelu": {"activation_alpha": 0.3}, "HardSigmoid": both, "ScaledTanh": both,
                                "ParametricSoftplus": both,
                                "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.2}}.items():
        case(MS + "FusedGemm", x(3, 4), w(5, 4), w(5), transB=1, alpha=0.5, beta=2.0, activation=activation, **numbers)
    for flags in itertools.product((0, 1), repeat=4):
        names = "transA", "transB", "transBatchA", "transBatchB"
        case(MS + "FusedMatMul", x(2, 2, 2, 2), x(2, 2, 2, 2), alpha=0.3, **dict(zip(names, flags, strict=True)))
    case(MS + "FusedMatMul", x(4), w(4, 3), transA=1)


def layers() -> None:
    case(MS + "Gelu", 3 * x(2, 5))
    case(MS + "BiasGelu", 3 * x(2, 5), w(5))
    case(MS + "FastGelu", 3 * x(2, 5), w(5))
    case(MS + "FastGelu", 3 * x(2, 5))
    case(MS + "QuickGelu", 3 * x(2, 5))
    case(MS + "QuickGelu", 3 * x(2, 5), alpha=1.0)
    case("LayerNormalization", x(2, 3, 4), w(4), w(4), opset=11)
    case("SimplifiedLayerNormalization", x(2, 3, 4), w(3, 4), outputs="y inverse", axis=1, epsilon=0.1)
    for skip in (2, 3, 4), (1, 3, 4), (3, 4):
        case(MS + "SkipLayerNormalization", x(2, 3, 4), x(*skip), w(4), w(4), w(4), outputs="y _ _ sum", epsilon=0.1)
    case(MS + "SkipLayerNormalization", x(3, 4) / 512, x(3, 4) / 512, w(4))
    case(MS + "SkipSimplifiedLayerNormalization", x(2, 3, 4), x(2, 3, 4), w(4), w(4), outputs="y _ _ sum", epsilon=0.1)
    ids, mask = i32([[1, 4, 0], [3, 3, 2]]), i32([[1, 1, 0], [1, 1, 1]])
    case(MS + "EmbedLayerNormalization", ids, ids % 2, w(5, 4), w(6, 4), w(2, 4), w(4), w(4), mask, outputs="y n sum")
    case(MS + "EmbedLayerNormalization", ids, None, w(5, 4), w(6, 4), None, w(4), w(4), None, i32([[5, 2, 3]]),
         outputs="y n", epsilon=0.1)


def attention() -> None:
    flags = i32([[0, 1, 1], [1, 1, 0]])
    masks = [None, i32([2, 3]), i32([3, 2, 1, 0]), flags, i32(random.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int))]
    for mask, causal in itertools.product(masks, (0, 1)):
        case(MS + "Attention", x(2, 3, 4), w(4, 12), w(12), mask, num_heads=2, unidirectional=causal, mask_filter_value=-3.0)
    case(MS + "Attention", x(2, 3, 4), w(4, 12), w(12), flags * i32([[0], [1]]), num_heads=2, mask_filter_value=-3.4e38)
    case(MS + "Attention", x(2, 3, 4), w(4, 14), w(14), flags, None, x(1, 2, 3, 3), num_heads=2, scale=0.3,
         qkv_hidden_sizes=[4, 4, 6])
    for time in 1, 2:
        case(MS + "Attention", x(2, time, 4), w(4, 12), w(12), flags, x(2, 2, 2, 3 - time, 2), outputs="y present",
             num_heads=2, unidirectional=1)
        case(MS + "MultiHeadAttention", x(2, time, 4), x(2, time, 4), x(2, time, 4), w(12), flags, None,
             x(2, 2, 3 - time, 2), x(2, 2, 3 - time, 2), outputs="y k v", num_heads=2, unidirectional=1)
    for mask in None, i32([2, 3]), flags:
        case(MS + "MultiHeadAttention", x(2, 2, 4), x(2, 3, 4), x(2, 3, 6), w(14), mask, x(2, 1, 2, 3), num_heads=2, scale=0.3)
    case(MS + "MultiHeadAttention", x(2, 3, 4), x(2, 3, 4), x(2, 3, 4), num_heads=2, unidirectional=1)
    case(MS + "MultiHeadAttention", x(2, 2, 4), x(2, 2, 3, 2), x(2, 2, 3, 2), w(12), num_heads=2)


def decoders() -> None:
    def grouped(time: int, held: int, lengths: list[int], *rest: np.ndarray | Stored | None, depth: int = 8,
                packed: bool = False, **attributes: object) -> None:
        rows = len(lengths)
        inputs = [x(rows, time, heads * depth) for heads in (4, 2, 2)]
        if packed:
            inputs = [np.concatenate(inputs, 2), None, None]
        case(MS + "GroupQueryAttention", *inputs, x(rows, 2, held, depth), x(rows, 2, held, depth), i32(lengths) - 1,
             i32(max(lengths)), *rest, outputs="y k v", num_heads=4, kv_num_heads=2, **attributes)

    for step in (3, 0, [3, 3]), (3, 4, [3]), (1, 3, [4, 2]), (1, 5, [3, 4]), (2, 2, [4]):
        grouped(*step)
        grouped(*step, w(6, 8), w(6, 8), depth=16, packed=True, do_rotary=1, local_window_size=2)
    grouped(1, 2, [3], w(6, 8), w(6, 8), i64([[5]]), depth=32, do_rotary=1, rotary_interleaved=1, scale=0.2)
    grouped(1, 2, [3, 3], None, None, None, x(1, 4, 1, 3))
    grouped(3, 0, [3], None, None, None, x(1, 1, 3, 3), softcap=0.5)
    grouped(3, 0, [3], None, None, None, None, w(4))
    grouped(1, 2, [3], smooth_softmax=1)
    for interleaved, positions in itertools.product((0, 1), (i64([2]), i64([[0, 3, 1], [5, 4, 4]]))):
        case(MS + "RotaryEmbedding", x(2, 3, 8), positions, w(6, 2), w(6, 2), interleaved=interleaved)
        case(MS + "RotaryEmbedding", x(2, 2, 3, 4), positions, w(6, 2), w(6, 2), interleaved=interleaved)
        case(MS + "RotaryEmbedding", x(2, 3, 12), positions, w(6, 2), w(6, 2), interleaved=interleaved, num_heads=2,
             rotary_embedding_dim=4)


def old() -> None:
    for mode in "nearest", "linear":
        case("Upsample", x(1, 2, 3, 3), opset=7, mode=mode, scales=[1, 1, 2, 1.7])
        case("Upsample", x(1, 2, 3, 3), f32([1, 1, 1.4, 3]), opset=9, mode=mode)
        case("Resize", x(1, 1, 7, 3), Stored(f32([1, 1, 0.6, 1.7])), opset=10, mode=mode)
    case("BatchNormalization", x(2, 2, 3), w(2, 3), w(2, 3), w(2, 3), Stored(x(2, 3) + 2), opset=7, spatial=0)
    case("Hardmax", x(2, 3, 2), opset=9)
    case("Scatter", x(3, 2), i64([[2, 0]]), x(1, 2), opset=9)
    case("ImageScaler", x(1, 3, 2, 2), opset=8, scale=0.5, bias=[1.0, 2.0, 3.0])
    case("Affine", x(5), opset=8, alpha=0.5, beta=2.0)
    case("Crop", x(1, 1, 5, 6), opset=8, border=[1, 2, 3, 1])
    case("Crop", x(1, 1, 5, 6), opset=8, border=[1, 2, 0, 0], scale=[2, 3])
    case("DynamicSlice", x(4, 5), i64([1]), i64([-1]), i64([1]), opset=9)
    case("LRN", 9 * x(2, 7, 2, 2), opset=7, size=5, alpha=0.3, beta=0.6, bias=2.0)
    case("GlobalLpPool", x(2, 2, 3, 2), opset=7, p=3)
    case("MaxUnpool", x(1, 1, 2, 2), i64([[[[0, 8], [16, 12]]]]), i64([1, 1, 5, 5]), opset=9,
         kernel_shape=[2, 2], strides=[2, 2])


def sampling() -> None:
    for mode, padding, aligned in itertools.product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)):
        case("GridSample", x(2, 2, 3, 4), 1.7 * x(2, 2, 4, 2), opset=20, mode=mode, padding_mode=padding, align_corners=aligned)
    case("GridSample", x(1, 2, 3, 4), x(1, 2, 3, 2), opset=16, mode="bicubic")
    boxes = f32([[1, 2, 9, 7], [-6, -5, 4, 30], [3, 3, 3.2, 3.1], [40, 40, 50, 50], [-900, 1, 1500, 6]])
    for mode, corners, samples in itertools.product(("avg", "max"), ("half_pixel", "output_half_pixel"), (0, 2)):
        case("RoiAlign", x(2, 3, 5, 6), boxes, i64([1, 0, 1, 0, 1]), mode=mode, coordinate_transformation_mode=corners,
             sampling_ratio=samples, spatial_scale=0.5, output_height=2, output_width=3)
    case("RoiAlign", x(1, 2, 5, 6), boxes[:2], i64([0, 0]), opset=10)
    case("RoiAlign", x(1, 2, 5, 6), boxes[:0], i64([]))


def selection() -> None:
    for centred, least in itertools.product((0, 1), (None, f32([0.25]))):
        case("NonMaxSuppression", np.abs(x(2, 24, 4)), np.round(4 * x(2, 3, 24)) / 4, i64([2**63 - 1]), f32([0.25]), least,
             center_point_box=centred)
    case("NonMaxSuppression", x(1, 4, 4), x(1, 1, 4))
    case("NonMaxSuppression", x(1, 0, 4), x(1, 1, 0), i64([3]))
    for values in f32([[0, -0.0, np.nan], [2, 0, 0]]), i64(3), i64(0), np.zeros((2, 0), bool):
        case("NonZero", values)
    case("Compress", x(2, 3), np.array([True, False, True, True]), axis=1)
    for order in 0, 1:
        case("Unique", i64([2**60 + 1, 2**60, -1, 2**60 + 1]), outputs="y first back counts", sorted=order)


def signals() -> None:
    for length, inverse in itertools.product((1, 12), (0, 1)):
        case("DFT", x(1, length, 2), inverse=inverse)
    case("DFT", x(2, 5, 3, 1), i64(8), onesided=1)
    case("DFT", x(2, 3, 6, 2), i64(4), i64(2), opset=20)
    case("STFT", x(2, 20, 1), i64(3), w(8))
    case("STFT", x(2, 20), i64(5), None, i64(6), onesided=0)


def functions() -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17, "my": 1]>
        g (float[2, 3] x, bool c) => (float[2, 3] y, float[2, 3] z, float[2, 3] t) {
            t = my.Leak <slope = 0.5> (x)
            u = my.Leak (x)
            y = my.Twice <inner = 0.25> (u, c)
            z = my.Limit (x)
        }
        <domain: "my", opset_import: ["": 17]>
        Leak <slope: float = 0.125> (x) => (y) {
            one = Constant <value = float {1}> ()
            t = Sub (x, one)
            y = LeakyRelu <alpha: float = @slope> (t)
        }
        <domain: "my", opset_import: ["": 17, "my": 1]>
        Twice <inner> (x, c) => (y) {
            t = my.Leak <slope: float = @inner> (x)
            y = If (c) <then_branch = yes () => (float[2, 3] a) { a = my.Leak <slope: float = @inner> (t) },
                        else_branch = no () => (float[2, 3] b) { b = Neg (t) }>
        }
        <domain: "my", opset_import: ["": 17]>
        Limit <axis> (x, most) => (y) {
            zero = Constant <value = float {0}> ()
            t = Clip (x, zero, most)
            y = Softmax <axis: int = @axis> (t)
        }""")
    for branch in True, False:
        record("functions", model, {"x": x(2, 3), "c": np.array(branch)})


def prompts() -> None:
    for positions in [[2, 0, 1], [1, 1, 0]], [[1, 2, 3], [0, 1, 2]]:
        case(MS + "GroupQueryAttention", x(2, 3, 16), x(2, 3, 16), x(2, 3, 16), None, None, i32([2, 2]), i32(3),
             w(6, 8), w(6, 8), i64(positions), outputs="y k v", num_heads=1, kv_num_heads=1, do_rotary=1)
    # At a padded position ONNX Runtime's result depends on what its memory held before, so that is left out.
    record("padded", onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[2, 4, 16] q, float[2, 4, 8] k, float[2, 4, 8] v, int32[2] last, int32 total, bool[8] real)
            => (float[n] y, float[2, 1, 4, 8] keys, float[2, 1, 4, 8] values) {
            all, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (q, k, v, , , last, total)
            rows = Flatten <axis = 2> (all)
            kept = Compress <axis = 0> (rows, real)
            flat = Constant <value_ints = [-1]> ()
            y = Reshape (kept, flat)
        }"""), {"q": x(2, 4, 16), "k": x(2, 4, 8), "v": x(2, 4, 8), "last": i32([1, 3]), "total": i32(4),
                "real": np.array([1, 1, 0, 0, 1, 1, 1, 1], bool)})


def narrow() -> None:
    """An int8 is still one when it has been through a node that only passes it on."""
    for passing in (
        """b = If (c) <then_branch = yes () => (int8[3] t) { t = Identity (a) },
                     else_branch = no () => (int8[3] e) { e = Neg (a) }>""",
        """n, b = Loop (one, c, one, a) <body = trip (int64 i, bool go, int64 m, int8[3] s) => (bool on, int64 k, int8[3] t) {
             on = Identity (go)  k = Identity (m)  t = Neg (s) }>""",
        "list = SequenceConstruct (a, a)  b = SequenceAt (list, one)",
        "b = Unique (a)",
    ):
        record("narrow", onnx.parser.parse_model("""
            <ir_version: 10, opset_import: ["": 17]>
            g (int8[3] a, bool c, float[3] x) => (int8[6] joined, int8[3] wrapped, int8[3] codes) {
                one = Constant <value_int = 1> ()
                PASSING
                joined = Concat <axis = 0> (a, b)
                wrapped = Add (b, b)
                zero = Gather (b, one)
                scale = Constant <value_float = 0.015625> ()
                codes = QuantizeLinear (x, scale, zero)
            }""".replace("PASSING", passing)), {"a": np.array([100, -7, -90], np.int8), "c": np.array(True), "x": x(3)})


def main() -> None:
    for group in products, layers, attention, decoders, old, sampling, selection, signals, functions, prompts, narrow:
        group()
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    Path(__file__).with_suffix(".tar.gz").write_bytes(gzip.compress(content.getvalue(), mtime=0))


if __name__ == "__main__":
    main()

"""Writes small graphs of quantized and half-precision ops, with ONNX Runtime's results, for TestQuantizedOps.

Usage: quantized.py FOLDER
Each graph has an output for each case. Those of "exact" and "batches" must be equal, those of "rounded" may differ by
one step, and those of "floats" by the rounding of float32.
"""

import itertools
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
U8, I8, F32 = np.uint8, np.int8, np.float32
Operand = str | np.ndarray | np.generic | None


class Graph:
    def __init__(self) -> None:
        self.nodes, self.stored, self.inputs, self.outputs = [], [], {}, []

    def input(self, array: np.ndarray) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def name(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        self.stored.append(numpy_helper.from_array(np.asarray(operand), f"c{len(self.stored)}"))
        return self.stored[-1].name

    def op(self, op: str, *operands: Operand, **attributes: object) -> str:
        """Adds a node. An op of ONNX Runtime's own starts with a dot."""
        result, domain = f"{op.lstrip('.')}{len(self.nodes)}", "com.microsoft" if op[0] == "." else None
        inputs = [self.name(operand) for operand in operands]
        self.nodes.append(helper.make_node(op.lstrip("."), inputs, [result], domain=domain, **attributes))
        return result

    def case(self, op: str, *operands: Operand, **attributes: object) -> str:
        self.outputs.append(self.op(op, *operands, **attributes))
        return self.outputs[-1]

    def write(self, folder: Path) -> None:
        def described(arrays: dict[str, np.ndarray]) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                    for name, a in arrays.items()]

        graph = helper.make_graph(self.nodes, folder.name, described(self.inputs),
                                  [onnx.ValueInfoProto(name=name) for name in self.outputs], self.stored)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, self.inputs)
        outputs = dict(zip(self.outputs, results, strict=True))
        model.graph.ClearField("output")
        model.graph.output.extend(described(outputs))
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        np.savez_compressed(folder / "inputs.npz", **self.inputs)
        np.savez_compressed(folder / "outputs.npz", **outputs)


def integers(dtype: type, *shape: int) -> np.ndarray:
    info = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(info.min, info.max + 1, shape).astype(dtype)


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(F32)


def scales(*shape: int, about: float = 0.02) -> np.ndarray:
    return np.asarray(about * (0.5 + RANDOM.random(shape)), F32)


def exact(g: Graph) -> None:
    for left, right in (U8, I8), (U8, U8), (I8, I8):
        a, images = g.input(integers(left, 3, 2, 13)), g.input(integers(left, 3, 4, 5, 4))
        g.case("MatMulInteger", a, integers(right, 13, 18), integers(left), integers(right, 18))
        g.case("MatMulInteger", a, g.input(integers(right, 3, 13, 2)), integers(left), integers(right))
        g.case("QLinearMatMul", a, scales(), integers(left), integers(right, 13, 17), scales(17), integers(right, 17),
               scales(about=0.2), integers(left))
        for shape, window in [((16, 4, 3, 2), {"pads": [2, 0, 1, 1], "strides": [2, 2]}),
                              ((6, 2, 2, 2), {"group": 2, "dilations": [1, 2]}),
                              ((4, 1, 3, 3), {"group": 4, "pads": [1] * 4})]:
            g.case("QLinearConv", images, scales(), integers(left), integers(right, *shape), scales(shape[0]),
                   integers(right), scales(about=0.2), integers(left),
                   RANDOM.integers(-9999, 9999, shape[0], np.int32), **window)
        g.case("MaxPool", images, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 0, 0], ceil_mode=1)
    g.case("MatMulInteger", g.input(np.full((2, 1, 300), 255, U8)), g.input(np.full((2, 300, 1), 255, U8)))
    for shape in (2, 3, 7), (1, 3, 3, 3, 3):
        g.case("ConvInteger", g.input(integers(U8, *shape)), integers(U8, 2, 3, *[2] * (len(shape) - 2)), integers(U8),
               integers(U8), pads=[1] * (2 * len(shape) - 4))
    halves = g.input(np.arange(-160, 160, 2.5, F32).reshape(4, 32))  # every other one is a tie
    for zero in U8(101), I8(-3), np.int16(7), np.uint16(1):
        g.case("QuantizeLinear", halves, F32(1), zero)
    g.case("QuantizeLinear", halves, scales(4, about=1), integers(I8, 4), axis=0)
    nibbles = g.op("QuantizeLinear", halves, scales(4, 2, about=20), integers(ml_dtypes.int4, 4, 2), block_size=20)
    g.case("DequantizeLinear", nibbles, F32(1))
    signed = g.op("QuantizeLinear", halves, F32(2), I8(5))
    g.case("Pad", g.op("Concat", signed, g.input(integers(I8, 1, 32)), axis=0), np.array([0, 1, 0, 0]))
    g.case("Clip", signed, I8(-9), I8(20))
    g.case("Resize", g.op("Reshape", signed, np.array([1, 8, 4, 4])), None, F32([1, 1, 1, 2]))
    for to in TensorProto.FLOAT16, TensorProto.BFLOAT16:
        g.case("Cast", g.op("Cast", g.input(floats(20) * 100), to=to), to=TensorProto.FLOAT)


def rounded(g: Graph) -> None:
    for dtype in U8, I8:
        def coded(*shape: int, dtype: type = dtype) -> tuple[Operand, ...]:
            return g.input(integers(dtype, *shape)), scales(), integers(dtype)

        x, y, middle = coded(3, 2, 4, 4), coded(3, 2, 4, 4), dtype(np.iinfo(dtype).min + 127)
        out, unit = (scales(about=0.05), middle), (F32(1 / 256), dtype(np.iinfo(dtype).min))
        g.case(".QLinearAdd", *x, *y, *out)
        g.case(".QLinearAdd", *x, *coded(4), *out)
        g.case(".QLinearMul", *x, *y, *out)
        g.case(".QLinearSigmoid", *x, *unit)
        g.case(".QLinearLeakyRelu", *x, *out, alpha=0.3)
        g.case(".QLinearConcat", *out, *x, *y, axis=1)
        g.case(".QLinearWhere", g.input(floats(3, 2, 4, 4) > 0), *x, *y, *out)
        for last in 0, 1:
            g.case(".QLinearGlobalAveragePool", *x, *out, channels_last=last)
            g.case(".QLinearAveragePool", *x, *out, kernel_shape=[2, 2], pads=[1, 0, 0, 0], channels_last=last)
        if dtype is U8:
            for opset in 11, 13:
                g.case(".QLinearSoftmax", *x, *unit, axis=2, opset=opset)
        g.case(".QGemm", *coded(9, 3), integers(I8, 16, 9), scales(16), integers(I8, 16),
               RANDOM.integers(-9999, 9999, 16, np.int32), scales(about=0.2), middle, transA=1, transB=1, alpha=0.5)

        # A network in which every op lies between a dequantizing and a quantizing node.
        def through(v: str, out: tuple[Operand, ...] = out) -> str:
            return g.op("DequantizeLinear", g.case("QuantizeLinear", v, *out), *out)

        def weights(*shape: int, axis: int) -> str:
            return g.op("DequantizeLinear", integers(I8, *shape), scales(shape[axis], about=0.002), axis=axis)

        images = g.op("DequantizeLinear", *x)
        wide = through(g.op("Relu", g.op("Conv", images, weights(16, 2, 3, 3, axis=0), floats(16), strides=[1, 2])))
        through(g.op("MaxPool", wide, kernel_shape=[2, 1]))
        through(g.op("Add", images, g.op("DequantizeLinear", *y)))
        through(g.op("Gemm", g.op("Flatten", images), weights(16, 32, axis=0), floats(16), transB=1, beta=0.5))
        through(g.op("MatMul", g.op("Transpose", images, perm=[0, 2, 1, 3]), weights(4, 17, axis=1)))


def in_floats(g: Graph) -> None:
    x = g.input(floats(3, 2, 40))
    for bits, zeros in itertools.product([2, 4, 8], ["none", "packed"]):
        points = integers(U8, 17, (3 * bits + 7) // 8) if zeros == "packed" else None
        g.case(".MatMulNBits", x, integers(U8, 17, 3, 2 * bits), scales(17, 3), points, K=40, N=17, bits=bits,
               block_size=16)
    g.case(".MatMulNBits", x, integers(U8, 3, 2, 16), scales(6), floats(6) + 8, None, floats(3), K=40, N=3,
           block_size=32)
    for dtype in ml_dtypes.int4, ml_dtypes.uint4:
        blocks = integers(dtype, 40, 16), scales(3, 16), integers(dtype, 3, 16)
        g.case("MatMul", x, g.op("DequantizeLinear", *blocks, axis=0, block_size=16))
        g.case(".GatherBlockQuantized", integers(dtype, 5, 24), np.array([[4, -2]]), scales(5, 2), block_size=16)
    g.case(".GatherBlockQuantized", integers(U8, 5, 32), np.array([1, 3]), scales(5, 4), integers(U8, 5, 2),
           block_size=16)
    g.case("MatMul", x, g.op("DequantizeLinear", integers(I8, 40, 16), scales(16), integers(I8, 16)))
    g.case("MatMul", x, g.op("DequantizeLinear", integers(I8, 40, 16), scales(40), axis=0))
    g.case("Gemm", g.op("Flatten", x, axis=2), g.op("DequantizeLinear", integers(U8, 16, 40), scales(), U8(9)),
           floats(16), transB=1, alpha=0.5)
    g.case("Gather", g.op("DequantizeLinear", integers(I8, 30, 3), scales()), g.input(np.array([7, -1, 0])))
    g.case(".DynamicQuantizeMatMul", x, integers(I8, 40, 16), scales(16), integers(I8, 16), floats(16))
    a = g.input(integers(U8, 3, 2, 8))
    g.case(".MatMulIntegerToFloat", a, integers(U8, 8, 16), scales(), scales(), U8(7), U8(130), floats(16))
    g.case(".QGemm", g.op("Flatten", a), scales(), U8(99), integers(I8, 16, 5), scales(), I8(0))
    g.case(".QAttention", a, integers(I8, 8, 24), floats(24), scales(), scales(about=0.002), np.int32([2, 1, 2]),
           U8(120), I8(0), num_heads=2)
    codes = g.op("DynamicQuantizeLinear", x)
    g.nodes[-1].output.extend(["scale", "zero"])
    sums = g.op("Cast", g.op("MatMulInteger", codes, integers(I8, 40, 16), "zero"), to=TensorProto.FLOAT)
    g.case("Relu", g.op("Add", g.op("Mul", sums, g.op("Mul", "scale", scales(16))), floats(16)))
    steps = g.input(F32([[[0, 2.55, 1], [0.5, 0.25, 2]]]))  # one step, whose input loses nothing as bytes
    g.case(".DynamicQuantizeLSTM", steps, integers(I8, 2, 3, 8), integers(I8, 2, 2, 8), floats(2, 16), *[None] * 4,
           scales(2, 8), np.zeros((2, 8), I8), scales(2, 8), np.zeros((2, 8), I8), hidden_size=2,
           direction="bidirectional")
    ids, tables = g.input(np.int32([[4, 0, 2]])), [integers(U8, *shape) for shape in [(5, 16), (4, 16), (16,), (16,)]]
    g.case(".QEmbedLayerNormalization", ids, None, *tables[:2], None, *tables[2:], None,
           scales(), scales(), None, scales(), scales(), U8(120), U8(7), None, U8(99), U8(130), epsilon=1e-5)
    g.nodes[-1].output.append("counts")
    # Every other element is the greatest, so blocks of any size round these alike.
    steady = g.input(np.where(np.arange(96) % 2, F32(4), floats(3, 2, 96)))
    for bits, (block, packed) in itertools.product([4, 8], [(32, False), (64, True)]):
        blocks = -(-96 // block)
        points = integers(U8, 19, (blocks * bits + 7) // 8) if packed else None
        g.case(".MatMulNBits", steady, integers(U8, 19, blocks, block * bits // 8),
               scales(19, blocks, about=0.1 / 2**bits), points, K=96, N=19, bits=bits, block_size=block, accuracy_level=4)
    for kind in 0, 1:
        g.case(".MatMulBnb4", g.input(floats(2, 7)), integers(U8, 32), scales(4, about=1), K=7, N=9, block_size=16,
               quant_type=kind)
    # The optimizer may give the weights' scales as the first, which are then not those of the rows.
    g.case(".MatMulIntegerToFloat", g.input(integers(U8, 3, 8)), integers(I8, 8, 3), scales(3), scales())
    g.case(".MatMulIntegerToFloat", g.input(integers(U8, 8)), integers(I8, 2, 8, 3), scales(), scales(2, 1, 3))


def batches(g: Graph) -> None:
    """Adds exact cases with depthwise filters, with a batch of right factors, and with the channels last."""
    for left, right in (U8, I8), (I8, I8), (U8, U8):
        images = g.input(integers(left, 2, 19, 3, 4))
        g.case("ConvInteger", images, integers(right, 19, 1, 2, 3), integers(left), integers(right), group=19,
               pads=[1, 2, 0, 1], strides=[1, 2], dilations=[2, 1])
        a, b = g.input(integers(left, 3, 1, 2, 7)), g.input(integers(right, 2, 7, 9))
        g.case("MatMulInteger", a, b, integers(left), integers(right))
        g.case("QLinearMatMul", a, scales(), integers(left), g.op("Transpose", g.input(integers(right, 3, 2, 5, 7)),
               perm=[0, 1, 3, 2]), scales(), integers(right), scales(about=0.1), integers(left))
    for dtype in U8, I8:
        images, zero = g.input(integers(dtype, 2, 5, 4, 3)), integers(dtype)
        g.case(".QLinearConv", images, scales(), zero, integers(I8, 16, 3, 2, 2), scales(16), I8(0), scales(about=0.2),
               zero, channels_last=1, pads=[1, 0, 0, 1])
        g.case(".NhwcMaxPool", images, kernel_shape=[2, 2], strides=[2, 1], dilations=[1, 1 + (dtype is I8)])
    terms = [g.op("DequantizeLinear", g.input(integers(U8, 3, *shape)), F32(0.25), U8(9)) for shape in [(2, 5), (5, 4)]]
    g.case("Add", g.op("MatMul", *terms), g.input(floats(3, 2, 4)))


if __name__ == "__main__":
    for name, build in {"exact": exact, "rounded": rounded, "floats": in_floats, "batches": batches}.items():
        graph = Graph()
        build(graph)
        graph.write(Path(sys.argv[1]) / name)

"""Writes op cases as JSON lines, with values and gradients computed by PyTorch in float64.

Usage: make_cases.py SEED CASES_PER_OP LARGEST_DIMENSION > ops.jsonl     (format: ../doc.go)
"""

import json
import math
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms, roi_align

Case = tuple[str, dict[str, Any], list[Tensor]]
INF, NAN = math.inf, math.nan


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool
) -> Tensor:
    if causal and mask is not None:
        mask, causal = (
            mask & torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(),
            False,
        )
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=causal)


def nhwc(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *rest, **attrs: op(x.permute(0, 3, 1, 2), *rest, **attrs).permute(
        0, 2, 3, 1
    )


def reduction(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, keepdims: op(x, axes or list(range(x.ndim)), keepdims)


def pad(x: Tensor, axis: int, before: int, after: int, **how: Any) -> Tensor:
    lines = x.movedim(axis, -1)
    padded = F.pad(lines.reshape(1, -1, x.shape[axis]), (before, after), **how)
    return padded.reshape(*lines.shape[:-1], -1).movedim(-1, axis)


def strided_slice(x: Tensor, axis: int, start: int, end: int, step: int) -> Tensor:
    """By way of a list, since PyTorch's slices cannot go backwards."""
    return x.index_select(axis, torch.tensor(range(x.shape[axis])[start:end:step]).long())


def product(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    for axis in sorted((a % x.ndim for a in axes), reverse=True):
        x = x.prod(axis, keepdims)
    return x


def put_along(x: Tensor, at: Tensor, updates: Tensor, axis: int, how: str) -> Tensor:
    return x.scatter(axis, at, updates) if how == "set" else x.scatter_reduce(axis, at, updates, how)


def resize(x: Tensor, shape: list[int], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    options = {} if mode == "nearest" else {"align_corners": align_corners, "antialias": antialias}
    name = mode if mode == "nearest" else ["", "bi", "tri"][len(shape) - 1] + mode
    return F.interpolate(x.movedim(-1, 1), shape, mode=name, **options).movedim(1, -1)


def windowed(name: str, *keys: str) -> Callable[..., Tensor]:
    """The function of that name for the images' rank, with the options that the keys name, in order."""

    def op(x: Tensor, *weights: Tensor, options: dict[str, Any]) -> Tensor:
        given = options | {"bias": None, "count_padding": not options.get("SkipPadding")}
        f = getattr(F, f"{name}{x.ndim - 2}d")
        return f(x.movedim(-1, 1), *weights, *(given[key] for key in keys)).movedim(1, -1)

    return op


def grid_sample(x: Tensor, grid: Tensor, mode: str, outside: int, align_corners: bool) -> Tensor:
    name, padding = mode if mode == "nearest" else f"bi{mode}", ["zeros", "border", "reflection"][outside]
    return F.grid_sample(x.movedim(-1, 1), grid, name, padding, align_corners).movedim(1, -1)


def stft(x: Tensor, window: Tensor, step: int, center: bool) -> Tensor:
    return torch.view_as_real(torch.stft(x, len(window), step, window=window, center=center, return_complex=True).mT)


def regions(x: Tensor, boxes: Tensor, images: Tensor, roi: dict[str, Any]) -> Tensor:
    rois = torch.cat([images[:, None], boxes.detach()], 1)
    return nhwc(roi_align)(x, rois, roi["size"], roi["scale"], roi["samples"], roi["aligned"])


def pool_indices(x: Tensor, options: dict[str, Any]) -> Tensor:
    settings = (options[key] for key in ("window", "stride", "padding", "dilation", "CeilMode"))
    return getattr(F, f"max_pool{x.ndim - 2}d")(x.movedim(-1, 1), *settings, True)[1].movedim(1, -1)


UNARY = {
    "Neg": torch.neg,
    "Abs": torch.abs,
    "Square": torch.square,
    "Exp": torch.exp,
    "Sin": torch.sin,
    "Cos": torch.cos,
    "Tanh": torch.tanh,
    "Erf": torch.erf,
    "Sigmoid": torch.sigmoid,
    "Relu": torch.relu,
    "Silu": F.silu,
    "Softplus": F.softplus,
    "Gelu": lambda x: F.gelu(x, approximate="tanh"),
    "Selu": F.selu,
    "Mish": F.mish,
    "Softsign": F.softsign,
    "Ceil": torch.ceil,
}
POSITIVE = {
    "Log": torch.log,
    "Log1p": torch.log1p,
    "Sqrt": torch.sqrt,
    "Rsqrt": torch.rsqrt,
}
BINARY = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Maximum": torch.maximum,
    "Minimum": torch.minimum,
    "Equal": torch.eq,
    "Less": torch.lt,
    "Greater": torch.gt,
}
REDUCE = {
    "Sum": reduction(torch.sum),
    "Mean": reduction(torch.mean),
    "Max": reduction(torch.amax),
    "Min": reduction(torch.amin),
    "LogSumExp": reduction(torch.logsumexp),
    "Norm": reduction(lambda x, axes, keep: torch.linalg.vector_norm(x, 2, axes, keep)),
}
ALONG = {
    "Softmax": lambda x, axis: x.softmax(axis),
    "LogSoftmax": lambda x, axis: x.log_softmax(axis),
    "ArgMax": lambda x, axis: x.argmax(axis),
    "ArgMin": lambda x, axis: x.argmin(axis),
    "CumSum": lambda x, axis: x.cumsum(axis),
}
OPS: dict[str, Callable[..., Tensor]] = (
    UNARY
    | POSITIVE
    | BINARY
    | REDUCE
    | ALONG
    | {
        "Div": torch.div,
        "Pow": torch.pow,
        "Where": torch.where,
        "BiasAdd": torch.add,
        "Reshape": lambda x, shape: x.reshape(shape),
        "Transpose": lambda x, perm: x.permute(perm),
        "BroadcastTo": lambda x, shape: x.broadcast_to(shape),
        "Concat": lambda *xs, axis: torch.cat(xs, axis),
        "Slice": lambda x, axis, start, end: x.narrow(axis, start, end - start),
        "Pad": lambda x, axis, before, after: F.pad(
            x.movedim(axis, -1), (before, after)
        ).movedim(-1, axis),
        "Gather": lambda x, at, axis: x.index_select(axis, at.flatten()).reshape(
            x.shape[: axis % x.ndim] + at.shape + x.shape[axis % x.ndim + 1 :]
        ),
        "MatMul": lambda a, b, transpose_a, transpose_b: (
            (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)
        ),
        "SparseSoftmaxCrossEntropy": lambda logits, labels: F.cross_entropy(
            logits, labels, reduction="none"
        ),
        "SigmoidCrossEntropy": lambda logits, y: F.binary_cross_entropy_with_logits(
            logits, y, reduction="none"
        ),
        "LayerNorm": lambda x, gain, bias, eps: F.layer_norm(
            x, gain.shape, gain, bias, eps
        ),
        "RMSNorm": lambda x, gain, eps: F.rms_norm(x, gain.shape, gain, eps),
        "Conv2D": nhwc(F.conv2d),
        "MaxPool2D": nhwc(
            lambda x, window, stride, padding: F.max_pool2d(x, window, stride, padding)
        ),
        "AvgPool2D": nhwc(
            lambda x, window, stride, padding: F.avg_pool2d(x, window, stride, padding)
        ),
        "Attention": attention,
        # F.hardsigmoid's gradient has its 1/6 in float32, even for float64.
        "HardSigmoid": lambda x: F.relu6(x + 3) / 6,
        "HardSwish": F.hardswish,
        "LeakyRelu": lambda x, alpha: F.leaky_relu(x, alpha),
        "Elu": F.elu,
        "Celu": F.celu,
        "PRelu": lambda x, slope: F.prelu(x.reshape(-1, x.shape[-1]), slope).reshape(x.shape),
        "IsNaN": torch.isnan,
        "IsInf": torch.isinf,
        "Fmod": torch.fmod,
        "DivTrunc": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        "Prod": reduction(product),
        "Flip": lambda x, axes: x.flip(axes),
        "StridedSlice": strided_slice,
        "PadWith": pad,
        "PadValue": lambda x, alpha, **where: pad(x, **where, value=alpha),
        "Triu": torch.triu,
        "Tril": torch.tril,
        "Tile": lambda x, shape: x.tile(shape),
        "RepeatInterleave": lambda x, axis, times: x.repeat_interleave(times, axis),
        "PixelShuffle": nhwc(lambda x, side: F.pixel_shuffle(x, side)),
        "PixelUnshuffle": nhwc(lambda x, side: F.pixel_unshuffle(x, side)),
        "TopK": lambda x, axis, k, greatest: x.topk(k, axis, greatest).values,
        "TakeAlong": lambda x, at, axis: x.gather(axis, at),
        "PutAlong": put_along,
        "Index": lambda x, *at: x[at],
        "IndexPut": lambda x, updates, *at, how: x.index_put(at, updates, how == "sum"),
        "WeightedGather": lambda x, at, weights: F.embedding_bag(at, x, mode="sum", per_sample_weights=weights),
        "Einsum": lambda *xs, equation: torch.einsum(equation, *xs),
        "Resize": resize,
        "GridSample": grid_sample,
        "ConvND": windowed("conv", "bias", "stride", "padding", "dilation", "groups"),
        "ConvTransposeND": windowed("conv_transpose", "bias", "stride", "padding", "extra", "groups", "dilation"),
        "MaxPoolND": windowed("max_pool", "window", "stride", "padding", "dilation", "CeilMode"),
        "AvgPoolND": windowed("avg_pool", "window", "stride", "padding", "CeilMode", "count_padding"),
        "GroupNorm": nhwc(lambda x, gain, bias, groups, eps: F.group_norm(x, groups, gain, bias, eps)),
        "FFT": lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))),
        "IFFT": lambda x: torch.view_as_real(torch.fft.ifft(torch.view_as_complex(x))),
        "RFFT": lambda x: torch.view_as_real(torch.fft.rfft(x)),
        "IRFFT": lambda x, k: torch.fft.irfft(torch.view_as_complex(x), k),
        "STFT": stft,
        "Unfold": lambda x, k, step: x.unfold(-1, k, step),
        "LocalResponseNorm": nhwc(lambda x, k, alpha, beta, bias: F.local_response_norm(x, k, alpha, beta, bias)),
        "RoiAlign": regions,
        "AffineGrid": lambda x, shape, align_corners: F.affine_grid(x, [len(x), 1, *shape], align_corners),
        "MaxPoolIndices": pool_indices,
        "MaxUnpool": nhwc(lambda x, at, shape: F.max_unpool2d(x, at.movedim(-1, 1), 2, output_size=shape)),
        "NonZero": torch.nonzero,
        "MaskedSelect": torch.masked_select,
        "Compress": lambda x, mask, axis: x.movedim(axis, 0)[mask].movedim(0, axis),
        "Unique": lambda x, axis, k: x.detach().unique(True, True, True, axis)[k],
        "NMS": lambda boxes, scores, alpha, k: nms(boxes, scores, alpha)[: k or None],
    }
)


def values(*shape: int, low: float = -3, high: float = 3) -> Tensor:
    """Multiples of 1/64, which float32 holds exactly and JSON prints briefly."""
    return torch.randint(int(low * 64), int(high * 64), shape).double() / 64


def exact(rows: list[Any]) -> Tensor:
    return torch.tensor(rows, dtype=torch.float32).double()


def random_cases(largest: int) -> Iterator[Case]:
    def dim(cap: int = largest) -> int:
        return random.randint(1, min(cap, largest))

    def shape(least: int = 0) -> list[int]:
        sizes = [dim(4) for _ in range(random.randint(least, 3))]
        if sizes:
            sizes[random.randrange(len(sizes))] = dim()
        return sizes

    def thinned(sizes: list[int]) -> list[int]:
        return [
            random.choice([n, n, 1]) for n in sizes[random.randint(0, len(sizes)) :]
        ]

    def axis_of(sizes: list[int]) -> int:
        return random.randrange(-len(sizes), len(sizes))

    def coin() -> bool:
        return random.random() < 0.5

    yield from ((op, {}, [values(*shape())]) for op in UNARY)
    yield from ((op, {}, [values(*shape(), low=0.1)]) for op in POSITIVE)
    for op in BINARY:
        s = shape()
        yield op, {}, random.sample([values(*s), values(*thinned(s))], 2)
    for op in REDUCE:
        s = shape(1)
        axes = [a - len(s) * coin() for a in range(len(s)) if coin()]
        yield op, {"axes": axes, "keepdims": coin()}, [values(*s)]
    for op in ALONG:
        s = shape(1)
        yield op, {"axis": axis_of(s)}, [values(*s)]

    s = shape(1)
    axis, x = axis_of(s), values(*s)
    start = random.randint(0, s[axis])
    yield "Div", {}, [x, values(*thinned(s), low=0.5)]
    yield "Pow", {}, [values(*s, low=0.5), values(*thinned(s))]
    yield "Where", {}, [values(*thinned(s)) > 0, x, values(*thinned(s))]
    yield "BiasAdd", {}, [x, values(s[-1])]
    yield "Reshape", {"shape": [-1, s[0]]}, [x]
    yield "Transpose", {"perm": random.sample(range(len(s)), len(s))}, [x]
    yield "BroadcastTo", {"shape": s}, [values(*thinned(s))]
    yield "Concat", {"axis": axis}, [x, values(*s).narrow(axis, 0, start), values(*s)]
    yield (
        "Slice",
        {"axis": axis, "start": start, "end": random.randint(start, s[axis])},
        [x],
    )
    yield "Pad", {"axis": axis, "before": dim(3) - 1, "after": dim(3)}, [x]
    yield "Gather", {"axis": axis}, [x, torch.randint(s[axis], (dim(3), dim(3)))]
    yield "SigmoidCrossEntropy", {}, [x, values(*s, low=0, high=1)]

    n, d = dim(), dim() + 1
    yield "SparseSoftmaxCrossEntropy", {}, [values(n, d), torch.randint(d, (n,))]
    yield (
        "LayerNorm",
        {"eps": 1e-5},
        [values(2, n, d + 2), values(d + 2), values(d + 2)],
    )
    yield "RMSNorm", {"eps": 1e-5}, [values(2, n, d + 2), values(d + 2)]
    for batch in ([], [dim(2), dim(3)]):
        m, k, n, ta, tb = dim(), dim(), dim(), coin(), coin()
        a, b = (
            values(*batch, *((k, m) if ta else (m, k))),
            values(*thinned(batch), *((n, k) if tb else (k, n))),
        )
        yield "MatMul", {"transpose_a": ta, "transpose_b": tb}, [a, b]

    groups, window, stride = (
        random.choice([1, 1, 2]),
        [dim(3), dim(3)],
        [dim(2), dim(2)],
    )
    image = values(
        dim(2), 4 + dim(largest // 4), 4 + dim(largest // 4), groups * dim(largest // 3)
    )
    filters = values(groups * dim(largest // 2), image.shape[-1] // groups, *window)
    attrs = {
        "stride": stride,
        "padding": [dim(3) - 1, dim(2) - 1],
        "dilation": [dim(2), dim(2)],
        "groups": groups,
    }
    yield "Conv2D", attrs, [image, filters]
    for op in ("MaxPool2D", "AvgPool2D"):
        yield (
            op,
            {
                "window": window,
                "stride": stride,
                "padding": [random.randint(0, k // 2) for k in window],
            },
            [image],
        )

    causal, n, heads, t, d = coin(), dim(2), dim(2), dim(), dim(largest // 2)
    keys = t if causal else dim()
    mask = [values(n, 1, t, keys) > -2] if coin() else []
    yield (
        "Attention",
        {"causal": causal},
        [values(n, heads, rows, d) for rows in (t, keys, keys)] + mask,
    )


EQUATIONS = [
    "ij,jk", "ij,kj->ki", "bij,bjk->bik", "bqhd,bkhd->bhqk", "bhqk,bkhd->bqhd", "ii->i", "ii", "iji->j", "ij->ji",
    "ij->", "i,j", "bd,bd->b", "bd,d->b", "i,ij->j", "...ij,...jk->...ik", "a...,...->...", "bi,oij,bj->bo",
    "abc,cde->abde", "ijk,kji->", "Ba,aA",
]  # fmt: skip


def distinct(*shape: int) -> Tensor:
    """With no ties, among which PyTorch chooses freely."""
    return torch.randperm(math.prod(shape)).reshape(shape).double() / 64 - 1


def moving_cases(largest: int) -> Iterator[Case]:
    """The ops that move or pick elements, and others that need inputs of their own."""
    choice, between = random.choice, random.randint
    s = [between(1, 4) for _ in range(between(1, 3))]
    s[random.randrange(len(s))] = between(1, largest)
    axis = random.randrange(-len(s), len(s))
    x, n = values(*s), s[axis]
    margins = {"axis": axis, "before": between(0, n - 1), "after": between(0, n - 1)}
    ends = {"start": between(-n - 2, n + 2), "end": between(-n - 2, n + 2)}
    axes = random.sample(range(len(s)), between(1, len(s)))
    yield from ((op, {}, [2 * x]) for op in ("HardSigmoid", "HardSwish"))
    yield from ((op, {"alpha": choice([0.25, 1, 2])}, [x]) for op in ("LeakyRelu", "Elu", "Celu"))
    yield "PRelu", {}, [x, values(choice([1, s[-1]]))]
    yield "Fmod", {}, [x, values(*s, low=0.5) * choice([1, -1])]
    yield from ((op, {}, [(9 * x).long(), torch.tensor(choice([-3, 4]))]) for op in ("Fmod", "DivTrunc"))
    yield "Prod", {"axes": axes, "keepdims": choice([True, False])}, [values(*s, low=0.75, high=1.25) * x.sign()]
    yield "Flip", {"axes": axes}, [x]
    for sign in (1, -1):
        first, last = sorted(ends.values(), key=lambda at: sign * (at + n * (at < 0)))
        yield "StridedSlice", {"axis": axis, "start": first, "end": last, "step": sign * between(1, 3)}, [x]
    yield from (("PadWith", margins | {"mode": mode}, [x]) for mode in ("reflect", "replicate", "circular"))
    yield "PadValue", margins | {"alpha": 1.5}, [x]
    yield choice(["Triu", "Tril"]), {"diagonal": between(-4, 4)}, [values(*s, between(1, 5))]
    yield "Tile", {"shape": [between(1, 2) for _ in range(between(1, 4))]}, [x]
    yield "RepeatInterleave", {"axis": axis, "times": between(0, 3)}, [x]
    yield "TopK", {"axis": axis, "k": between(0, n), "greatest": choice([True, False])}, [distinct(*s)]

    picked = [choice([size, size, between(1, size)]) for size in s]
    picked[axis] = between(1, 2 * n)
    at = torch.randint(n, picked)
    yield "TakeAlong", {"axis": axis}, [x, at]
    yield "PutAlong", {"axis": axis, "how": choice(["sum", "prod", "amax", "amin"])}, [x, at, values(*picked) / 2]
    once = distinct(*s).argsort(axis).narrow(axis, 0, between(1, n))  # PyTorch's gradient is wrong for repeats
    yield "PutAlong", {"axis": axis, "how": "set"}, [x, once, values(*once.shape)]
    places = [torch.randint(size, choice([(3,), (2, 1), (2, 3)])) for size in s[: between(1, len(s))]]
    yield "Index", {}, [x, *places]
    yield "IndexPut", {"how": "sum"}, [x, values(*x[tuple(places)].shape[between(0, 1) :]), *places]
    bags = (between(1, 5), between(1, 4))
    yield "WeightedGather", {}, [values(n, between(1, largest)), torch.randint(n, bags), values(*bags)]

    for equation in random.sample(EQUATIONS, 3):
        sizes = {label: between(1, 3) for label in equation} | {choice(equation): between(1, min(largest, 40))}
        terms = equation.split("->")[0].replace("...", ".").split(",")
        yield "Einsum", {"equation": equation}, [values(*(sizes[label] for label in term)) for term in terms]

    side, channels = between(1, 3), between(1, max(3, largest // 2))
    yield "PixelShuffle", {"side": side}, [values(1, 2, 3, 2 * side * side)]
    yield "PixelUnshuffle", {"side": side}, [values(2, side, 2 * side, 2)]
    yield "GroupNorm", {"groups": side, "eps": 1e-5}, [values(2, 2, 3, side * channels), *values(2, side * channels)]
    for mode in ("nearest", "linear", "cubic"):
        flag = "" if mode == "nearest" else choice(["", "align_corners", "antialias"])
        rank = 2 if mode == "cubic" or flag == "antialias" else between(1, 3)
        sides = [[between(2, (12, 6, 3)[rank - 1]) for _ in range(rank)] for _ in "io"]
        attrs = {"shape": sides[1], "mode": mode} | {name: flag == name for name in ("align_corners", "antialias")}
        yield "Resize", attrs, [values(between(1, 2), *sides[0], channels)]
        rank = 2 if mode == "cubic" else between(2, 3)
        grid = values(2, *[2] * rank, rank, low=-1.5, high=1.5) + 1 / 512  # off the pixels, where the slope jumps
        attrs = {"mode": mode, "outside": between(0, 2), "align_corners": choice([True, False])}
        yield "GridSample", attrs, [values(2, *(between(2, 4) for _ in range(rank)), between(1, 3)), grid]

    rank, groups = choice([1, 2, 3, 3]), between(1, 2)
    window, stride, dilation = ([between(1, most) for _ in range(rank)] for most in (3, 2, 2))
    common = {"stride": stride, "padding": [between(0, taps // 2) for taps in window]}
    sides = [(taps - 1) * apart + between(1, 3) for taps, apart in zip(window, dilation, strict=True)]
    images, convolved = values(between(1, 2), *sides, groups), common | {"dilation": dilation, "groups": groups}
    yield "ConvND", {"options": convolved}, [images, values(2 * groups, 1, *window)]
    extra = {"extra": [between(0, step - 1) for step in stride]}
    yield "ConvTransposeND", {"options": convolved | extra}, [values(1, *[2] * rank, groups), values(groups, 1, *window)]
    pooled = common | {"window": window, "CeilMode": choice([True, False])}
    yield "MaxPoolND", {"options": pooled | {"dilation": dilation}}, [images]
    yield "AvgPoolND", {"options": pooled | {"SkipPadding": choice([True, False])}}, [images]


def signal_cases(largest: int) -> Iterator[Case]:
    choice, between = random.choice, random.randint
    batch, n = [between(1, 2) for _ in range(between(0, 2))], between(1, 3 * largest)
    yield from ((op, {}, [values(*batch, n, 2)]) for op in ("FFT", "IFFT"))
    yield "RFFT", {}, [values(*batch, n)]
    yield "IRFFT", {"k": n}, [values(*batch, n // 2 + 1, 2)]
    size, step = between(1, largest), between(2, 9)
    signals = values(2, size + between(0, 12))
    yield "Unfold", {"k": size, "step": step}, [signals]
    yield "STFT", {"step": step, "center": choice([True, False])}, [signals, values(size)]


def vision_cases(largest: int) -> Iterator[Case]:
    choice, between = random.choice, random.randint
    norm = {"k": between(1, 6), "alpha": 0.5, "beta": choice([0.75, 2]), "bias": 1.5}
    yield "LocalResponseNorm", norm, [values(2, 1, 2, between(1, largest))]
    corners = values(3, 2, low=-2, high=4) + 1 / 512  # so that no point lies on the edge of what counts
    boxes = torch.cat([corners, corners + values(3, 2, low=0.1, high=6)], 1)
    roi = {"size": [between(1, 2), between(1, 3)], "scale": choice([1, 0.5]), "samples": between(0, 2)}
    images = values(2, 3, 4, choice([1, 2, 3, 25]))
    yield "RoiAlign", {"roi": roi | {"aligned": choice([True, False])}}, [images, boxes, torch.randint(2, (3,))]
    sides = [between(2, 4) for _ in range(between(2, 3))]
    yield "AffineGrid", {"shape": sides, "align_corners": choice([True, False])}, [values(2, len(sides), len(sides) + 1)]
    for rank in (1, 2, 3):
        window, stride, dilation = ([between(1, most) for _ in range(rank)] for most in (3, 2, choice([1, 2])))
        sides = [(taps - 1) * apart + between(1, 3) for taps, apart in zip(window, dilation, strict=True)]
        options = {"window": window, "stride": stride, "dilation": dilation, "CeilMode": choice([True, False])}
        options["padding"] = [between(0, taps // 2) for taps in window]
        yield "MaxPoolIndices", {"options": options}, [values(2, *sides, between(1, 3)).round()]
    at = F.max_pool2d(values(2, 3, 5, 4), 2, return_indices=True)[1].movedim(1, -1)
    yield "MaxUnpool", {"shape": [5, 4]}, [values(*at.shape), at]
    corners = values(4 * largest, 2)
    boxes = torch.cat([corners, corners + values(*corners.shape, low=0, high=4)], 1)
    yield "NMS", {"alpha": choice([0, 0.25, 0.5]), "k": choice([0, 5])}, [boxes, values(len(boxes)).round()]


def sized_cases(largest: int) -> Iterator[Case]:
    s = [random.randint(1, 3) for _ in range(random.randint(1, 3))]
    axis = random.randrange(-len(s), len(s))
    s[axis] = random.randint(1, largest)
    x, few = values(*s), values(*s, low=-1, high=1).round()
    yield from (("NonZero", {}, [t]) for t in (few, few > 0))
    yield from (("MaskedSelect", {}, pair) for pair in ([x, few > 0], [x, few[:1] > 0], [x[:1], few > 0]))
    yield "Compress", {"axis": axis}, [x, values(s[axis]) > 0]
    yield from (("Unique", {"axis": axis, "k": k}, [few]) for k in range(3))
    yield from (("Unique", {"axis": 0, "k": k}, [(4 * values(5 * largest)).long()]) for k in range(3))


def edge_cases() -> Iterator[Case]:
    wide = exact([-1e4, -100, -88, -20, -1e-6, 0, 1e-6, 20, 80] * 3)
    yield from (
        (op, {}, [wide])
        for op in ("Exp", "Tanh", "Sigmoid", "Gelu", "Silu", "Softplus", "Relu", "Abs")
    )
    special = exact([NAN, INF, -INF, -1, 0, 1] * 4)
    yield from (
        (op, {}, [special]) for op in ("Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Relu")
    )
    yield from (
        (op, {}, [special, special.roll(1)])
        for op in ("Maximum", "Minimum", "Div", "Equal")
    )
    everything = {"axes": [], "keepdims": False}
    yield from (
        (op, everything, [exact([1] * 19 + [NAN] + [2] * 13)])
        for op in ("Max", "Min", "Sum")
    )
    yield "Max", everything, [exact([3, 1, 3, 3])]
    yield "ArgMax", {"axis": 0}, [exact([0] * 9 + [5] * 24)]
    logits = exact([[1000, 0, -1000], [-INF, 1, 2]])
    yield from ((op, {"axis": -1}, [logits]) for op in ("Softmax", "LogSoftmax"))
    yield (
        "LogSumExp",
        {"axes": [1], "keepdims": False},
        [exact([[-INF, -INF], [1000, 1000], [INF, 0]])],
    )
    yield "SparseSoftmaxCrossEntropy", {}, [logits, torch.tensor([2, 1])]
    yield "SigmoidCrossEntropy", {}, [exact([-200, 200, 0]), exact([1, 0, 0.5])]
    yield (
        "LayerNorm",
        {"eps": 1e-5},
        [exact([[4096 + i for i in range(16)], [7] * 16]), values(16), values(16)],
    )
    blind = torch.tensor([[False] * 3, [True] * 3, [True, False, False]])
    yield "Attention", {"causal": False}, [values(1, 1, 3, 4) for _ in "qkv"] + [blind]
    plain = {"transpose_a": False, "transpose_b": False}
    yield "MatMul", plain, [values(3, 0), values(0, 2)]
    yield "MatMul", plain, [values(0, 3), values(3, 2)]
    yield "MatMul", plain, [exact([[0, 1]]), exact([[NAN, 1], [1, 1]])]
    yield "Sum", {"axes": [0], "keepdims": False}, [values(0, 3)]
    yield "Add", {}, [values(0, 3), values(3)]
    yield "Gather", {"axis": 0}, [values(3, 2), torch.tensor([1, 1, 1, 0])]
    kinks = exact([-1e4, -100, -3.5, -3, -1e-6, 0, 1e-6, 3, 20, 100] * 2)
    yield from ((op, {}, [kinks]) for op in ("Selu", "Mish", "HardSigmoid", "HardSwish", "Ceil"))
    yield from ((op, {"alpha": 0.5}, [x]) for op in ("LeakyRelu", "Elu", "Celu") for x in (kinks, special))
    yield from ((op, {}, [special]) for op in ("IsNaN", "IsInf", "HardSigmoid"))
    yield "Fmod", {}, [exact([0, -7, 7, -7]), exact([2, 2, -2, -2])]
    yield "Prod", {"axes": [1], "keepdims": False}, [exact([[2, 0, 3], [0, 0, 3], [2, -1, 3]])]
    yield "Prod", {"axes": [0], "keepdims": False}, [values(0, 3)]
    yield "Norm", {"axes": [1], "keepdims": False}, [exact([[0, 0], [3, -4]])]
    yield "TopK", {"axis": 0, "k": 40, "greatest": True}, [distinct(700)]
    yield from ((op, {"diagonal": 1}, [special[:9].reshape(3, 3)]) for op in ("Triu", "Tril"))
    yield "Einsum", {"equation": "bij,bjk->bik"}, [values(1, 2, 3), values(4, 1, 2)]
    yield "Einsum", {"equation": "ij,jk"}, [values(2, 0), values(0, 3)]
    for equation in EQUATIONS:
        terms = equation.split("->")[0].replace("...", ".").split(",")
        yield "Einsum", {"equation": equation}, [values(*(2 + ord(label) % 2 for label in term)) for term in terms]
    # PyTorch refuses each of these.
    yield from (("TakeAlong", {"axis": 0}, [values(3), torch.tensor([at])]) for at in (3, -1))
    yield "TakeAlong", {"axis": 0}, [values(3, 1), torch.tensor([[0, 0]])]
    yield "PutAlong", {"axis": 0, "how": "sum"}, [values(3), torch.tensor([3]), values(1)]
    yield "Index", {}, [values(3, 2), torch.tensor([0]), torch.tensor([2])]
    yield "TopK", {"axis": 0, "k": 4, "greatest": True}, [values(3)]
    yield "Triu", {"diagonal": 0}, [values(3)]
    yield from (("Einsum", {"equation": bad}, [values(2, 3)]) for bad in ("ii", "ijk", "ij->k", "ij->ii", "i1", "i,j"))
    yield "MatMul", plain, [values(2, 3), values(4, 2)]
    yield "Add", {}, [values(2, 3), values(2)]
    yield "Reshape", {"shape": [-1, 4]}, [values(2, 3)]
    yield "Transpose", {"perm": [0, 0]}, [values(2, 2)]
    yield "Sum", {"axes": [2], "keepdims": False}, [values(2, 3)]
    yield "Max", {"axes": [0], "keepdims": False}, [values(0, 3)]
    yield from (
        ("Gather", {"axis": 0}, [values(3, 2), torch.tensor([at])]) for at in (3, -1)
    )
    yield from (
        ("SparseSoftmaxCrossEntropy", {}, [values(1, 3), torch.tensor([y])])
        for y in (3, -1)
    )


def encode(t: Tensor) -> dict[str, Any]:
    data = t.detach().flatten().tolist()
    if t.is_floating_point():
        names = {INF: "+Inf", -INF: "-Inf"}
        data = [
            float(f"{v:.12g}") if math.isfinite(v) else names.get(v, "NaN")
            for v in data
        ]
    dtype = {torch.float64: "float", torch.int64: "int64", torch.bool: "bool"}[t.dtype]
    return {"dtype": dtype, "shape": list(t.shape), "data": data}


def solve(op: str, attrs: dict[str, Any], given: list[Tensor]) -> dict[str, Any]:
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in given]
    case = {"op": op, "attrs": attrs, "inputs": [encode(x) for x in inputs]}
    try:
        output = OPS[op](*inputs, **attrs)
    except (RuntimeError, IndexError):
        return case | {"error": True}
    case["output"] = encode(output)
    if output.requires_grad and output.isfinite().all():
        upstream = values(*output.shape)
        output.backward(upstream)
        if all(x.grad is None or x.grad.isfinite().all() for x in inputs):
            case |= {
                "upstream": encode(upstream),
                "grads": [None if x.grad is None else encode(x.grad) for x in inputs],
            }
    return case


def write(cases: list[Case]) -> None:
    for number, case in enumerate(cases):
        print(
            json.dumps(
                {"id": f"{case[0]}-{number}"} | solve(*case), separators=(",", ":")
            )
        )


if __name__ == "__main__":
    seed, rounds, largest = map(int, sys.argv[1:])
    random.seed(seed)
    torch.manual_seed(seed)
    write(
        [
            *edge_cases(),
            *(case for _ in range(rounds) for case in random_cases(largest)),
            *(case for _ in range((rounds + 1) // 2) for case in moving_cases(largest)),
            *(
                case
                for _ in range((rounds + 1) // 2)
                for cases in (signal_cases, vision_cases, sized_cases)
                for case in cases(largest)
            ),
        ]
    )

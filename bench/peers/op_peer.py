"""The sweep of ops.txt in eager PyTorch, on one core.

Usage: op_peer.py [--vision] [PREFIX...]

With --vision it runs the ops of torchvision, and without it the rest.
Results and gradients are made dense, as pdev's always are. Images are NHWC.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import torch
import torch.nn.functional as F
import workloads as w
from torch import Tensor

WINDOW = 0.004
Call = Callable[[], Tensor]


def scattered(count: int, below: int) -> Tensor:
    return torch.arange(count) * 7919 % below


def on_images(f: Callable[..., Tensor], x: Tensor, *args: object, **options: object) -> Call:
    return lambda: f(x.movedim(-1, 1), *args, **options).movedim(1, -1)


def applied(f: Callable[..., Tensor], *args: object, **options: object) -> Call:
    return lambda: f(*args, **options)


def moments(x: Tensor, axis: int) -> Tensor:
    return torch.add(*torch.var_mean(x, axis, correction=0))


def difference_of_halves(x: Tensor, axis: int) -> Tensor:
    return torch.sub(*x.chunk(2, axis))


def reflected(x: Tensor, axis: int) -> Tensor:
    if x.dim() == 4:
        return on_images(F.pad, x, (2, 2, 0, 0), "reflect")()
    return F.pad(x[None], (2, 2) if axis else (0, 0, 2, 2), "reflect")[0]


def scattered_boxes(count: int, side: int) -> Tensor:
    corners = (torch.arange(2 * count) ** 2 * 31 % side).view(count, 2)
    return torch.cat((corners, corners + scattered(2 * count, side // 2).view(count, 2) + 1), 1).float()


def recurrent(x: Tensor, inputs: Tensor, hidden: Tensor) -> Tensor:
    h = torch.zeros(1, x.shape[0], x.shape[2])
    return torch.rnn_tanh(x, h, [inputs - 1, (hidden - 1) / 4], False, 1, 0, True, False, True)[0]


def unpooled(x: Tensor, *window: int) -> Tensor:
    return F.max_unpool2d(*F.max_pool2d(x, *window, return_indices=True), *window, x.shape[2:])


def spectrogram(x: Tensor, window: Tensor, hop: int) -> Tensor:
    return torch.view_as_real(torch.stft(x, len(window), hop, window=window, return_complex=True).mT)


EQUATIONS = ["bqhd,bkhd->bhqk", "bqhd,bqhd->bqh", "bqhd,bqhe->de", "bqhd,bqgd->bqhg"]
PLAIN: dict[str, Callable[..., Tensor]] = {
    "Silu": F.silu, "Softplus": F.softplus, "GeluExact": F.gelu, "Gelu": lambda x: F.gelu(x, approximate="tanh"),
    "Clip": lambda x: x.clamp(0.75, 1.25), "Scale": lambda x: x * 3, "AddScalar": lambda x: x + 3,
    "ToFloat64": Tensor.double, "ToInt32": Tensor.int, "ToBool": Tensor.bool,
    "RandomUniform": torch.rand_like, "RandomNormal": torch.randn_like, "Dropout": lambda x: F.dropout(x, 0.1),
    "Asin": lambda x: (x - 1).asin(), "Acos": lambda x: (x - 1).acos(), "Atanh": lambda x: (x - 1).atanh(),
    "Acosh": lambda x: (x + 1).acosh(), "ArgSort": lambda x, axis: x.argsort(dim=axis, stable=True),
    "PowScalar": torch.pow, "Mod": torch.remainder, "Equal": torch.eq, "GreaterEqual": torch.ge,
    "SigmoidCrossEntropy": lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none"),
    "LogSoftmax": torch.log_softmax, "Moments": moments, "Transpose": Tensor.permute, "BroadcastTo": Tensor.expand,
    "Slice": lambda x, axis: x.narrow(axis, 1, x.shape[axis] // 2), "Split": difference_of_halves,
    "SplitDense": lambda x, axis: torch.sub(*(half.contiguous() for half in x.chunk(2, axis))),
    "Pad": lambda x, axis: F.pad(x, (1, 1) if axis else (0, 0, 1, 1)),
    "Concat": lambda x, y, axis: torch.cat((x, y), axis), "Stack": lambda x, y, axis: torch.stack((x, y), axis),
    "LayerNorm": lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
    "RMSNorm": lambda x, gain: F.rms_norm(x, gain.shape, gain),
    "Attention": lambda q, k, v, causal: F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=bool(causal)),
    "LeakyRelu": F.leaky_relu, "Elu": F.elu, "HardSigmoid": F.hardsigmoid, "HardSwish": F.hardswish, "Mish": F.mish,
    "Softsign": F.softsign, "EluSigned": lambda x: F.elu(x - 1), "SeluSigned": lambda x: F.selu(x - 1),
    "LeakyReluSigned": lambda x: F.leaky_relu(x - 1),
    "Norm": lambda x, axis: torch.linalg.vector_norm(x, dim=axis), "TopK": lambda x, axis: x.topk(3, axis).values,
    "Flip": lambda x, axis: x.flip(axis), "StridedSlice": lambda x, axis: x[:, ::2] if axis else x[::2],
    "PadValue": lambda x, axis: F.pad(x, (1, 1) if axis else (0, 0, 1, 1), value=3), "PadReflect": reflected,
    "Tile": lambda x, axis: x.tile(2 - axis, 1 + axis), "RepeatInterleave": lambda x, axis: x.repeat_interleave(2, axis),
    "Einsum": lambda a, b, which: torch.einsum(EQUATIONS[which], a, b),
    "FFT": lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))),
    "IFFT": lambda x: torch.view_as_real(torch.fft.ifft(torch.view_as_complex(x))),
    "RFFT": lambda x: torch.view_as_real(torch.fft.rfft(x)), "IRFFT": lambda x: torch.fft.irfft(torch.view_as_complex(x)),
    "STFT": spectrogram, "Unfold": lambda x, size, step: x.unfold(-1, size, step), "RNN": recurrent,
}  # fmt: skip


def prepare(op: str, inputs: list[Tensor], args: list[int]) -> Call:
    x = inputs[0]
    match op:
        case "Sum" | "Mean" | "Max" | "Min" | "LogSumExp":
            f = {"Max": torch.amax, "Min": torch.amin}.get(op) or getattr(torch, op.lower())
            return applied(f, x, args or list(range(x.dim())))
        case "Where":
            return applied(torch.where, x < 1, *inputs)
        case "Gather":
            return applied(torch.index_select, x, args[0], scattered(x.shape[args[0]], x.shape[args[0]]))
        case "ScatterAdd" | "ScatterSet":
            f = torch.index_add if op == "ScatterAdd" else torch.index_copy
            return applied(f, x, args[0], scattered(x.shape[args[0]], x.shape[args[0]]), inputs[1])
        case "TakeAlong" | "PutAlong" | "PutAlongAdd" | "PutAlongMax":
            at = scattered(x.numel(), x.shape[args[0]]).view_as(x)
            f = {"TakeAlong": torch.gather, "PutAlong": torch.scatter, "PutAlongAdd": torch.scatter_add}.get(op)
            return applied(f or torch.scatter_reduce, x, args[0], at, *inputs[1:], *([] if f else ["amax"]))
        case "Index" | "IndexPut":
            pair = (scattered(x.shape[0], x.shape[0])[:, None], scattered(x.shape[1], x.shape[1]))
            return (lambda: x[pair]) if op == "Index" else applied(torch.index_put, x, pair, x, True)
        case "PixelShuffle" | "PixelUnshuffle":
            return on_images(F.pixel_shuffle if op == "PixelShuffle" else F.pixel_unshuffle, x, 2)
        case "Conv3D" | "ConvTranspose3D":
            return on_images(F.conv3d if op == "Conv3D" else F.conv_transpose3d, x, inputs[1], None, args[0], 1)
        case "MaxPool3D" | "AvgPool3D":
            return on_images(F.max_pool3d if op == "MaxPool3D" else F.avg_pool3d, x, *args)
        case "GridSample":
            return on_images(lambda images: F.grid_sample(images, inputs[1] - 1, align_corners=False), x)
        case "Resize":
            mode = ["nearest", "bilinear", "bicubic"][args[0]]
            return on_images(F.interpolate, x, (args[1], args[1]), mode=mode, antialias=bool(args[2]))
        case "LocalResponseNorm":
            return on_images(F.local_response_norm, x, *args)
        case "MaxPoolIndices":
            pool = F.max_pool2d if x.dim() == 4 else F.max_pool3d
            return on_images(lambda images: pool(images, *args, return_indices=True)[1], x)
        case "MaxUnpool":
            return on_images(unpooled, x, *args)
        case "RoiAlign":
            from torchvision.ops import roi_align

            boxes = torch.cat((scattered(32, len(x))[:, None], scattered_boxes(32, x.shape[1])), 1)
            return on_images(roi_align, x, boxes, 7, 1, args[0], True)
        case "NMS":
            from torchvision.ops import nms

            return applied(nms, scattered_boxes(len(x), 1009), x, 0.5)
        case "AffineGrid":
            return applied(F.affine_grid, x, [len(x), 1, *args], False)
        case "NonZero":
            return applied(torch.nonzero, x < 1)
        case "MaskedSelect":
            return applied(torch.masked_select, x, x < 1)
        case "Compress":
            return applied(x.__getitem__, x[:, 0] < 1)
        case "Unique":
            labels = (x * args[0]).long()
            return lambda: labels.unique(return_inverse=True, return_counts=True)[1]
        case "OneHot":
            labels = scattered(*x.shape)
            return lambda: F.one_hot(labels, x.shape[1]).float()
        case "CrossEntropy":
            return applied(F.cross_entropy, x, scattered(*x.shape), reduction="none")
        case "BatchNorm":
            return on_images(F.batch_norm, x, torch.zeros(x.shape[3]), torch.ones(x.shape[3]), *inputs[1:], training=True)
        case "GroupNorm":
            return on_images(F.group_norm, x, 8, *inputs[1:])
        case "MaxPool2D" | "AvgPool2D":
            return on_images(F.max_pool2d if op == "MaxPool2D" else F.avg_pool2d, x, *args)
        case "Upsample":
            return on_images(F.interpolate, x, scale_factor=2, mode="bilinear" if args[0] else "nearest")
        case "Conv2D":
            _, depth, taps, _ = inputs[1].shape
            return on_images(F.conv2d, x, inputs[1], stride=args[0], padding=taps // 2, groups=x.shape[3] // depth)
    return applied(PLAIN.get(op) or getattr(torch, op.lower()), *inputs, *args)


def cases() -> Iterator[tuple[str, str, str, str, bool]]:
    """Each name, with its op, inputs and argument, and whether it times the gradient too."""
    for line in Path(__file__).with_name("ops.txt").read_text().splitlines():
        if not line.startswith("#"):
            for op, inputs, argument in product(*(column.split() or [""] for column in line.split("|"))):
                name = "op/" + "-".join(filter(None, (op.rstrip("!"), inputs, argument)))
                yield name, op.rstrip("!"), inputs, argument, False
                if not op.endswith("!"):
                    yield f"{name}-grad", op, inputs, argument, True


def seconds(op: str, shapes: str, argument: str, gradient: bool) -> float:
    inputs = [(torch.rand(*map(int, shape.split("x"))) + 0.5).requires_grad_(gradient) for shape in shapes.split("+")]
    call = prepare(op, inputs, [int(n) for n in argument.split(",") if n not in ("", "all")])
    upstream = torch.rand_like(call().contiguous()) if gradient else None

    def run(_: int) -> None:
        y = call().contiguous()
        if gradient:
            for grad in torch.autograd.grad(y, inputs, upstream):
                grad.contiguous()

    return w.seconds_per_call(run, length=WINDOW)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    prefixes = tuple(arg for arg in sys.argv[1:] if arg != "--vision") or ""
    for name, *case in cases():
        if name.startswith(prefixes) and name.startswith(("op/RoiAlign", "op/NMS")) == ("--vision" in sys.argv):
            w.report(name, "torch-eager", 1e6 * seconds(*case), "us")

"""For each operator, a function that adds one random use of it to a graph."""

from functools import partial

import numpy as np
from onnx import TensorProto, numpy_helper


def operands(b, count, kinds=("input", "constant")):
    """Tensors that broadcast together, of which at least one is an input."""
    shape = b.shape()
    tensors = [b.input(shape)]
    for _ in range(count - 1):
        smaller = [b.choice(n, n, 1) for n in shape[b.integer(0, len(shape)) :]]
        tensors.append(b.input(smaller) if b.choice(*kinds) == "input" else b.weights(*smaller))
    return [tensors[index] for index in b.random.permutation(count)]


def positive(b, x):
    return b.node("Add", b.node("Abs", x), 0.1)


def truths(b, count):
    return [b.node("Less", x, 0.2) for x in operands(b, count)]


def as_float(b, x):
    return b.node("Cast", x, to=TensorProto.FLOAT)


def comparison(operator, b):
    # Clipping makes some elements equal.
    left, right = (b.node("Clip", x, -0.3, 0.3) for x in operands(b, 2))
    return as_float(b, b.node(operator, left, right))


def prelu(b):
    shape = b.shape()
    return b.node("PRelu", b.input(shape), b.weights(*[b.choice(n, 1) for n in shape]))


def power(b):
    x = b.input(b.shape())
    whole = b.node("Pow", x, b.choice(1.0, 2.0, 3.0))
    any_power = b.node("Pow", positive(b, x), b.choice(0.5, 0.3, -0.7, -2.0))
    return [whole, any_power, b.node("Pow", 10.0, x)]


def batch_norm(b):
    shape = b.shape(b.integer(2, 4))
    gain, bias, mean = (b.weights(shape[1]) for _ in range(3))
    variance = b.random.uniform(0.1, 2, shape[1])
    return b.node("BatchNormalization", b.input(shape), gain, bias, mean, variance, epsilon=0.01)


def some_axes(b, rank):
    axes = b.random.permutation(rank)[: b.integer(1, rank)]
    return [int(axis) - b.choice(0, rank) for axis in axes]


def reduction(operator, b):
    shape = b.choice(b.shape(), [b.integer(1, 3), b.integer(100, 700)])
    x, axes, keep = b.input(shape), some_axes(b, len(shape)), b.integer(0, 1)
    if b.opset < 13:
        return b.node(operator, x, axes=axes, keepdims=keep)
    return b.node(operator, x, *b.choice([axes], [axes], []), keepdims=keep)


def layer_norm(b):
    shape = [n + 1 for n in b.shape()]
    axis = b.integer(-len(shape), -1)
    gain_and_bias = [b.weights(*shape[axis:]) for _ in range(b.integer(1, 2))]
    return b.node("LayerNormalization", b.input(shape), *gain_and_bias, axis=axis, epsilon=0.01)


def softmax(b):
    shape = b.shape()
    return b.node("Softmax", b.input(shape), axis=b.integer(-len(shape), len(shape) - 1))


def matmul(b):
    m, k, n = b.integer(1, 6), b.choice(b.integer(1, 20), b.integer(40, 110)), b.integer(1, 20)
    left = b.choice([k], [m, k], [2, m, k], [3, 1, m, k])
    right = b.choice([k], [k, n], [2, k, n])
    band = np.abs(np.arange(k)[:, None] / k - np.arange(30) / 30) < 0.08
    return [
        b.node("MatMul", b.input(left), b.weights(*right)),
        b.node("MatMul", b.weights(*left), b.input(right)),
        b.node("MatMul", b.input(left), b.input(right)),
        b.node("MatMul", b.input(left), band * b.random.standard_normal(band.shape)),
    ]


def gemm(b):
    m, k, n = b.shape(3)
    flip_left, flip_right = b.integer(0, 1), b.integer(0, 1)
    left, right = [k, m] if flip_left else [m, k], [n, k] if flip_right else [k, n]
    factors = b.choice([b.input(left), b.weights(*right)], [b.weights(*left), b.input(right)])
    bias = b.choice([], [b.weights(n)], [b.input([m, 1])])
    scales = b.choice({}, {"alpha": 0.5, "beta": -2.0})
    return b.node("Gemm", *factors, *bias, transA=flip_left, transB=flip_right, **scales)


def convolution(operator, b):
    rank, groups = b.integer(1, 2), b.choice(1, 1, 2, 5)
    inputs, outputs = (b.integer(1, 9 // groups) for _ in range(2))
    kernel, strides, dilations = ([b.integer(1, n) for _ in range(rank)] for n in (3, 3, 2))
    reach = [(size - 1) * step for size, step in zip(kernel, dilations, strict=True)]
    size = [n + b.integer(1, 12 // rank**2) for n in reach]
    options = {"pads": [b.integer(0, n) for n in reach * 2], "group": groups}
    weights = (groups * outputs, inputs)
    if operator == "ConvTranspose":
        weights = (groups * inputs, outputs)
        options["output_padding"] = [b.integer(0, stride - 1) for stride in strides]
    x = b.input([b.integer(1, 2), groups * inputs, *size])
    parameters = [b.weights(*weights, *kernel), *b.choice([], [b.weights(groups * outputs)])]
    return b.node(operator, x, *parameters, strides=strides, dilations=dilations, **options)


def recurrent(operator, b):
    gates, states = (3, 1) if operator == "GRU" else (4, 2)
    direction = b.choice("forward", "reverse", "bidirectional")
    sides = 2 if direction == "bidirectional" else 1
    steps, batch, width = b.integer(1, 3), b.integer(1, 3), b.integer(1, 7)
    units = b.integer(1, 9)
    inputs = [
        b.input([steps, batch, width]),
        b.weights(sides, gates * units, width),
        b.weights(sides, gates * units, units),
        b.choice("", b.weights(sides, 2 * gates * units)),
        "",
        *(b.choice("", b.input([sides, batch, units])) for _ in range(states)),
    ]
    options = {"linear_before_reset": b.integer(0, 1)} if operator == "GRU" else {}
    options.update(hidden_size=units, direction=direction)
    return b.node(operator, *inputs, outputs=1 + states, **options)


def with_axes(b, operator, x, axes):
    return b.node(operator, x, axes=axes) if b.opset < 13 else b.node(operator, x, axes)


def concat(b):
    shape = b.shape()
    parts = [b.input(shape), b.weights(*shape), np.zeros(shape), b.input(shape)]
    return b.node("Concat", *parts, axis=b.integer(-len(shape), len(shape) - 1))


def gather(b):
    shape = b.shape()
    axis = b.integer(0, len(shape) - 1)
    indices = b.random.integers(-shape[axis], shape[axis], b.choice((), (11,), (2, 3)))
    return b.node("Gather", b.input(shape), indices, axis=axis)


def pad(b):
    shape = [n + 3 for n in b.shape(b.integer(1, 3))]
    mode = b.choice("constant", "constant", "reflect", "edge")
    amounts = [b.integer(-1 if mode == "constant" else 0, 3) for _ in shape * 2]
    return b.node("Pad", b.input(shape), amounts, *b.choice([], [1.5], [b.input([])]), mode=mode)


def slicing(b):
    shape = b.shape()
    axes = some_axes(b, len(shape))
    steps = [b.choice(1, 2, 3, -1, -2) for _ in axes]
    starts = [b.integer(-shape[axis], shape[axis] - 1) for axis in axes]
    return b.node("Slice", b.input(shape), starts, [1000 * n for n in steps], axes, steps)


def split(b):
    sizes = b.shape(3)
    x = b.input([b.integer(1, 5), sum(sizes)])
    if b.opset < 13:
        return b.node("Split", x, split=sizes, axis=1, outputs=3)
    return b.node("Split", x, sizes, axis=1, outputs=3)


def scatter(b):
    rows, *rest = b.shape()
    indices = b.random.permutation(rows)[: b.integer(1, rows), None]
    return b.node("ScatterND", b.input([rows, *rest]), indices, b.input([len(indices), *rest]))


def constant_makers(b):
    x = b.input([b.integer(1, 5), length := b.integer(1, 20)])
    value = numpy_helper.from_array(np.float32([0.5]))
    filled = b.node("ConstantOfShape", b.node("Shape", x), value=value)
    ramp = b.node("Range", 0.0, float(length), 1.0)
    return b.node("Sub", b.node("Max", x, filled, b.node("Constant", value=value)), ramp)


def quantise_and_back(b):
    shape = b.shape()
    axis, dtype = b.integer(-len(shape), -1), b.choice(np.uint8, np.int8)
    size = b.choice((), (shape[axis],))
    scale = b.constant(b.random.uniform(0.005, 0.05, size))  # some inputs saturate
    zero_point = b.choice([], [b.constant(b.random.integers(0, 100, size).astype(dtype))])
    steps = b.node("QuantizeLinear", b.input(shape), scale, *zero_point, axis=axis)
    return b.node("DequantizeLinear", steps, scale, *zero_point, axis=axis)


def gelu(b):
    b.opset = 20
    return [plain("Gelu", 1, b, approximate=form) for form in ("none", "tanh")]


def plain(operator, count, b, **attributes):
    return b.node(operator, *operands(b, count), **attributes)


def of_positive(operator, b):
    return b.node(operator, positive(b, b.input(b.shape())))


UNARY = ["Abs", "Erf", "Exp", "Identity", "Neg", "Relu", "Sigmoid", "Softplus", "Tanh"]
COMPARISONS = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]
REDUCTIONS = ["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"]

CASES = {
    **{name: partial(plain, name, 1) for name in UNARY},
    **{name: partial(plain, name, 1, alpha=0.3) for name in ("Elu", "LeakyRelu")},
    **{name: partial(plain, name, 2) for name in ("Add", "Mul", "Sub")},
    **{name: partial(plain, name, 3) for name in ("Max", "Min")},
    **{name: partial(of_positive, name) for name in ("Log", "Reciprocal", "Sqrt")},
    **{name: partial(comparison, name) for name in COMPARISONS},
    **{name: partial(reduction, name) for name in REDUCTIONS},
    **{name: partial(convolution, name) for name in ("Conv", "ConvTranspose")},
    **{name: partial(recurrent, name) for name in ("GRU", "LSTM")},
    **dict.fromkeys(["DequantizeLinear", "QuantizeLinear"], quantise_and_back),
    "And": lambda b: as_float(b, b.node("And", *truths(b, 2))),
    "BatchNormalization": batch_norm,
    "Cast": lambda b: as_float(b, b.node("Cast", plain("Relu", 1, b), to=TensorProto.BOOL)),
    "Clip": lambda b: b.node("Clip", b.input(b.shape()), b.choice("", -0.5), b.choice("", 0.4)),
    "Concat": concat,
    "Div": lambda b: b.node("Div", *(positive(b, x) for x in operands(b, 2))),
    "Expand": lambda b: b.node("Expand", b.input([b.integer(1, 9), 1]), [2, 1, b.integer(1, 9)]),
    "Flatten": lambda b: b.node("Flatten", b.input(b.shape(3)), axis=b.integer(0, 3)),
    "Gather": gather,
    "Gelu": gelu,
    "Gemm": gemm,
    "LayerNormalization": layer_norm,
    "MatMul": matmul,
    "Not": lambda b: as_float(b, b.node("Not", *truths(b, 1))),
    "Or": lambda b: as_float(b, b.node("Or", *truths(b, 2))),
    "PRelu": prelu,
    "Pad": pad,
    "Pow": power,
    "Reshape": lambda b: b.node("Reshape", b.input(b.shape(3)), [0, -1]),
    "ScatterND": scatter,
    "Shape": constant_makers,
    "Sign": lambda b: [plain("Sign", 1, b), b.node("Sign", plain("Relu", 1, b))],
    "Slice": slicing,
    "Softmax": softmax,
    "Split": split,
    "Squeeze": lambda b: with_axes(b, "Squeeze", b.input([1, *b.shape(2), 1]), [0, -1]),
    "Tile": lambda b: b.node("Tile", b.input(b.shape(2)), [b.integer(1, 3), b.integer(1, 3)]),
    "Transpose": lambda b: b.node("Transpose", b.input(b.shape(3)), perm=b.random.permutation(3)),
    "Unsqueeze": lambda b: with_axes(b, "Unsqueeze", b.input(b.shape(2)), [0, 2]),
    "Where": lambda b: b.node("Where", b.node("Less", (xs := operands(b, 3))[0], 0.0), *xs[1:]),
}

"""Cases for reductions, softmax, normalisations and the Fourier transform."""

from tflite_cases import case
from tflite_cases_elementwise import fixed_encoding
from tflite_writer import FLOAT32, INT32, Encoding, options

COMPLEX64 = Encoding("complex64")


def reduce_to(draft, x, result):
    """Axes may be negative, repeated or a scalar."""
    rank = x.data.ndim
    axes = [draft.axis(rank) for _ in range(draft.between(1, rank))]
    axes = draft.graph.constant(draft.pick(axes, axes, axes[0]))
    draft.add([x, axes], result, options("Reducer", keepDims=draft.flip()))


@case("MEAN SUM", "float32, int8, uint8, int16, int32, int64")
def summing(draft):
    x = draft.input(draft.shape(1, 6))
    reduce_to(draft, x, draft.encoding(-20, 20) if draft.operator == "SUM" else draft.encoding())


@case("REDUCE_MAX REDUCE_MIN", "float32, int8, uint8, int16, int32, int64")
@case("REDUCE_ANY REDUCE_ALL", "bool")
def extreme(draft):
    x = draft.input(draft.shape(1, 6))
    reduce_to(draft, x, x.encoding)


@case("REDUCE_PROD", "float32, int8, int16, int32, int64")
def product(draft):
    draft.judge_in_float = draft.is_quantized  # LiteRT rounds after every factor
    x = draft.input([draft.between(1, 3) for _ in range(draft.between(1, 3))], -2, 2)
    reduce_to(draft, x, draft.encoding())


@case("SUM REDUCE_MAX", "float32")
def axes_as_an_input(draft):
    axes = draft.graph.input(draft.random.permutation(3)[: draft.between(0, 2)], INT32)
    draft.add(
        [draft.input(draft.shape(3)), axes], FLOAT32, options("Reducer", keepDims=draft.flip())
    )


@case("ARG_MAX ARG_MIN", "float32, int8, uint8, int32, bool")
def arg_reduce(draft):
    shape = draft.shape(1, 5)
    result, code = draft.pick((Encoding("int32"), 2), (Encoding("int64"), 4))
    settings = options("ArgMax" if draft.operator == "ARG_MAX" else "ArgMin", outputType=code)
    axis = draft.axis(len(shape))
    draft.add([draft.input(shape), draft.integers(draft.pick(axis, [axis]))], result, settings)


@case("CUMSUM", "float32, int32, int64")
def cumsum(draft):
    shape = draft.shape(1)
    settings = options("Cumsum", exclusive=draft.flip(), reverse=draft.flip())
    draft.add(
        [draft.input(shape), draft.integers(draft.axis(len(shape)))], draft.encoding(), settings
    )


@case("SOFTMAX", "float32, int8, uint8, int16")
def softmax(draft):
    settings = options("Softmax", beta=draft.pick(1, 1, 0.3, 2))
    draft.add([draft.input(draft.shape(1, 5))], fixed_encoding(draft, 0, 1), settings)


@case("LOG_SOFTMAX", "float32, int8, uint8")
def log_softmax(draft):
    draft.add([draft.input(draft.shape(1))], fixed_encoding(draft, -16, 0))


@case("L2_NORMALIZATION", "float32, int8, uint8")
def l2_normalization(draft):
    draft.add([draft.input(draft.shape(1))], fixed_encoding(draft, -1, 1), options("L2Norm"))


@case("LOCAL_RESPONSE_NORMALIZATION", "float32")
def local_normalization(draft):
    draft.kernels = "builtin"  # the reference kernel's window lacks its last place
    settings = options(
        "LocalResponseNormalization",
        radius=draft.between(0, 5),
        bias=draft.pick(1, 2.5),
        alpha=draft.pick(1e-2, 1),
        beta=draft.pick(0.5, 0.75),
    )
    draft.add([draft.input(draft.shape(4, 4))], FLOAT32, settings)


@case("RFFT2D", "float32")
@case("REAL IMAG COMPLEX_ABS", "complex64")
def spectrum(draft):
    """The transform both cuts and pads its input."""
    graph = draft.graph
    shape = [*draft.shape(0, 1), draft.between(1, 9), draft.between(1, 40)]
    x = graph.input(draft.random.uniform(-1, 1, shape), FLOAT32)
    numbers = graph.add("RFFT2D", [x, [draft.pick(1, 2, 8), draft.pick(2, 16, 64)]], COMPLEX64)
    if draft.operator != "RFFT2D":
        draft.add([graph.add("RESHAPE", [numbers, [-1]], COMPLEX64)])
    else:
        graph.outputs = [graph.add("REAL", [numbers]), graph.add("IMAG", [numbers])]

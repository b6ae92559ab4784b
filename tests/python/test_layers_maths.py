"""Element-wise layers, reductions and searches, built through the C API, against NumPy."""

import math

import numpy as np
import pytest

from c_graphs import LAYOUTS, TYPES, Data, check, encode, in_layout, results, sample

each_type = pytest.mark.parametrize("kind", TYPES)
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "SIGMOID": lambda x, a, b: sigmoid(x),
    "TANH": lambda x, a, b: a * np.tanh(b * x),
    "LINEAR": lambda x, a, b: a * x + b,
    "RELU": lambda x, a, b: np.maximum(x, 0),
    "BOUNDED_RELU": lambda x, a, b: np.minimum(a, np.maximum(b, x)),
    "SOFT_RELU": lambda x, a, b: np.log1p(np.exp(x)),
    "LEAKY_RELU": lambda x, a, b: np.where(x > 0, x, a * x),
    "ABS": lambda x, a, b: np.abs(x),
    "SQRT": lambda x, a, b: np.sqrt(x),
    "SQUARE": lambda x, a, b: x * x,
    "ELU": lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x)),
    "HARD_SWISH": lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    "GELU": lambda x, a, b: x * (1 + erf(x / math.sqrt(2))) / 2,
}


@each_type
@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize(("a", "b"), [(1, 1), (1.5, -0.5), (0.25, 2)])
def test_activations_follow_arm_nns_definitions(kind, name, a, b):
    x = sample([2, 3, 4, 5], kind, 0 if name == "SQRT" else -5, 5)
    activation = {"function": f"ULNA_ACTIVATION_{name}", "a": a, "b": b}
    y = encode(ACTIVATIONS[name](x.real, a, b), kind)
    check(lambda g: g.activation(g.input(x), activation, y), y)


def test_sigmoid_saturates_in_a_vectors_body_and_its_tail():
    x = np.float32([-110.6, 110, -5e29, 5e29] * 9)
    logistic = {"function": "ULNA_ACTIVATION_SIGMOID", "a": 0, "b": 0}
    check(lambda g: g.activation(g.input(x), logistic, None), np.float32([0, 1, 0, 1] * 9))


UNARY = {
    **{
        name.upper(): getattr(np, name)
        for name in ["abs", "sign", "ceil", "floor", "square", "exp"]
    },
    **{name.upper(): getattr(np, name) for name in ["expm1", "sin", "cos", "tan", "sinh", "cosh"]},
    **{
        f"A{name.upper()}": getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "sinh", "tanh"]
    },
    "NEGATE": np.negative,
    "ROUND": np.rint,
    "LOG1P": np.log1p,
    "ERF": erf,
    "SILU": lambda x: x * sigmoid(x),
    "REPLACE_NAN": np.nan_to_num,
    "GELU_TANH": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}
ABOVE_ONE = {
    "LOG": np.log,
    "RSQRT": lambda x: x**-0.5,
    "RECIPROCAL": np.reciprocal,
    "ACOSH": np.arccosh,
}


@each_type
@pytest.mark.parametrize("name", UNARY | ABOVE_ONE)
def test_unary_functions(kind, name):
    x = sample([37], kind, *((1.1, 9) if name in ABOVE_ONE else (-0.95, 0.95)))
    y = encode((UNARY | ABOVE_ONE)[name](x.real), kind)
    check(lambda g: g.op("UNARY", [g.input(x)], [y], unary={"function": f"ULNA_{name}"}), y)


def binary(name, a, b, results=()):
    function = {"function": f"ULNA_{name}"}
    return lambda g: g.op("BINARY", [g.input(a), g.input(b)], results, binary=function)


ARITHMETIC = {
    **{
        name.upper(): getattr(np, name)
        for name in ["add", "subtract", "multiply", "minimum", "maximum"]
    },
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
    "PRELU": lambda a, b: np.where(a > 0, a, a * b),
    "FLOOR_DIVIDE": np.floor_divide,
    "MODULO": np.mod,
    "REMAINDER": np.fmod,
}
REAL = {"DIVIDE": np.divide, "POWER": np.power, "ATAN2": np.arctan2}
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
BROADCASTS = [([2, 3, 5], [2, 3, 5]), ([1, 10, 1], [3]), ([], [4, 2]), ([2, 1, 3], [4, 1])]


@each_type
@pytest.mark.parametrize("name", ARITHMETIC | REAL)
@pytest.mark.parametrize(("first", "second"), BROADCASTS, ids=str)
def test_binary_functions_broadcast_both_operands(kind, name, first, second):
    a = sample(first, kind, 0.5 if name == "POWER" else -3)
    b = sample(second, kind, 0.5, 2, seed=1)
    y = encode((ARITHMETIC | REAL)[name](a.real, b.real), kind)
    check(binary(name, a, b, [y]), y)


@pytest.mark.parametrize("kind", ["int8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("name", [*ARITHMETIC, "AND", "OR", "XOR", *map(str.upper, COMPARISONS)])
def test_plain_integers_are_exact_and_wrap(kind, name):
    limits = np.iinfo(kind)
    a = np.array([limits.min + 1, limits.max, limits.max - 1, 0, 7], kind)[:, None]
    b = np.array([1, 3, limits.max, limits.min + 2, limits.min // 20 or 5], kind)
    oracle = (
        ARITHMETIC.get(name)
        or getattr(np, name.lower(), None)
        or getattr(np, f"bitwise_{name.lower()}")
    )
    check(binary(name, a, b), oracle(a, b))


def test_integer_division_truncates_and_the_lowest_integer_wraps():
    a, b = np.int64([7, -7, 7, -(2**63)]), np.int64([2, 2, -2, -1])
    check(binary("DIVIDE", a, b), np.int64([3, -3, -3, -(2**63)]))


def test_integer_powers_and_shifts():
    a, b = np.int32([3, -2, 1, -1, 5, -9]), np.int32([4, 3, -2, -3, -1, 70])
    check(binary("POWER", a[:5], b[:5]), np.int32([81, -8, 1, -1, 0]))
    check(binary("SHIFT_LEFT", a, abs(b)), np.int32([48, -16, 4, -8, 10, 0]))
    check(binary("SHIFT_RIGHT", a, abs(b)), np.int32([0, -1, 0, -1, 2, -1]))


@pytest.mark.parametrize("name", COMPARISONS)
def test_comparisons_give_bool_and_nan_equals_nothing(name):
    a, b = np.float32([[1], [2], [np.nan]]), np.float32([0, 1, 2, np.nan])
    check(binary(name.upper(), a, b), getattr(np, name)(a, b))
    a, b = Data(np.int8([[2], [4], [-6]]), 0.5), Data(np.uint8([14, 18, 0]), 0.25, 10)
    check(binary(name.upper(), a, b), getattr(np, name)(a.real, b.real))


def test_logic_and_selection():
    a, b = np.array([[False], [True]]), np.array([False, True])
    check(binary("AND", a, b), a & b)
    check(binary("OR", a, b), a | b)
    check(lambda g: g.op("UNARY", [g.input(a)], unary={"function": "ULNA_NOT"}), ~a)
    x, y = np.int64([2**60 + 1, 5]), np.int64(-3)
    check(lambda g: g.op("SELECT", [*map(g.input, [a, x, y])]), np.where(a, x, y))


@each_type
@pytest.mark.parametrize("target", TYPES)
def test_convert_quantises_dequantises_and_casts(kind, target):
    x = sample([3, 19], kind)
    y = encode(x.real, target)
    check(lambda g: g.op("CONVERT", [g.input(x)], [y]), y)


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = np.float32(halves)
    numbers = ~np.isnan(wide)
    for _, (actual,) in results(lambda g: g.op("CONVERT", [g.input(halves)], [wide])):
        assert np.isnan(actual[~numbers]).all()
        assert actual[numbers].tobytes() == wide[numbers].tobytes()


def test_casts_truncate_and_saturate_floats_and_wrap_integers():
    def cast(x, y):
        check(lambda g: g.op("CONVERT", [g.input(x)], [y]), y)

    cast(np.float32([-1.9, 2.9, 1e20, -1e20, np.nan]), np.int32([-1, 2, 2**31 - 1, -(2**31), 0]))
    cast(np.int32([257, -1]), np.uint8([1, 255]))
    cast(np.float32([0, 0.25, -3]), np.array([False, True, True]))


REDUCTIONS = {
    "SUM": np.sum,
    "MEAN": np.mean,
    "PRODUCT": np.prod,
    "MINIMUM": np.min,
    "MAXIMUM": np.max,
}


def reduction(x, name, axes, keep=False, results=()):
    reduce = {"reduction": f"ULNA_REDUCE_{name}", "keep_axes": keep}
    return lambda g: g.op(
        "REDUCE", [g.input(x), None if axes is None else g.integers(axes)], results, reduce=reduce
    )


@each_type
@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize(
    ("axes", "keep"), [(None, False), ((1, 2), True), ((0, -1), False), ((), False)]
)
def test_reductions(kind, name, axes, keep):
    x = sample([2, 3, 4, 5], kind, 0.6, 1.5)
    y = encode(REDUCTIONS[name](x.real, axes, keepdims=keep), kind)
    check(reduction(x, name, axes, keep, [y]), y)


@pytest.mark.parametrize(("name", "identity"), [("SUM", 0), ("PRODUCT", 1), ("MAXIMUM", -np.inf)])
def test_an_empty_reduction_gives_its_identity(name, identity):
    check(reduction(np.zeros([2, 0], np.float32), name, [1]), np.float32([identity] * 2))


def test_reductions_of_plain_integers_and_bools():
    check(reduction(np.int64([2**60, 1, 2]), "SUM", None), np.int64(2**60 + 3))
    check(reduction(np.int32([-4, -3]), "MEAN", None), np.int32(-3))
    flags = np.array([[True, False], [False, False], [True, True]])
    check(reduction(flags, "MAXIMUM", [1]), flags.any(1))
    check(reduction(flags, "MINIMUM", [1]), flags.all(1))
    check(reduction(flags[:, :0], "MAXIMUM", [1]), np.zeros(3, bool))


def test_a_quantised_mean_rounds_an_exact_sum_once():
    x = sample([2, 7, 7, 33], "int8")
    scale = np.float32(x.scale) / np.float32(0.004) / np.float32(49)
    sums = np.float32((x.stored.astype(int) - x.zero_point).sum((1, 2)))
    y = Data(np.int8(np.clip(np.rint(sums * scale) + 3, -128, 127)), 0.004, 3)
    check(reduction(x, "MEAN", [1, 2], results=[y]), y, is_exact=True)


@pytest.mark.parametrize("kind", ["float32", "int8", "int32"])
@pytest.mark.parametrize("smallest", [False, True])
@pytest.mark.parametrize(("axis", "index_type"), [(0, np.int64), (-1, np.int32)])
def test_the_first_extreme_wins_a_tie_unless_asked(kind, smallest, axis, index_type):
    x = np.rint(sample([5, 2, 21]).real).astype(kind)
    find = np.argmin if smallest else np.argmax
    last = x.shape[axis] - 1 - find(np.flip(x, axis), axis)
    for last_wins, y in [(False, index_type(find(x, axis))), (True, index_type(last))]:
        how = {"axis": axis, "smallest": smallest, "last_wins": last_wins}
        check(lambda g, y=y, how=how: g.op("ARG_REDUCE", [g.input(x)], [y], arg_reduce=how), y)


@pytest.mark.parametrize("kind", ["float32", "int32"])
def test_cumulate_runs_either_way(kind):
    x = np.array([[1, 2, 3], [4, 5, 6]], kind)
    for how, y in [
        ({}, x.cumsum(1)),
        ({"product": True}, x.cumprod(1)),
        ({"exclusive": True, "reverse": True}, x.sum(1, keepdims=True) - x.cumsum(1)),
    ]:
        check(lambda g, how=how: g.op("CUMULATE", [g.input(x), -1], cumulate=how), y.astype(kind))


@each_type
@pytest.mark.parametrize("logarithm", [False, True])
@pytest.mark.parametrize(("axis", "beta"), [(-1, 1), (1, 0.5), (0, -2)])
def test_softmax(kind, logarithm, axis, beta):
    x = sample([3, 4, 19], kind)
    shares = np.exp(beta * x.real) / np.exp(beta * x.real).sum(axis, keepdims=True)
    y = encode(np.log(shares) if logarithm else shares, kind)
    softmax = {"axis": axis, "beta": beta, "logarithm": logarithm}
    check(lambda g: g.op("SOFTMAX", [g.input(x)], [y], softmax=softmax), y)


def check_normalization(name, x, real, kind, layout, *arguments):
    x, y = in_layout(x, layout), in_layout(encode(real, kind), layout)
    check(lambda g: getattr(g, f"{name}_normalization")(g.input(x), *arguments, y), y)


@each_type
@pytest.mark.parametrize("layout", LAYOUTS)
class TestNormalizations:
    @pytest.mark.parametrize("shape", [[], [5]], ids=["scalars", "channels"])
    def test_instance(self, kind, layout, shape):
        x, scale, bias = sample([2, 3, 4, 5], kind), sample(shape), sample(shape, seed=1)
        deviation = x.real - x.real.mean((1, 2), keepdims=True)
        real = deviation / np.sqrt(x.real.var((1, 2), keepdims=True) + 0.1) * scale.real + bias.real
        layer = {"scale": scale, "bias": bias, "epsilon": 0.1, "layout": layout}
        check_normalization("instance", x, real, kind, layout, layer)

    def test_batch(self, kind, layout):
        x = sample([2, 3, 4, 5], kind)
        scale, bias, mean, variance = (sample([5], kind, 0.5, seed=seed) for seed in range(4))
        real = (x.real - mean.real) / np.sqrt(variance.real + 0.1) * scale.real + bias.real
        layer = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
        check_normalization(
            "batch", x, real, kind, layout, layer | {"epsilon": 0.1, "layout": layout}
        )

    @pytest.mark.parametrize("shape", [[3, 7], [2, 3, 4, 5]], ids=str)
    def test_l2(self, kind, layout, shape):
        x = sample(shape, kind)
        real = x.real / np.sqrt(np.maximum((x.real**2).sum(-1, keepdims=True), 12))
        check_normalization("l2", x, real, kind, layout, 12, layout)

    @pytest.mark.parametrize("spatial", [False, True])
    def test_local_response(self, kind, layout, spatial):
        x = sample([2, 4, 5, 6], kind)
        sums = x.real**2
        for axis in [1, 2] if spatial else [3]:
            places = np.arange(sums.shape[axis])
            near = (places[:, None] - places >= -1) & (places[:, None] - places <= 2)
            sums = np.moveaxis(np.moveaxis(sums, axis, -1) @ near, -1, axis)
        window = {
            "before": 1,
            "after": 2,
            "bias": 2,
            "alpha": 0.5,
            "beta": 0.75,
            "spatial": spatial,
        }
        check_normalization(
            "local", x, x.real / (2 + 0.5 * sums) ** 0.75, kind, layout, window, layout
        )


def test_rms_normalization():
    x, scale = sample([3, 4, 21]), sample([21])
    y = x.real / np.sqrt((x.real**2).mean(-1, keepdims=True) + 0.01) * scale.real
    how = {"normalization": "ULNA_NORMALIZE_RMS", "first_axis": -1, "last_axis": 2, "epsilon": 0.01}
    check(lambda g: g.op("NORMALIZE", [g.input(x), scale], normalize=how), np.float32(y))


@pytest.mark.parametrize("kind", ["float32", "int8", "int64"])
@pytest.mark.parametrize(("axis", "k", "smallest"), [(-1, 5, False), (0, 3, True), (1, 0, False)])
def test_top_k_is_a_stable_sort(kind, axis, k, smallest):
    x = np.rint(sample([3, 40]).real).astype(kind)
    order = np.argsort(x if smallest else -x, axis, stable=True).take(range(k), axis)
    how = {"axis": axis, "smallest": smallest}
    check(
        lambda g: g.op("TOP_K", [g.input(x), g.integers(k)], outputs=2, top_k=how),
        [np.take_along_axis(x, order, axis), order],
    )


def trimmed(g, value, count):
    return g.op("SLICE", [value, [0], count])


def test_nonzero_lists_coordinates():
    x = np.rint(sample([3, 4, 2], low=-1, high=1).stored)
    check(lambda g: trimmed(g, *g.op("NONZERO", [g.input(x)], outputs=2)), np.argwhere(x))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("shape", [[30], [30, 2], [0]], ids=str)
def test_unique_finds_distinct_slices(is_sorted, shape):
    x = np.rint(sample(shape, low=-2, high=1).stored)
    values, first, inverse, uses = np.unique(x, True, True, True, axis=0)
    order = np.arange(len(first)) if is_sorted else np.argsort(first)

    def build(g):
        *lists, count = g.op("UNIQUE", [g.input(x)], outputs=5, unique={"sorted": is_sorted})
        return [lists[2], *(trimmed(g, lists[index], count) for index in (0, 1, 3))]

    check(build, [np.argsort(order)[inverse.ravel()], values[order], first[order], uses[order]])


@pytest.mark.parametrize("length", [1, 2, 7, 12, 16, 400])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(("inverse", "one_sided"), [(False, False), (False, True), (True, False)])
def test_fourier_transforms_any_length(length, parts, inverse, one_sided):
    x = sample([2, 14, 3, parts])
    spectrum = (np.fft.ifft if inverse else np.fft.fft)(x.real @ [1, 1j][:parts], length, axis=1)
    y = np.stack([spectrum.real, spectrum.imag], -1)[:, : length // 2 + 1 if one_sided else None]
    how = {"axis": 1, "inverse": inverse, "one_sided": one_sided}
    check(lambda g: g.op("FOURIER", [g.input(x), g.integers(length)], fourier=how), np.float32(y))

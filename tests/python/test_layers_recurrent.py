"""Recurrent layers, built through the C API, against NumPy."""

import itertools

import numpy as np
import pytest

from agreement import assert_within_steps
from c_graphs import Data, check, encode, results, sample

STEPS, BATCH, DEPTH, UNITS = 4, 3, 5, 16
FEATURES = ["coupled", "peephole", "projection", "norm"]
EVERY_MIX = [mix for count in range(5) for mix in itertools.combinations(FEATURES, count)]
each_mix = pytest.mark.parametrize("features", EVERY_MIX, ids="+".join)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def integers(shape, scale, seed):
    return Data(np.int32(sample(shape, seed=seed).real / 6 / scale), scale)


def lstm_layer(features, x, weight_type, wide_type):
    """Random parameters. Where x is quantised, each bias is in the units that the layer expects."""
    outputs = 6 if "projection" in features else UNITS

    def bias(size, seed, *scales):
        return (
            sample([size], seed=seed)
            if x.scale is None
            else integers([size], np.prod(scales), seed)
        )

    def gate(seed):
        made = {
            "input_weights": sample([UNITS, DEPTH], weight_type, -0.5, 0.5, seed),
            "recurrent_weights": sample([UNITS, outputs], weight_type, -0.3, 0.3, seed),
        }
        made["bias"] = bias(UNITS, seed, made["input_weights"].scale, x.scale)
        if "peephole" in features and seed != 2:
            made["peephole"] = sample([UNITS], wide_type, -0.5, 0.5, seed + 4)
        if "norm" in features:
            made["norm_scale"] = sample([UNITS], wide_type, 0.5, 1.5, seed + 8)
            made["bias"] = bias(UNITS, seed, made["norm_scale"].scale, 2**-10)
        return made

    layer = {"gates": [{} if "coupled" in features else gate(0), gate(1), gate(2), gate(3)]}
    if "projection" in features:
        layer["projection_weights"] = sample([outputs, UNITS], weight_type, -0.3, 0.3)
        layer["projection_bias"] = bias(outputs, 0, layer["projection_weights"].scale, 2**-7)
    layer["hidden"] = sample([BATCH, outputs], x.stored.dtype.name, -1, 1)
    layer["cell"] = sample([BATCH, UNITS], low=-1, high=1, seed=1)
    return layer | {
        "activation": {"function": "ULNA_TANH"},
        "cell_clip": 0.9,
        "projection_clip": 0.6,
    }


def lstm_step(layer, x, hidden, cell, squash=np.tanh):
    def gate(index, cell):
        parts = {name: data.real for name, data in layer["gates"][index].items()}
        y = x @ parts["input_weights"].T + hidden @ parts["recurrent_weights"].T
        y += parts.get("peephole", 0) * cell
        if "norm_scale" in parts:
            y = (y - y.mean(-1, keepdims=True)) / y.std(-1, keepdims=True) * parts["norm_scale"]
        return y + parts["bias"]

    forget = sigmoid(gate(1, cell))
    admit = sigmoid(gate(0, cell)) if layer["gates"][0] else 1 - forget
    cell = np.clip(forget * cell + admit * squash(gate(2, cell)), -0.9, 0.9)
    y = sigmoid(gate(3, cell)) * squash(cell)
    if "projection_weights" in layer:
        y = np.clip(
            y @ layer["projection_weights"].real.T + layer["projection_bias"].real, -0.6, 0.6
        )
    return y, cell


def lstm(x, layer):
    def build(g):
        outputs = g.lstm(g.input(x), layer)
        return [outputs.sequence, outputs.hidden, outputs.cell]

    return build


@each_mix
@pytest.mark.parametrize("kind", ["float32", "float16"])
@pytest.mark.parametrize(("batch_major", "reverse"), [(False, False), (True, True)])
def test_float_lstm(features, kind, batch_major, reverse):
    x = sample([STEPS, BATCH, DEPTH], kind)
    layer = lstm_layer(features, x, kind, kind)
    hidden, cell = layer["hidden"].real, layer["cell"].real
    sequence = np.zeros([STEPS, *hidden.shape])
    for step in reversed(range(STEPS)) if reverse else range(STEPS):
        hidden, cell = lstm_step(layer, x.real[step], hidden, cell)
        sequence[step] = hidden
    if batch_major:
        x, sequence = x.holding(x.stored.swapaxes(0, 1)), sequence.swapaxes(0, 1)
    layer |= {"batch_major": batch_major, "reverse": reverse}
    check(lstm(x, layer), [encode(sequence, kind), encode(hidden, kind), np.float32(cell)])


@pytest.mark.parametrize(
    ("activation", "squash"),
    [
        ({"function": "ULNA_SIGMOID"}, sigmoid),
        ({"function": "ULNA_CLAMP", "alpha": 0, "beta": 6}, lambda x: np.clip(x, 0, 6)),
        ({"function": "ULNA_LINEAR", "alpha": 1}, lambda x: x),
    ],
)
def test_an_lstms_cell_takes_other_activations(activation, squash):
    x = sample([BATCH, DEPTH])
    layer = lstm_layer([], x, "float32", "float32") | {"activation": activation}
    hidden, cell = lstm_step(layer, x.real, layer["hidden"].real, layer["cell"].real, squash)
    check(lstm(x, layer), [np.float32(each) for each in (hidden, hidden, cell)])


@each_mix
def test_an_int16_lstm_is_within_a_step_of_the_real_one_throughout(features):
    x = sample([STEPS, BATCH, DEPTH], "int16")
    layer = lstm_layer(features, x, "int8", "int16")
    layer["cell"] = Data(np.int16(layer["cell"].real * 2**11), 2**-11)
    hidden, cell, sequence = layer["hidden"].real, layer["cell"].real, []
    for step in x.real:
        hidden, cell = lstm_step(layer, step, hidden, cell)
        sequence.append(hidden)
    pairs = [
        (layer["hidden"], np.array(sequence)),
        (layer["hidden"], hidden),
        (layer["cell"], cell),
    ]
    check(lstm(x, layer), [like.holding(np.rint(real / like.scale)) for like, real in pairs])


@each_mix
@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_a_step_of_an_integer_lstm_is_within_a_step_of_the_real_one(features, kind):
    x = sample([BATCH, DEPTH], kind)
    layer = lstm_layer(features, x, kind, "int16")
    layer["cell"] = Data(np.int16(layer["cell"].real * 2**11), 2**-11)
    layer["scales"] = {"gates": [2**-11] * 4}
    if "projection" in features:
        layer["scales"] |= {"hidden": 2**-7}
        # The clip acts on stored integers, so it is the real one only about a zero point of 0.
        layer["hidden"] = Data(np.int8(layer["hidden"].real * 127), 2**-7)
    state = layer["hidden"]
    hidden, _ = lstm_step(layer, x.real, state.real, layer["cell"].real)
    expected = state.holding(np.rint(hidden / state.scale) + state.zero_point).stored
    outputs = [outputs for _, outputs in results(lstm(x, layer))]
    assert_within_steps(outputs[0][0], expected)
    for other in outputs:
        assert all(map(np.array_equal, other, outputs[0]))


def simple_step(gates, weights, hidden, _):
    return np.tanh(np.clip(gates + hidden @ weights.T, -2, 2))


def gru_step(gates, weights, hidden, bias, resets_after=False):
    (to_update, to_reset, to_candidate), rows = np.split(gates, 3, -1), np.split(weights, 3)
    update = np.tanh(np.clip(to_update + hidden @ rows[0].T, -2, 2))
    reset = np.tanh(np.clip(to_reset + hidden @ rows[1].T, -2, 2))
    if resets_after:
        product = reset * (hidden @ rows[2].T + bias)
    else:
        product = (reset * hidden) @ rows[2].T + bias
    return (1 - update) * sigmoid(np.clip(to_candidate + product, -2, 2)) + update * hidden


CELLS = {
    "SIMPLE": (1, simple_step),
    "GRU": (3, gru_step),
    "GRU_RESET_AFTER": (3, lambda *arguments: gru_step(*arguments, resets_after=True)),
}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", [None, [STEPS, 0, 2]], ids=str)
@pytest.mark.parametrize("weight_type", ["float32", "int8"])
def test_each_sequence_runs_for_its_own_length(cell, reverse, lengths, weight_type):
    count, step = CELLS[cell]
    gates, start, bias = (
        sample([STEPS, BATCH, count * UNITS]),
        sample([BATCH, UNITS]),
        sample([UNITS]),
    )
    weights = sample([count * UNITS, UNITS], weight_type, -0.3, 0.3)
    sequence, hidden = np.zeros([STEPS, BATCH, UNITS]), start.real
    for item, length in enumerate(lengths or [STEPS] * BATCH):
        for time in reversed(range(length)) if reverse else range(length):
            hidden[item] = step(gates.real[time, item], weights.real, hidden[item], bias.real)
            sequence[time, item] = hidden[item]
    how = {"cell": f"ULNA_CELL_{cell}", "reverse": reverse, "gate_clip": 2}
    how["activations"] = [{"function": "ULNA_TANH"}, {"function": "ULNA_SIGMOID"}]

    def build(g):
        inputs = [g.input(gates), weights, g.input(start), None, lengths and g.integers(lengths)]
        return g.op("RECURRENCE", [*inputs, bias if count > 1 else None], outputs=2, recurrence=how)

    check(build, [np.float32(sequence), np.float32(hidden)])

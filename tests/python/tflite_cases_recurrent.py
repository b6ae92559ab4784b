"""Generated models for TFLite's recurrent operators. Each runs thrice, to test its state."""

import numpy as np

from tflite_cases import case
from tflite_writer import FLOAT32, Encoding, options

NONE, RELU, RELU6, TANH = 0, 1, 3, 4
FLOATS = "float32, dynamic int8"
INPUT_GATE, CELL_GATE = 0, 2


def symmetric(kind, real):
    return Encoding(kind, np.abs(real).max() / np.iinfo(kind).max)


def weights(draft, *shape, integer_type="int8"):
    real = draft.random.uniform(-1, 1, shape) / np.sqrt(shape[-1])
    if draft.kind == "float32":
        return draft.graph.constant(real, FLOAT32)
    return draft.graph.constant(
        real, symmetric(integer_type if draft.is_quantized else "int8", real)
    )


def bias(draft, size, *factors):
    """An integer layer's is in units of the product of the factors' scales."""
    real = draft.random.uniform(-0.5, 0.5, size)
    if not draft.is_quantized:
        return draft.graph.constant(real, FLOAT32)
    return draft.graph.constant(real, Encoding("int32", np.prod([each.scale for each in factors])))


def state(draft, shape, encoding=FLOAT32):
    draft.runs = 3
    return draft.graph.tensor(encoding, shape, isVariable=True)


class Sequence:
    """The input of a recurrent operator, which has no time axis if that takes one step."""

    def __init__(self, draft):
        self.batch, self.depth = draft.between(1, 3), draft.between(4, 20)
        self.time_major = draft.flip()
        sides = [self.batch, draft.between(1, 6)] if "SEQUENCE" in draft.operator else [self.batch]
        self.sides = sides[::-1] if self.time_major else sides
        self.x = draft.input([*self.sides, self.depth], -1, 1.5)

    def auxiliary(self, draft):
        """An auxiliary input, if any, and whether it has weights."""
        # LiteRT's batch-major RNN forgets to give its backward direction that input.
        is_heeded = self.time_major or "LSTM" in draft.operator
        use = draft.pick("none", "features", "backward" if is_heeded else "none")
        return None if use == "none" else draft.input([*self.sides, self.depth]), use == "features"


class Lstm:
    """One direction's parameters, with each feature chosen at random."""

    def __init__(self, draft, sequence, units, is_coupled):
        self.draft, self.is_coupled = draft, is_coupled
        self.units = units
        is_one_way = "BIDIRECTIONAL" not in draft.operator
        peeps, projects = draft.flip(), draft.flip()
        # LiteRT gives both directions one size, and integer peepholes that of the outputs.
        is_free = projects and is_one_way and not (peeps and draft.is_quantized)
        outputs = draft.between(3, 9) if is_free else units
        self.hidden = draft.encoding(-1, 1)
        self.inner = Encoding("int8", 1 / 120) if projects else self.hidden
        cell = Encoding("int16", 2.0 ** draft.between(-13, -9)) if draft.is_quantized else FLOAT32
        self.states = [
            state(draft, [sequence.batch, outputs], self.hidden),
            state(draft, [sequence.batch, units], cell),
        ]
        self.norms = self.each_gate(lambda _: self.norm()) if is_one_way and draft.flip() else []
        from_input = self.each_gate(lambda _: weights(draft, units, sequence.depth))
        from_hidden = self.each_gate(lambda _: weights(draft, units, outputs))
        peepholes = self.each_gate(lambda _: weights(draft, units, integer_type="int16"))
        del peepholes[CELL_GATE]
        scaled_by = self.norms or from_input
        unit = Encoding("int32", 2.0**-10) if self.norms else sequence.x.encoding
        biases = self.each_gate(lambda gate: bias(draft, units, scaled_by[gate].encoding, unit))
        projection = [None, None]
        if projects:
            matrix = weights(draft, outputs, units)
            projection = [
                matrix,
                draft.pick(None, bias(draft, outputs, matrix.encoding, self.inner)),
            ]
        self.parameters = from_input + from_hidden + (peepholes if peeps else [None] * 3)
        self.parameters += biases + projection

    def each_gate(self, make):
        return [None if self.is_coupled and gate == INPUT_GATE else make(gate) for gate in range(4)]

    def norm(self):
        real = self.draft.random.uniform(0.5, 1.5, self.units)
        encoding = symmetric("int16", real) if self.draft.is_quantized else FLOAT32
        return self.draft.graph.constant(real, encoding)

    def intermediates(self):
        if not self.draft.is_quantized:
            return []
        gates = [Encoding("int16", self.draft.random.uniform(1e-4, 3e-4)) for _ in range(4)]
        return [self.draft.graph.tensor(each, [0]) for each in [*gates, self.inner]]


def lstm_fields(draft):
    return {
        "fusedActivationFunction": TANH if draft.is_quantized else draft.pick(TANH, TANH, RELU6),
        "cellClip": draft.pick(0, 0.4, 10),
        "projClip": draft.pick(0, 0.3),
    }


@case("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", f"{FLOATS}, int8, int16")
def lstm(draft):
    sequence = Sequence(draft)
    cell = Lstm(draft, sequence, draft.between(4, 20), is_coupled=draft.flip())
    settings = options("LSTM", **lstm_fields(draft))
    if draft.operator != "LSTM":
        fields = {"timeMajor": sequence.time_major, **lstm_fields(draft)}
        settings = options("UnidirectionalSequenceLSTM", **fields)
    norms = cell.norms or draft.pick([], [None] * 4)
    inputs = [sequence.x, *cell.parameters, *cell.states, *norms]
    draft.add(inputs, cell.hidden, settings, cell.intermediates())
    if draft.kind == "int16":
        draft.runs = 1  # the float model that judges it does not round its state between runs


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32")
def diagonal_lstm(draft):
    sequence, units = Sequence(draft), draft.between(2, 9)
    inputs = [sequence.x, *(weights(draft, units, sequence.depth) for _ in range(4))]
    inputs += [weights(draft, units) for _ in range(4)] + [None] * 3
    inputs += [bias(draft, units) for _ in range(4)] + [None] * 2
    inputs += [state(draft, [sequence.batch, units]) for _ in range(2)]
    fields = {"timeMajor": sequence.time_major, "diagonalRecurrentTensors": True}
    draft.add(
        inputs, FLOAT32, options("UnidirectionalSequenceLSTM", **fields, **lstm_fields(draft))
    )


@case("LSTM", "float32, uint8")
def basic_lstm(draft):
    batch, depth, units = draft.between(1, 3), draft.between(2, 12), draft.between(2, 12)
    encodings = [Encoding("uint8", 2.0**-7, 128), Encoding("int16", 2.0**-11)]
    encodings += [encodings[0], Encoding("int16", 2.0**-12)]
    hidden, cell, *_ = encodings = encodings if draft.is_quantized else [FLOAT32] * 4
    matrix = draft.graph.constant(
        draft.values([4 * units, depth + units], -0.5, 0.5), draft.encoding(-0.5, 0.5)
    )
    states = [state(draft, [batch, units], encoding) for encoding in (hidden, cell)]
    if draft.is_quantized:  # LiteRT starts a uint8 variable at the integer 0, not at real 0
        states = [draft.input([batch, units], -1, 1, encoding) for encoding in (hidden, cell)]
    inputs = [draft.input([batch, depth], -1, 1, hidden), states[0]]
    inputs += [matrix, bias(draft, 4 * units, hidden, matrix.encoding)]
    inputs += [states[1]]
    outputs = draft.add(
        inputs, encodings, options("LSTM", fusedActivationFunction=TANH, kernelType=1)
    )
    # The gates take one more rounding than LiteRT's, which shows in the 16-bit outputs.
    draft.graph.outputs = outputs[:1] if draft.is_quantized else outputs


def both_outputs(merges):
    return [FLOAT32] * (1 if merges else 2)


@case("BIDIRECTIONAL_SEQUENCE_LSTM", FLOATS)
def bidirectional_lstm(draft):
    sequence, is_coupled = Sequence(draft), draft.flip()
    # Batch-major, LiteRT steps through its states by the width of the merged output.
    merges = draft.flip() and (sequence.time_major or sequence.batch == 1)
    units = draft.between(4, 20)
    cells = [Lstm(draft, sequence, units, is_coupled) for _ in range(2)]
    extra, has_weights = sequence.auxiliary(draft)
    inputs = [sequence.x, *cells[0].parameters, *cells[1].parameters]
    inputs += [*cells[0].states, *cells[1].states, extra]
    for cell in cells:
        made = cell.each_gate(lambda _: weights(draft, units, sequence.depth))
        inputs += made if has_weights else [None] * 4
    fields = {"timeMajor": sequence.time_major, "mergeOutputs": merges, **lstm_fields(draft)}
    draft.add(inputs, both_outputs(merges), options("BidirectionalSequenceLSTM", **fields))


def rnn_parameters(draft, sequence, units):
    matrices = [weights(draft, units, sequence.depth), weights(draft, units, units)]
    return [*matrices, bias(draft, units), state(draft, [sequence.batch, units])]


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN", FLOATS)
def rnn(draft):
    sequence = Sequence(draft)
    fields = {"fusedActivationFunction": draft.pick(NONE, TANH, RELU)}
    settings = options("RNN", **fields)
    if draft.operator != "RNN":
        settings = options("SequenceRNN", timeMajor=sequence.time_major, **fields)
    # A relative bound means little where a ReLU leaves only one or two units above zero.
    units = draft.between(16 if fields["fusedActivationFunction"] == RELU else 4, 24)
    draft.add([sequence.x, *rnn_parameters(draft, sequence, units)], FLOAT32, settings)


@case("BIDIRECTIONAL_SEQUENCE_RNN", FLOATS)
def bidirectional_rnn(draft):
    sequence, merges = Sequence(draft), draft.flip()
    draft.judge_in_float = sequence.time_major  # where LiteRT's dynamic-range kernel can crash
    sizes = [draft.between(4, 20) for _ in range(2)]
    extra, has_weights = sequence.auxiliary(draft)
    inputs = [
        sequence.x,
        *(each for units in sizes for each in rnn_parameters(draft, sequence, units)),
    ]
    inputs += [
        extra,
        *(weights(draft, units, sequence.depth) if has_weights else None for units in sizes),
    ]
    fields = {"timeMajor": sequence.time_major, "mergeOutputs": merges}
    settings = options("BidirectionalSequenceRNN", fusedActivationFunction=TANH, **fields)
    draft.add(inputs, both_outputs(merges), settings)


@case("SVDF", f"{FLOATS}, int8")
def svdf(draft):
    sequence = Sequence(draft)
    units, rank, length = draft.between(4, 9), draft.between(1, 3), draft.between(1, 5)
    memory = Encoding("int16", 2.0**-12) if draft.is_quantized else FLOAT32
    time = weights(draft, units * rank, length, integer_type="int16")
    inputs = [sequence.x, weights(draft, units * rank, sequence.depth), time]
    inputs += [draft.pick(None, bias(draft, units, memory, time.encoding))]
    inputs += [state(draft, [sequence.batch, units * rank * length], memory)]
    activation = RELU if draft.is_quantized else draft.pick(NONE, RELU)
    settings = options("SVDF", rank=rank, fusedActivationFunction=activation)
    draft.add(inputs, draft.encoding(-1, 2), settings)

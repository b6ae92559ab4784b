"""The graphs that the .ulna fixtures were made from, by the fixtures' names.

A released fixture never changes, and neither does its graph. To cover something new, add a
function to MODELS and run this file: it writes only the fixtures that are missing.
"""

import json

import ml_dtypes
import numpy as np

import ulna
from c_graphs import Data, Graph, c, ffi
from native_files import FIXTURES, converted
from small_models import tflite_with_signatures

UNARY = """ABS NEGATE SIGN CEIL FLOOR ROUND SQUARE SQRT RSQRT RECIPROCAL EXP EXPM1 LOG LOG1P SIN COS
    TAN ASIN ACOS ATAN SINH COSH TANH ASINH ACOSH ATANH ERF LINEAR CLAMP LEAKY_RELU ELU SIGMOID
    HARD_SIGMOID HARD_SWISH SILU SOFTPLUS SCALED_TANH GELU GELU_TANH REPLACE_NAN"""
ARITHMETIC = """ADD SUBTRACT MULTIPLY DIVIDE FLOOR_DIVIDE MODULO REMAINDER POWER MINIMUM MAXIMUM
    SQUARED_DIFFERENCE PRELU ATAN2 EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"""
TYPES = "float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"


def ramp(*shape, scale=1.0):
    """Uneven numbers that are the same on every machine."""
    steps = np.arange(np.prod(shape, dtype=int)) * 7 % 23 - 10
    return np.float32(steps.reshape(shape) / 8 * scale)


def choices(prefix, names):
    return [f"ULNA_{prefix}{name}" for name in names.split()]


def integers(*values):
    return np.int32(values)


def elementwise(g):
    x = np.float32([-2.5, -0.25, 0.75, 1.5, np.nan])
    for name in choices("", UNARY):
        yield g.op("UNARY", [x], unary={"function": name, "alpha": 0.25, "beta": 1.25})
    yield g.op("UNARY", [integers(5, -1)], unary={"function": "ULNA_NOT"})
    for name in choices("", ARITHMETIC):
        pair = np.float32([[-7, 3, 2, 1.5], [2, -2, 2, 4]])
        yield g.op("BINARY", pair, binary={"function": name})
    for name in choices("", "AND OR XOR SHIFT_LEFT SHIFT_RIGHT"):
        yield g.op("BINARY", np.uint32([[12, 5], [2, 3]]), binary={"function": name})
    yield g.op("SELECT", [np.array([True, False]), ramp(2), ramp(2, 1)])


def encodings(g):
    for dtype in [*TYPES.split(), ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint4]:
        yield g.op("CONVERT", [np.array([1, 0, 7, 2]).astype(dtype)], [np.float32(0)])
    stored = np.int8([[-128, 0, 5], [9, 100, 127]])
    for quantized in [Data(stored, 0.5, -3), Data(stored, [0.5, 0.25, 2], 1, axis=1)]:
        yield g.op("CONVERT", [quantized], [np.float32(0)])
    yield g.op("CONVERT", [ramp(4)], [Data(np.uint8(0), 0.125, 128)])
    yield g.op("REINTERPRET", [np.int16([258, -1])], [np.uint8(0)])
    yield g.constant(np.zeros((0, 2), np.float32))


def movement(g):
    x = ramp(2, 3)
    yield g.op("RESHAPE", [x, integers(0, 1, -1)], reshape={"zero_keeps_dimension": True})
    yield g.op("SQUEEZE", [g.op("UNSQUEEZE", [x, integers(0, 2)]), integers(0)])
    yield g.op("TRANSPOSE", [x, integers(1, 0)])
    yield g.op("SLICE", [x, integers(2), integers(0), integers(1), integers(-1)])
    yield g.op("SLICE", [x, integers(0, 1), integers(1, 2)], slice={"is_box": True})
    yield g.op("CONCAT", [x, ramp(2, 1)], concat={"axis": -1})
    for mode in choices("PAD_", "CONSTANT REFLECT SYMMETRIC EDGE WRAP"):
        yield g.op("PAD", [ramp(3), integers([2, 1]), np.float32(9)], pad={"mode": mode})
    yield g.op("BROADCAST", [ramp(2), integers(2, 1)])
    yield g.op("TILE", [ramp(2), integers(2)])
    shuffle = {"block": 2, "to_space": True, "channel_major": True}
    yield g.op("DEPTH_SHUFFLE", [ramp(1, 1, 1, 8)], depth_shuffle=shuffle)
    yield g.op("BATCH_SHUFFLE", [ramp(2, 2, 1), integers(2)], batch_shuffle={"to_space": True})
    yield g.op("GATHER", [x, integers([2], [0])], gather={"axis": 1, "batch_axes": 1})
    yield g.op("GATHER_ELEMENTS", [x, integers([2], [1])], gather={"axis": 1})
    yield g.op("GATHER_ND", [x, integers([1, 2])])
    adding = {"axis": 1, "combines": True, "function": "ULNA_MULTIPLY"}
    yield g.op("SCATTER_ELEMENTS", [x, integers([2], [0]), ramp(2, 1)], scatter=adding)
    yield g.op("SCATTER_ND", [x, integers([1, 2]), ramp(1)])
    yield g.op("SHAPE", [x])
    yield g.op("RANGE", [np.int32(1), np.int32(8), np.int32(3)])


def reductions(g):
    x = ramp(2, 3)
    for name in choices("REDUCE_", "SUM MEAN PRODUCT MINIMUM MAXIMUM"):
        yield g.op("REDUCE", [x, integers(1)], reduce={"reduction": name, "keep_axes": True})
    last_least = {"axis": 1, "smallest": True, "last_wins": True, "keep_axis": True}
    yield g.op("ARG_REDUCE", [np.float32([[1, 1, 2]])], arg_reduce=last_least)
    backwards = {"product": True, "exclusive": True, "reverse": True}
    yield g.op("CUMULATE", [x, np.int32(1)], cumulate=backwards)
    yield g.op("SOFTMAX", [x], softmax={"axis": 1, "beta": 2, "logarithm": True})
    for name in choices("NORMALIZE_", "VARIANCE RMS LENGTH"):
        how = {"normalization": name, "first_axis": 1, "last_axis": 2, "epsilon": 0.5}
        yield g.op("NORMALIZE", [ramp(2, 2, 2), ramp(2), ramp(2, 1)], normalize=how)
    local = {"before": 1, "after": 2, "bias": 3, "alpha": 0.5, "beta": 0.75, "spatial": True}
    yield g.op("LOCAL_NORMALIZE", [ramp(1, 4, 1)], local_normalize=local)


def windows(g):
    image, weights = ramp(1, 5, 6, 1), ramp(1, 2, 2, 1)
    uneven = {"strides": [2, 3], "dilations": [1, 2], "before": [1, 0], "after": [0, 2]}
    for padding in choices("PADDING_", "SAME SAME_LOWER"):
        window = {"strides": [2, 2], "padding": padding}
        yield g.op("CONVOLUTION", [image, weights], convolution={"window": window})
    yield g.op("CONVOLUTION", [image, weights, ramp(1)], convolution={"window": uneven})
    yield g.op("TRANSPOSED_CONVOLUTION", [weights, weights], convolution={"window": uneven})
    for name in choices("POOL_", "MAXIMUM AVERAGE L2"):
        how = {"pooling": name, "size": [3, 2], "window": uneven}
        yield g.op("POOL", [image], pool=how | {"round_up": True, "counts_padding": True})
    both = {"transpose_a": True, "transpose_b": True}
    yield g.op("MATMUL", [ramp(3, 2), ramp(1, 3), ramp(1)], matmul=both)
    rows, shared = ramp(2, 1, 1, 2) ** 5, {"shares_range": True}
    stored = np.int8([3, -7])
    yield g.op("MATMUL", [rows, Data(stored, 0.5)], matmul=shared)
    yield g.op("CONVOLUTION", [rows, Data(stored.reshape(1, 1, 1, 2), 0.5)], convolution=shared)


def sampling(g):
    def resize(size, **how):
        return g.op("RESIZE", [ramp(5), integers(size)], resize=how)

    alignments = "ORIGIN CORNERS CENTERS CENTERS_OR_ORIGIN CENTERS_SYMMETRIC CENTERS_UNSHIFTED"
    for name in choices("ALIGN_", alignments):
        yield resize(3, interpolation="ULNA_INTERPOLATE_LINEAR", alignment=name, float_ratio=True)
    for name in choices("ROUND_", "DOWN UP HALF_DOWN HALF_UP"):
        yield resize(4, interpolation="ULNA_INTERPOLATE_NEAREST", rounding=name)
    cubic = {"interpolation": "ULNA_INTERPOLATE_CUBIC", "cubic_coefficient": -0.5}
    yield resize(3, excludes_outside=True, antialias=True, **cubic)
    image = ramp(1, 3, 4, 1)
    for name in choices("BORDER_", "ZEROS EDGE REFLECT"):
        how = {"interpolation": "ULNA_INTERPOLATE_LINEAR", "border": name, "align_corners": True}
        yield g.op("GRID_SAMPLE", [image, ramp(1, 1, 3, 2)], grid_sample=how)
    bins = {
        "height": 1,
        "width": 2,
        "samples": 3,
        "scale": 0.5,
        "half_pixel": True,
        "maximum": True,
    }
    yield g.op("ROI_ALIGN", [image, np.float32([[1, 1, 6, 5]]), integers(0)], roi_align=bins)
    yield g.op("FOURIER", [ramp(1, 4, 1)], fourier={"axis": 1, "one_sided": True})
    yield g.op("FOURIER", [ramp(1, 3, 2)], fourier={"axis": 1, "inverse": True})


def recurrences(g):
    functions = choices("", "HARD_SIGMOID SCALED_TANH LINEAR")
    how = {"batch_major": True, "reverse": True, "gate_clip": 1.125}
    how["activations"] = [
        {"function": name, "alpha": 0.25 + place / 4, "beta": 0.5 + place / 8}
        for place, name in enumerate(functions)
    ]
    for name, gates in [("SIMPLE", 1), ("GRU", 3), ("GRU_RESET_AFTER", 3)]:
        inputs = [ramp(1, 3, 2 * gates), ramp(2 * gates, 2), ramp(1, 2), None, integers(2)]
        inputs += [ramp(2)] * (gates == 3)
        yield g.op("RECURRENCE", inputs, recurrence=how | {"cell": f"ULNA_CELL_{name}"})
    how |= {"cell_clip": 0.75, "projection_clip": 1.5}
    for name, gates in [("LSTM", 4), ("COUPLED_LSTM", 3)]:
        inputs = [ramp(1, 2, 3 * gates), ramp(3 * gates, 2), ramp(1, 2), ramp(1, 3), None, None]
        inputs += [ramp(gates, 3, scale=scale) for scale in (0.25, 0.5, 0.75)]
        inputs += [ramp(2, 3), ramp(2, scale=0.125)]
        yield from g.op(
            "RECURRENCE", inputs, outputs=3, recurrence=how | {"cell": f"ULNA_CELL_{name}"}
        )

    def fixed(dtype, scale, *shape):
        return Data((ramp(*shape) / scale).astype(dtype), scale)

    inputs = [fixed("int32", 2**-12, 2, 1, 12), fixed("int8", 2**-5, 12, 2)]
    inputs += [fixed("int8", 2**-6, 1, 2), fixed("int16", 2**-11, 1, 3), None, None, None]
    inputs += [
        fixed("int16", 2**-10, 4, 3),
        fixed("int32", 2**-20, 4, 3),
        fixed("int8", 2**-6, 2, 3),
    ]
    scales = {"gates": [2**-9, 2**-10, 2**-11, 2**-12], "hidden": 2**-7, "hidden_zero_point": 3}
    yield g.op("INTEGER_LSTM", inputs, recurrence={"cell": "ULNA_CELL_LSTM", "scales": scales})


def searches(g):
    yield from g.op(
        "TOP_K", [ramp(2, 3), integers(2)], outputs=2, top_k={"axis": 1, "smallest": True}
    )
    yield from g.op("NONZERO", [integers(4, 7)], outputs=2)
    yield g.op("UNIQUE", [integers(3, 1, 2)], unique={"sorted": True})
    boxes = np.float32([[[1, 1, 2, 2], [1, 1, 2, 1], [5, 5, 1, 1]]])
    inputs = [boxes, np.float32([[[0.9, 0.8, 0.7]]]), np.int32(3), np.float32(0.5)]
    yield from g.op("SUPPRESS", inputs, outputs=3, suppress={"centered": True, "inclusive": True})
    how = {"classes": 2, "most_detections": 3, "classes_per_detection": 1, "regular": True}
    how |= {"detections_per_class": 2, "score_threshold": 0.125, "overlap_threshold": 0.625}
    inputs = [ramp(1, 3, 4), ramp(1, 3, 2), boxes[0]]
    yield from g.op("DETECT", inputs, outputs=4, detect=how | {"scales": [10, 8, 5, 4]})


def body(g, inputs, compute):
    inner = Graph.__new__(Graph)
    vars(inner).update(vars(g), builder=g.body(), feed=[])
    for value in compute(inner, *map(inner.input, inputs)):
        inner.output(value, None)
    return inner.builder


def control_and_state(g):
    def control(name, inputs, bodies, **attributes):
        description = {"op": f"ULNA_OP_{name}", "attributes": attributes, "bodies": bodies}
        return g.node(description | {"inputs": inputs, "input_count": len(inputs)})

    def branch(function):
        return body(g, [ramp(2)], lambda b, x: [b.op("UNARY", [x], unary={"function": function})])

    total = g.state(ramp(2))
    shared, other = branch("ULNA_ABS"), branch("ULNA_SQUARE")
    yield control("IF", [np.True_, total], [shared, other])
    yield control("IF", [np.False_, total], [shared, other])

    def turn(b, count, x):
        doubled = b.op("BINARY", [x, x], binary={"function": "ULNA_ADD"})
        return [b.constant(np.True_), doubled, count]

    step = body(g, [np.int64(0), ramp(2)], turn)
    grown = control("LOOP", [np.int64(2), None, total], [step], loop={"carried_count": 1})
    c.ulna_assign_state(g.builder, total, grown)
    yield c.ulna_value_sibling(g.builder, grown, 1)


def build(*parts):
    """A graph with no inputs, saved. Its outputs are named for the parts that yield them."""
    graph = Graph()
    for part in parts:
        for index, value in enumerate(part(graph)):
            graph.output(value, ffi.new("char[]", f"{part.__name__} {index}".encode()))
    return graph.save()


MODELS = {
    "version-1-primitives": lambda: build(
        *(elementwise, encodings, movement, reductions, windows, sampling, recurrences, searches),
        control_and_state,
    ),
    "version-1-signatures": lambda: converted(tflite_with_signatures()),
}


def answers(content, **options):
    """Each output of each signature on the second of two runs, so that state has a part in it."""
    session, results = ulna.InferenceSession(content, **options), {}
    for name, keys in session.get_signatures().items():
        feed = [ramp(*each.shape) for each in session.get_inputs(name)]
        outputs = [session.run(None, feed, signature=name) for _ in range(2)][1]
        results |= {
            f"{name}: {key}": each for key, each in zip(keys["outputs"], outputs, strict=True)
        }
    return results


def write_fixture(name):
    content = MODELS[name]()
    lines = [
        f"{json.dumps(key)}: "
        + json.dumps([each.dtype.name, each.shape, [f"{x:.6g}" for x in each.astype(float).flat]])
        for key, each in answers(content, backends="reference", disabled_rewrites="all").items()
    ]
    (FIXTURES / f"{name}.ulna").write_bytes(content)
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for each in MODELS:
        if not (FIXTURES / f"{each}.ulna").exists():
            write_fixture(each)

"""A TFLite file that is damaged, or that Ulna cannot run, gets an error that names the cause."""

import contextlib

import numpy as np
import pytest

import ulna
from tflite_cases import all_cases, drafts
from tflite_cases_control import add_composite
from tflite_writer import FLOAT32, Encoding, Model, options, pack

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

X = np.ones((2, 3), np.float32)
REFUSALS = (ulna.InvalidModelError, ulna.UnsupportedError)


def load(content):
    return ulna.InferenceSession(content, threads=1)


def adding():
    model = Model()
    graph = model.main
    graph.add(
        "ADD",
        [graph.input(X), graph.constant(X, name="offsets")],
        graph.tensor(FLOAT32, name="sum"),
    )
    return model


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"\x89PNG\r\n\x1a\n" + bytes(99), "not a TFLite or ONNX")],
)
def test_an_empty_or_foreign_file_is_named_with_its_path(tmp_path, content, cause):
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(ulna.InvalidModelError, match=rf"model\.tflite: .*{cause}"):
        load(tmp_path / "model.tflite")


def test_a_layer_with_a_quantisation_contract_of_its_own_is_not_run_by_the_usual_rules():
    model = Model()
    weights = model.main.constant(X, Encoding("int8", 0.5))
    settings = options("FullyConnected", quantSpec=list(b"some later contract"))
    model.main.add("FULLY_CONNECTED", [model.main.input(X), weights, None], settings=settings)
    with pytest.raises(ulna.UnsupportedError, match="quant_spec"):
        load(model.pack())


def test_a_format_is_known_from_content_and_not_from_the_name(tmp_path):
    (tmp_path / "model.onnx").write_bytes(adding().pack())
    assert load(tmp_path / "model.onnx").get_outputs()[0].name == "sum"


def test_every_truncation_is_called_one():
    """The last few bytes may be no more than padding."""
    content = adding().pack()
    for size in range(8, len(content) - 4):
        with pytest.raises(ulna.InvalidModelError, match="truncated"):
            load(content[:size])


def test_all_unsupported_operators_are_listed_once_each():
    model = Model()
    graph = model.main
    text = graph.tensor(Encoding("string"))
    text.is_input = True
    for name in ("SKIP_GRAM", "FlexErf", "ABS", "SKIP_GRAM", "DELEGATE"):
        graph.add(name, [text])
    model.graph().add("HASHTABLE", [])
    model.code("HASHTABLE_SIZE")  # which no operator uses
    tables = model.tables()
    tables.operatorCodes[model.code("DELEGATE")].builtinCode = 9999
    with pytest.raises(ulna.UnsupportedError) as caught:
        load(pack(tables))
    assert "operators: SKIP_GRAM, custom 'FlexErf', built-in 9999, HASHTABLE. " in str(caught.value)


def test_a_long_list_of_unsupported_operators_counts_the_rest():
    model = Model()
    for number in range(100):
        model.main.add(f"Unheard{number}", [])
    with pytest.raises(ulna.UnsupportedError, match=r"'Unheard25' and 74 more\. Export"):
        load(model.pack())


def offsets(tables):
    return tables.subgraphs[0].tensors[1]


def operator(tables):
    return tables.subgraphs[0].operators[0]


@pytest.mark.parametrize(
    ("part", "field", "value", "cause"),
    [
        (lambda tables: tables, "version", 2, "version 2 of TFLite's schema"),
        (lambda tables: tables, "subgraphs", [], "holds no graph"),
        (offsets, "shape", [2, 4], r"'offsets' is float32\[2,4\], but has 24 bytes"),
        (offsets, "shape", [3, 2], r"'sum' \(ADD.*\[2,3\].*\[3,2\]"),
        (offsets, "shape", [1] * 9, "rank 9"),
        (offsets, "shape", [2**30] * 3, "past the limit"),
        (offsets, "shape", [-5], "negative"),
        (offsets, "type", 5, "'offsets' has the unsupported type STRING"),
        (offsets, "type", 8, "not supported on complex|has 24 bytes"),
        (offsets, "buffer", 0, "'offsets' is read, but has no data"),
        (offsets, "buffer", 7, "damaged"),
        (offsets, "externalBuffer", 1, "lies in another file"),
        (operator, "opcodeIndex", 3, "no operator code 3"),
        (operator, "inputs", [0], "input 1 is missing"),
        (operator, "inputs", [0, -1], "input 1 is missing"),
        (operator, "inputs", [0, 40], "no tensor 40"),
        (operator, "outputs", [], "has 0 outputs"),
        (operator, "outputs", [2, 1], "no output 1"),
    ],
)
def test_a_contradiction_is_named(part, field, value, cause):
    tables = adding().tables()
    setattr(part(tables), field, value)
    with pytest.raises(REFUSALS, match=cause):
        load(pack(tables))


def test_arithmetic_on_complex_numbers_is_refused():
    model = Model()
    numbers = model.main.input(X, Encoding("complex64"))
    model.main.add("ADD", [numbers, numbers], numbers.encoding)
    with pytest.raises(ulna.UnsupportedError, match="complex"):
        load(model.pack())


def call(graph, x, subgraph):
    settings = options("StableHLOComposite", decompositionSubgraphIndex=subgraph)
    return graph.add("STABLEHLO_COMPOSITE", [x], FLOAT32, settings)


def test_a_sub_graph_that_calls_itself_is_refused():
    model = Model()
    call(model.main, model.main.input(X), 0)
    with pytest.raises(ulna.UnsupportedError, match="call themselves"):
        load(model.pack())


def test_sub_graphs_that_double_at_each_level_are_refused():
    model = Model()
    graph = model.main
    for level in range(1, 30):
        call(graph, call(graph, graph.input(X), level), level)
        graph = model.graph()
    graph.add("ABS", [graph.input(X)])
    with pytest.raises(ulna.UnsupportedError, match="out of all proportion"):
        load(model.pack())


def test_a_sub_graph_must_suit_its_call():
    model = Model()
    x = model.main.input(X)
    add_composite(model.main, [x], [x, x], lambda graph, x: [x])
    with pytest.raises(ulna.InvalidModelError, match="1 inputs and 1 outputs, not 1 and 2"):
        load(model.pack())


def test_a_sparse_tensor_cannot_ask_for_terabytes():
    model = next(drafts("DENSIFY", "float32")).model
    model.main.tensors[0].table.shape = [2**19, 2**19]
    with pytest.raises(ulna.UnsupportedError, match=r"past the limit of .* bytes for a tensor"):
        load(model.pack())


def corruptions(content, random, count):
    """Copies with one to three bytes changed, mostly to the small numbers that fields hold."""
    for _ in range(count):
        damaged = bytearray(content)
        for place in random.integers(8, len(content), random.integers(1, 4)):
            damaged[place] = random.choice([0, 1, 2, 3, 4, 8, 255, random.integers(256)])
        yield bytes(damaged)


@pytest.mark.parametrize("name", all_cases())
def test_a_corrupted_file_gives_a_model_or_an_error(name):
    """The sanitised run is the real judge: no access may leave the file."""
    kind = next(iter(all_cases()[name]))
    refused = 0
    for draft in drafts(name, kind, [0]):
        for content in corruptions(draft.model.pack(), draft.random, 150):
            refused += 1
            with contextlib.suppress(*REFUSALS, ulna.InvalidArgumentError, MemoryError):
                load(content)
                refused -= 1
    assert refused > 0

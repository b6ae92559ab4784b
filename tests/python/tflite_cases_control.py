"""Cases for sub-graphs and resource variables."""

import numpy as np

from tflite_cases import case
from tflite_writer import BOOL, INT32, Encoding, options

RESOURCE = Encoding("resource")


def parameter(graph, like):
    """An input of a sub-graph, for that argument."""
    tensor = graph.tensor(like.encoding, like.table.shape)
    tensor.is_input = True
    return tensor


def called(model, arguments, compute):
    """The index of a new sub-graph, whose outputs are compute(graph, *parameters)."""
    graph = model.graph()
    graph.outputs = compute(graph, *(parameter(graph, argument) for argument in arguments))
    return graph.index


def like(graph, tensor):
    return graph.tensor(tensor.encoding, tensor.table.shape)


def binary(graph, name, a, b):
    return graph.add(name, [a, b], like(graph, a))


def add_if(graph, condition, arguments, results, if_true, if_false):
    settings = options(
        "If",
        thenSubgraphIndex=called(graph.model, arguments, if_true),
        elseSubgraphIndex=called(graph.model, arguments, if_false),
    )
    return graph.add(
        "IF", [condition, *arguments], [like(graph, each) for each in results], settings
    )


def add_loop(graph, turns, variables, turn):
    """Sets the variables to turn(body, *variables), as many times as an int32 tensor says."""

    def test(condition, count, limit, *_):
        return [condition.add("LESS", [count, limit], BOOL)]

    def step(body, count, limit, *rest):
        return [binary(body, "ADD", count, 1), limit, *turn(body, *rest)]

    arguments = [graph.constant(0, INT32), turns, *variables]
    settings = options(
        "While",
        condSubgraphIndex=called(graph.model, arguments, test),
        bodySubgraphIndex=called(graph.model, arguments, step),
    )
    return graph.add("WHILE", arguments, [like(graph, each) for each in arguments], settings)[2:]


def add_composite(graph, arguments, results, compute):
    index = called(graph.model, arguments, compute)
    settings = options(
        "StableHLOComposite",
        name="test.composite",
        decompositionSubgraphIndex=index,
        compositeAttributes=[0],
    )
    return graph.add(
        "STABLEHLO_COMPOSITE", arguments, [like(graph, each) for each in results], settings
    )


def handle(graph, name="total"):
    return graph.add(
        "VAR_HANDLE", [], RESOURCE, options("VarHandle", container="", sharedName=name)
    )


def assign(graph, resource, value):
    graph.add("ASSIGN_VARIABLE", [resource, value], [])


def accumulate(graph, resource, x):
    """Adds x to the variable, and gives the sum."""
    total = binary(graph, "ADD", graph.add("READ_VARIABLE", [resource], like(graph, x)), x)
    assign(graph, resource, total)
    return total


def initializer(model, first, is_computed=False):
    """The options of a CALL_ONCE that sets the variable to an array, or else to twice that."""

    def initialize(graph):
        value = graph.constant(first)
        assign(graph, handle(graph), binary(graph, "ADD", value, value) if is_computed else value)
        return []

    return options("CallOnce", initSubgraphIndex=called(model, [], initialize))


def condition(draft):
    return draft.graph.input(np.full(draft.pick([], [1]), draft.flip()), BOOL)


@case("IF", "float32, int8, int32")
def branches(draft):
    shape, encoding = draft.shape(1), draft.encoding(-16, 16)
    a, b = draft.input(shape, encoding=encoding), draft.operand(shape, encoding=encoding)
    add_if(
        draft.graph,
        condition(draft),
        [a, b],
        [a, a],
        lambda graph, a, b: [binary(graph, "ADD", a, b), binary(graph, "MAXIMUM", a, b)],
        lambda graph, a, b: [binary(graph, "MUL", a, b), binary(graph, "SUB", a, b)],
    )


@case("STABLEHLO_CASE", "float32, int32")
def numbered_branches(draft):
    """A number that is out of range chooses the last."""
    x = draft.input(draft.shape(1))
    subgraphs = [
        called(
            draft.model,
            [x],
            lambda graph, x, n=n: [binary(graph, "ADD", x, graph.constant(n, x.encoding))],
        )
        for n in range(draft.between(1, 4))
    ]
    number = draft.integers(draft.between(-1, len(subgraphs)))
    draft.add(
        [number, x], like(draft.graph, x), options("StablehloCase", branchSubgraphIndices=subgraphs)
    )


@case("WHILE", "float32, int32")
def swapping_loop(draft):
    """Two variables change places on each turn, and a third never changes."""
    shape = draft.shape(1)
    add_loop(
        draft.graph,
        draft.integers(draft.between(0, 5)),
        [draft.input(shape), draft.operand(shape), draft.operand(shape)],
        lambda body, a, b, step: [binary(body, "ADD", b, step), binary(body, "SUB", a, b), step],
    )


@case("WHILE", "float32")
def growing_loop(draft):
    def double(body, x):
        return [
            body.add(
                "CONCATENATION",
                [x, binary(body, "MUL", x, 0.5)],
                x.encoding,
                options("Concatenation"),
            )
        ]

    add_loop(
        draft.graph, draft.integers(draft.between(0, 4)), [draft.input(draft.shape(1))], double
    )


@case("WHILE", "float32")
def nested_loops(draft):
    def inner(body, x, turns):
        return [
            *add_loop(body, turns, [x], lambda graph, x: [binary(graph, "MUL", x, 1.25)]),
            turns,
        ]

    variables = [draft.input(draft.shape(1)), draft.integers(draft.between(0, 3))]
    add_loop(draft.graph, draft.integers(draft.between(1, 3)), variables, inner)


@case("STABLEHLO_COMPOSITE", "float32, int32")
def composite(draft):
    shape = draft.shape(1)
    a, b = draft.input(shape), draft.operand(shape)
    add_composite(
        draft.graph,
        [a, b],
        [a],
        lambda graph, a, b: [binary(graph, "MUL", binary(graph, "SUB", a, b), a)],
    )


def with_variable(draft):
    """An input, and the handle of a variable like it that has been initialised."""
    draft.runs = 3
    x = draft.input(draft.shape(1))
    first = x.encoding.encode(draft.values(x.data.shape))
    draft.graph.add("CALL_ONCE", [], [], initializer(draft.model, first, draft.flip()))
    return x, handle(draft.graph)


@case("CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE", "float32, int32, int64")
def running_total(draft):
    x, resource = with_variable(draft)
    draft.graph.outputs = [accumulate(draft.graph, resource, x) for _ in range(draft.between(1, 2))]


@case("WHILE", "float32")
def variable_in_a_loop(draft):
    """The body is passed the handle, or makes its own."""
    x, resource = with_variable(draft)
    is_passed = draft.flip()

    def turn(body, x, passed):
        accumulate(body, passed if is_passed else handle(body), x)
        return [x, passed]

    add_loop(draft.graph, draft.integers(draft.between(0, 3)), [x, resource], turn)
    draft.graph.add("READ_VARIABLE", [resource], like(draft.graph, x))


@case("IF", "float32")
def variable_in_one_branch(draft):
    x, resource = with_variable(draft)
    choices = [
        lambda graph, x: [accumulate(graph, handle(graph), x)],
        lambda graph, x: [binary(graph, "MUL", x, x)],
    ]
    (chosen,) = add_if(draft.graph, condition(draft), [x], [x], *choices[:: draft.pick(1, -1)])
    draft.graph.outputs = [
        chosen,
        draft.graph.add("READ_VARIABLE", [resource], like(draft.graph, x)),
    ]

"""Branches, loops, functions and sequences."""

import numpy as np
import pytest

import ulna
from agreement import assert_close, assert_identical
from onnx_writer import assert_matches_peer, assert_runs_agree, load, noise, peer, run, write

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def test_nested_branches_see_values_from_every_outer_graph(backend):
    model = write(
        """g (bool p, bool q, float[N, 3] x) => (y) {
          n = Neg(x)
          y = If(p) <
            then_branch = a () => (r) {
              m = MatMul(x, w)
              r = If(q) <then_branch = b () => (s) { s = Add(m, n) },
                         else_branch = c () => (t) { t = MatMul(n, w) }> },
            else_branch = d () => (u) { u = Concat <axis = 0> (n, x) }> }""",
        w=noise(3, 3),
    )
    session, judge = load(model, backend), peer(model.SerializeToString())
    for p, q, rows in [(True, True, 2), (True, False, 4), (False, True, 2), (True, True, 1)]:
        assert_runs_agree(session, judge, [p, q, noise(rows, 3)])


def test_a_branch_that_is_not_taken_need_not_suit_the_shapes(backend):
    model = write(
        """g (float[2, 3] x) => (y) {
          size = Shape <start = 1> (x)
          is_single = Equal(size, one)
          z = If(is_single) <then_branch = a () => (r) { r = Squeeze(x, one) },
                             else_branch = b () => (s) { s = Identity(x) }>
          y = Softmax <axis = 0> (z) }""",
        one=[1],
    )
    x = noise(2, 3)
    assert_close(run(model, backend, x)[0], np.exp(x) / np.exp(x).sum(0))


@pytest.mark.parametrize(("limit", "bound"), [(5, 100.0), (50, 20.0), (1, 0.0)])
def test_a_loop_grows_what_it_carries_and_stops_when_told(limit, bound, backend):
    model = write(
        """g (int64 limit, float bound, float[2] x) => (grown, sums) {
          grown, sums = Loop(limit, yes, x) <
            body = b (int64 turn, bool go, float[N] old) => (bool more, float[M] new, float sum) {
              new = Concat <axis = 0> (old, x)
              sum = ReduceSum <keepdims = 0> (new)
              more = Less(sum, bound) }> }""",
        yes=True,
    )
    assert_matches_peer(model, backend, limit, np.float32(bound), np.float32([1, 2]))


def test_a_scan_takes_axes_and_directions(backend):
    model = write(
        """g (float[3] start, float[3, T] x) => (last, each) {
          last, each = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[3] old, float[3] item) => (float[3] new, float[3] out) {
              new = Sub(item, old)
              out = Mul(new, start) }> }"""
    )
    assert_matches_peer(model, backend, noise(3), noise(3, 5))


def test_functions_take_attributes_defaults_and_absent_inputs(backend):
    model = write(
        f"""g (float[4] x) => (a, b, c) {{
          a = local.Outer <slope = 0.5> (x, top)
          b = local.Outer (x)
          c = local.Inner (x) }}
        {LOCAL} Outer <slope: float = 0.25> (x, most) => (y) {{
          t = local.Inner <alpha: float = @slope> (x)
          y = Clip(t, "", most) }}
        {LOCAL} Inner <alpha> (x) => (t) {{ t = LeakyRelu <alpha: float = @alpha> (x) }}""",
        top=np.float32(1),
    )
    results = run(model, backend, np.float32([-4, -1, 0, 3]))
    expected = [[-2, -0.5, 0, 1], [-1, -0.25, 0, 3], [-0.04, -0.01, 0, 3]]
    assert_close(np.stack(results), np.float32(expected))


def test_a_function_that_calls_itself_is_refused():
    model = write(
        f"g (float x) => (y) {{ y = local.F(x) }} {LOCAL} F (x) => (y) {{ y = local.F(x) }}"
    )
    with pytest.raises(ulna.UnsupportedError, match="call themselves"):
        load(model)


def test_functions_that_expand_exponentially_are_refused():
    functions = [
        f"{LOCAL} F{level} (x) => (y) {{ t = local.F{level + 1}(x) y = local.F{level + 1}(t) }}"
        for level in range(40)
    ]
    functions.append(f"{LOCAL} F40 (x) => (y) {{ y = Identity(x) }}")
    with pytest.raises(ulna.UnsupportedError, match="out of all proportion"):
        load(write("g (float x) => (y) { y = local.F0(x) }" + "\n".join(functions)))


@pytest.mark.parametrize(
    "split",
    [
        "SplitToSequence <axis = 1> (x)",
        "SplitToSequence <axis = 1, keepdims = 0> (x)",
        "SplitToSequence <axis = 1> (x, two)",
        "SplitToSequence <axis = 1> (x, sizes)",
        "SequenceConstruct (x, x, x)",
    ],
)
def test_sequences_of_known_length_are_resolved(split, backend):
    model = write(
        f"""g (float[2, 5, 3] x) => (joined, stacked, count) {{
          parts = {split}
          last = SequenceAt(parts, minus_one)
          negated = Neg(last)
          more = SequenceInsert(parts, negated, two)
          fewer = SequenceErase(more, zero)
          joined = ConcatFromSequence <axis = 1> (fewer)
          count = SequenceLength(more)
          none = SequenceEmpty()
          single = SequenceInsert(none, last)
          pair = SequenceInsert(single, negated)
          stacked = ConcatFromSequence <axis = -1, new_axis = 1> (pair) }}""",
        minus_one=-1,
        zero=0,
        two=2,
        sizes=[1, 3, 1],
    )
    assert_matches_peer(model, backend, noise(2, 5, 3))


def test_sequence_map_applies_its_body_to_each_element(backend):
    model = write(
        """g (float[3, 2] x, float[2] step) => (y) {
          parts = SplitToSequence(x)
          moved = SequenceMap(parts, step) <body = b (p, s) => (q) { q = Sub(p, s) }>
          y = ConcatFromSequence <axis = 1> (moved) }"""
    )
    x, step = noise(3, 2), noise(2)
    assert_identical(run(model, backend, x, step)[0], (x - step).reshape(1, 6))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SplitToSequence(x) y = SequenceLength(s)", "number of parts must be known"),
        ("s = SequenceConstruct(x, x) y = SequenceAt(s, i)", "position .* must be a constant"),
        ("y = SequenceConstruct(x)", "output 'y' is a sequence"),
        (
            """s = SequenceEmpty()
            t = Loop(i, "", s) <body = b (n, c, old) => (c, new) { new = SequenceInsert(old, x) }>
            y = SequenceLength(t)""",
            "length would depend on the run",
        ),
    ],
)
def test_sequences_that_depend_on_the_run_are_refused(nodes, message):
    with pytest.raises(ulna.UnsupportedError, match=message):
        load(write(f"g (float[N] x, int64 i) => (y) {{ {nodes} }}"))


def test_a_channel_shuffle_of_any_batch_takes_one_transpose():
    nodes = """a = Conv (x, w)  b = Reshape (a, groups)  c = Transpose <perm = [0, 2, 1, 3, 4]> (b)
        d = Reshape (c, image)  r = Relu (d)  e = Conv (r, w)  y = GlobalAveragePool (e)"""
    shapes = {"groups": [-1, 2, 3, 4, 5], "image": [-1, 6, 4, 5]}
    model = write(f"g (float[n, 6, 4, 5] x) => (y) {{ {nodes} }}", w=noise(6, 6, 1, 1), **shapes)
    x = noise(2, 6, 4, 5)
    # The other is the input's.
    assert [layer.kernel for layer in load(model).profile([x])].count("copy") == 2
    assert_matches_peer(model, "cpu", x)


def test_a_plan_may_replace_the_files_shapes(backend):
    model = write("g (float[1, 2, 3] x) => (y) { f = Flatten <axis = 2> (x) y = Trilu(f) }")
    x = noise(4, 2, 5)
    (y,) = load(model, backend, input_shapes={"x": x.shape}).run(None, [x])
    assert_identical(y, np.triu(x.reshape(8, 5)))

"""The layers that rearrange and index tensors, built through the C API, against NumPy."""

import itertools

import numpy as np
import pytest

from c_graphs import LAYOUTS, TYPES, Graph, GraphError, check, encode, in_layout, sample

each_type = pytest.mark.parametrize("kind", [*TYPES, "float64"])
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@each_type
@each_layout
@pytest.mark.parametrize("block", [1, 2, 3])
def test_depth_and_space_trade_blocks_in_dcr_order(kind, layout, block):
    deep = sample([2, 3, 4, 5 * block * block], kind)
    blocks = deep.stored.reshape(2, 3, 4, block, block, 5).transpose(0, 1, 3, 2, 4, 5)
    wide = deep.holding(blocks.reshape(2, 3 * block, 4 * block, 5))
    deep, wide = in_layout(deep, layout), in_layout(wide, layout)
    check(lambda g: g.depth_to_space(g.input(deep), block, layout), wide, is_exact=True)
    check(lambda g: g.space_to_depth(g.input(wide), block, layout), deep, is_exact=True)


def test_depth_can_be_ordered_channel_first():
    deep = counting(1, 2, 3, 8)
    wide = deep.reshape(1, 2, 3, 2, 2, 2).transpose(0, 1, 4, 2, 5, 3).reshape(1, 4, 6, 2)
    for x, y, to_space in [(deep, wide, True), (wide, deep, False)]:
        shuffle = {"block": 2, "to_space": to_space, "channel_major": True}
        check(lambda g, x=x, s=shuffle: g.op("DEPTH_SHUFFLE", [g.input(x)], depth_shuffle=s), y)


@each_type
@each_layout
@pytest.mark.parametrize(
    ("sides", "block", "pads"),
    [([4, 6], [2, 3], [[0, 0], [0, 0]]), ([3, 4], [2, 3], [[1, 2], [2, 0]]), ([5], [4], [[2, 1]])],
)
def test_batches_and_space_trade_padded_blocks(kind, layout, sides, block, pads):
    x = sample([2, *sides, 3], kind)
    padded = np.pad(x.stored, [(0, 0), *pads, (0, 0)], constant_values=x.zero_point)
    places = itertools.product(*([slice(start, None, n) for start in range(n)] for n in block))
    y = x.holding(np.concatenate([padded[:, *place] for place in places]))
    x, y = in_layout(x, layout), in_layout(y, layout)
    for name, source, target in [("space_to_batch", x, y), ("batch_to_space", y, x)]:

        def build(g, name=name, source=source):
            return getattr(g, name)(g.input(source), g.integers(block), g.integers(pads), layout)

        check(build, target, is_exact=True)


def test_crops_at_the_far_edges_and_a_single_spatial_axis():
    check(
        lambda g: g.batch_to_space(g.input(counting(4, 2, 2, 1)), [2, 2], [[0, 1], [0, 1]], 0),
        np.float32([0, 4, 1, 8, 12, 9, 2, 6, 3]).reshape(1, 3, 3, 1),
    )
    check(
        lambda g: g.space_to_batch(g.input(counting(1, 4, 1) + 1), [3], [[1, 1]], 0),
        np.float32([0, 3, 1, 4, 2, 0]).reshape(3, 2, 1),
    )


def strided_slice(g, x, index):
    layer = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink"], 0)
    rows = []
    for bit, part in enumerate(index):
        is_range = isinstance(part, slice)
        layer["ellipsis"] |= (part is ...) << bit
        layer["new_axis"] |= (part is None) << bit
        layer["shrink"] |= isinstance(part, int) << bit
        layer["begin"] |= (is_range and part.start is None) << bit
        layer["end"] |= (is_range and part.stop is None) << bit
        bounds = [part.start, part.stop, part.step] if is_range else [part, None, None]
        rows.append([each if isinstance(each, int) else 1 for each in bounds])
    begin, end, strides = map(g.integers, np.transpose(rows))
    masks = {f"{name}_mask": mask for name, mask in layer.items()}
    return g.strided_slice(g.input(x), {"begin": begin, "end": end, "strides": strides, **masks})


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1:3, 0:4:2, -3:],
        np.s_[::-1, 3:0:-2, :-9:-3],
        np.s_[-1, :, 2],
        np.s_[..., 1],
        np.s_[None, 1, ..., None, -2, None],
        np.s_[2:1, None],
        np.s_[-99:99, 99:-99:-1, ::99],
        np.s_[0, -1, 4],
    ],
    ids=str,
)
def test_strided_slice_indexes_as_numpy_does(index):
    x = counting(3, 4, 5)
    check(lambda g: strided_slice(g, x, index), x[index])


@each_type
def test_a_slice_of_size_minus_one_runs_to_the_end(kind):
    x = sample([1, 4, 4, 3], kind)
    check(
        lambda g: g.slice(g.input(x), g.integers([0, 1, 0, 1]), g.integers([-1, 2, -1, -1])),
        x.holding(x.stored[:, 1:3, :, 1:]),
        is_exact=True,
    )


@pytest.mark.parametrize(("begin", "size"), [(5, 3), (-1, 1), (8, -1), (0, -2)])
def test_a_slice_that_turns_out_to_leave_its_input_fails_the_run(begin, size, backend):
    g = Graph(is_dynamic=True)
    box = g.slice(g.input(counting(7)), g.integers([begin]), g.integers([size]))
    with pytest.raises(GraphError, match=rf"{size} places from {begin} leave axis 0 of \[7\]"):
        g.run([box], backend)


@each_type
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("name", "join"), [("concat", np.concatenate), ("stack", np.stack)])
def test_joining_requantises_to_the_result(kind, axis, name, join):
    parts = [sample([2, 3, 5], kind, -size, size, size) for size in (1, 2, 3)]
    y = encode(join([part.real for part in parts], axis), kind)
    check(lambda g: getattr(g, name)([g.input(part) for part in parts], 3, axis, y), y)


def test_an_empty_input_adds_nothing_to_a_concat():
    x = counting(2, 3)
    check(lambda g: g.concat([g.input(x[:, :0]), g.input(x)], 2, 1, None), x)


@pytest.mark.parametrize(("sizes", "cuts"), [(None, 3), ([1, 0, 5], [1, 1]), ([2, -1, 1], [2, 5])])
@pytest.mark.parametrize("axis", [0, -1])
def test_split_cuts_equal_or_stated_parts(sizes, cuts, axis):
    x = counting(6, 2, 6)
    check(
        lambda g: g.parts("split", 3, g.input(x), axis, sizes and g.integers(sizes)),
        np.split(x, cuts, axis),
    )


@pytest.mark.parametrize("sizes", [None, [2, 2, 2], [4, 4, 0]])
def test_parts_that_turn_out_not_to_fit_fail_the_run(sizes, backend):
    g = Graph(is_dynamic=True)
    parts = g.parts("split", 3, g.input(counting(7)), 0, sizes)
    with pytest.raises(GraphError, match=r"elements of \[7\] do not fill"):
        g.run(parts[-1:], backend)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unstack_drops_its_axis(axis):
    x = counting(2, 3, 4)
    check(lambda g: g.parts("unstack", x.shape[axis], g.input(x), axis), [*np.moveaxis(x, axis, 0)])


@each_type
@pytest.mark.parametrize("axes", [[0], [-1, 1], []], ids=str)
def test_reverse_flips_the_named_axes(kind, axes):
    x = sample([2, 3, 4], kind)
    y = x.holding(np.flip(x.stored, axes))
    check(lambda g: g.reverse(g.input(x), g.integers(axes)), y, is_exact=True)


@pytest.mark.parametrize(("axis", "groups"), [(1, 2), (-1, 3), (3, 1)])
def test_channel_shuffle_interleaves_groups(axis, groups):
    x = counting(2, 4, 3, 6)
    order = np.arange(x.shape[axis]).reshape(groups, -1).T.ravel()
    check(lambda g: g.channel_shuffle(g.input(x), axis, groups), x.take(order, axis))


@pytest.mark.parametrize("value", [np.float32(2.5), np.int32(-7), np.int64(2**60 + 1), np.True_])
def test_fill_repeats_a_scalar(value):
    check(lambda g: g.fill(g.integers([2, 3]), g.input(value)), np.full([2, 3], value))


def test_rank_and_shape_describe_a_tensor():
    x = counting(2, 0, 4)
    check(lambda g: g.rank(g.input(x)), np.int32(3))
    check(lambda g: g.op("SHAPE", [g.input(x)]), np.int64([2, 0, 4]))


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_one_hot_marks_indices_in_range(axis):
    indices = np.int32([[0, 3, -1], [2, 4, 1]])
    y = np.moveaxis(np.where(indices[..., None] == np.arange(4), 5, -2), -1, axis)
    layer = {"on": np.float32(5), "off": np.float32([-2]), "axis": axis}
    check(lambda g: g.one_hot(g.input(indices), {"depth": g.integers(4), **layer}), np.float32(y))


@each_type
@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[[1, 0], [2, 1], [0, 3]], [[3, 2], [0, 0], [17, 11]]], ids=str)
def test_pad_extends_by_any_amount(kind, mode, pads):
    x = sample([1, 3, 4], kind)
    extra = {"constant_values": x.zero_point} if mode == "constant" else {}
    y = x.holding(np.pad(x.stored, pads, mode, **extra))
    pad = {"mode": f"ULNA_PAD_{mode.upper()}"}
    check(lambda g: g.op("PAD", [g.input(x), g.integers(pads)], pad=pad), y, is_exact=True)


@pytest.mark.parametrize(
    "pads", [[[-1, 2], [1, -2]], [[-5, 4], [0, 0]], [[1, 1], [6, -5]]], ids=str
)
def test_negative_pads_crop(pads):
    x = counting(3, 4)
    window = [
        slice(9 - low, 9 + size + high) for size, (low, high) in zip(x.shape, pads, strict=True)
    ]
    y = np.pad(x, 9, constant_values=7)[*window]
    check(lambda g: g.op("PAD", [g.input(x), g.integers(pads), np.float32(7)]), y)


@each_type
@pytest.mark.parametrize(
    ("name", "argument", "oracle"),
    [
        ("TRANSPOSE", [2, 0, 3, 1], np.transpose),
        ("RESHAPE", [4, -1], np.reshape),
        ("TILE", [2, 3, 1, 2], np.tile),
        ("TILE", [1, 1, 0, 1], np.tile),
        ("BROADCAST", [2, 2, 5, 3, 4], np.broadcast_to),
        ("SQUEEZE", (-3,), np.squeeze),
        ("UNSQUEEZE", (0, -1, 3), np.expand_dims),
    ],
)
def test_copies_and_views_move_elements_unchanged(kind, name, argument, oracle):
    x = sample([2, 1, 3, 4], kind)
    y = x.holding(oracle(x.stored, argument))
    check(lambda g: g.op(name, [g.input(x), g.integers(argument)]), y, is_exact=True)


def test_a_zero_in_a_shape_can_keep_a_dimension():
    x = counting(2, 3, 4)
    keep = {"zero_keeps_dimension": True}
    check(lambda g: g.op("RESHAPE", [g.input(x), [0, -1]], reshape=keep), x.reshape(2, 12))


def test_scales_follow_their_axis_through_views_and_transposes():
    x = sample([4, 6], "int8", axis=1)

    def build(g):
        turned = g.op("TRANSPOSE", [g.op("RESHAPE", [x, [2, 2, 6]]), [2, 0, 1]])
        return g.op("CONVERT", [turned], [np.float32(0)])

    check(build, np.float32(x.real.T.reshape(6, 2, 2)))


@each_type
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [[2, 0], [[0, -1, 1], [2, 2, -3]], 1], ids=str)
def test_gather_takes_slices(kind, axis, indices):
    x = sample([3, 5, 4], kind)
    y = x.holding(x.stored.take(indices, axis))
    check(lambda g: g.op("GATHER", [g.input(x), g.integers(indices)], gather={"axis": axis}), y)


def test_gathers_keep_batch_axes_apart():
    x, indices = counting(2, 3, 4), np.int32([[3, 0], [1, 1]])
    y = np.stack([x[batch][:, indices[batch]] for batch in range(2)])
    gather = {"axis": 2, "batch_axes": 1}
    check(lambda g: g.op("GATHER", [g.input(x), g.input(indices)], gather=gather), y)
    y = np.stack([x[0, 2], x[1, 0]])
    check(lambda g: g.op("GATHER_ND", [g.input(x), [[2], [0]]], gather=gather), y)


def test_a_gather_decodes_rows_that_have_their_own_scales():
    table = sample([5, 4], "int8", axis=0)
    check(lambda g: g.op("GATHER", [table, g.integers([3, 1])]), np.float32(table.real[[3, 1]]))


@pytest.mark.parametrize("indices", [[[1], [0]], [[[0, 2]], [[1, -1]]], [1, 2, 3]], ids=str)
def test_gather_nd_takes_what_tuples_name(indices):
    x, indices = counting(2, 3, 4), np.int64(indices)
    check(
        lambda g: g.op("GATHER_ND", [g.input(x), g.input(indices)]), x[*np.moveaxis(indices, -1, 0)]
    )


def test_elements_are_gathered_and_scattered_along_an_axis():
    x, indices = counting(3, 4), np.int64([[3, 0], [-2, 1]])
    taken = np.take_along_axis(x[:2], indices, 1)
    check(lambda g: g.op("GATHER_ELEMENTS", [g.input(x), indices], gather={"axis": 1}), taken)
    y = x.copy()
    np.put_along_axis(y[:2], indices, -taken, 1)
    check(lambda g: g.op("SCATTER_ELEMENTS", [g.input(x), indices, -taken], scatter={"axis": 1}), y)


@pytest.mark.parametrize("kind", ["float32", "int32"])
@pytest.mark.parametrize("function", [None, "add", "subtract", "maximum", "minimum", "multiply"])
def test_scatter_nd_combines_repeated_updates_in_order(kind, function):
    x, updates = counting(3, 2, 4).astype(kind), (counting(3, 4) * 2 - 5).astype(kind)
    indices, y = np.int32([[2, 0], [0, 1], [2, 0]]), x.copy()
    for place, update in zip(indices, updates, strict=True):
        y[*place] = getattr(np, function)(y[*place], update) if function else update
    scatter = {"combines": True, "function": f"ULNA_{function.upper()}"} if function else {}
    check(lambda g: g.op("SCATTER_ND", [*map(g.input, [x, indices, updates])], scatter=scatter), y)


@pytest.mark.parametrize(
    "bounds",
    [
        np.int32([2, 9, 3]),
        np.int64([2**62, 2**62 - 4, -2]),
        np.int32([3, 1, 1]),
        np.float32([0, 1, 0.3]),
    ],
    ids=str,
)
def test_range_stops_short_of_its_limit(bounds):
    y = np.arange(*bounds.tolist()).astype(bounds.dtype)
    check(lambda g: g.op("RANGE", [g.input(bound) for bound in bounds]), y)

/* Makers of views, copies, gathers and scatters. */
#include "support/random/makers.h"
#include "support/trial.h"

ulna_value *add_transpose(generator *g, ulna_value *x) {
    int64_t axes[IMAGE_RANK] = {};
    for (int32_t axis = 0; axis < rank_of(x); axis++) {
        const int32_t other = below(g, axis + 1);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    return ulna_emit_transpose(g->b, x, ulna_emit_integers(g->b, axes, (size_t)rank_of(x)));
}

/* Moves a factor from one axis to another, and may then join the first two. */
ulna_value *add_reshape(generator *g, ulna_value *x) {
    ulna_shape shape = x->tensor.shape;
    if (ulna_shape_count(&shape) == 0) {
        return x;
    }
    const int32_t from = below(g, shape.rank);
    const int64_t factor = shape.dims[from] % 2 == 0 ? 2 : shape.dims[from];
    shape.dims[from] /= factor;
    shape.dims[below(g, shape.rank)] *= factor;
    const int32_t joined = shape.rank > 1 && one_in(g->trial, 3);
    shape.dims[joined] = -1;
    return ulna_emit_reshape(
        g->b, x, ulna_emit_integers(g->b, shape.dims + joined, (size_t)(shape.rank - joined)));
}

ulna_value *add_computed_reshape(generator *g, ulna_value *x) {
    ulna_value *flat = ulna_emit_reshape(g->b, x, ulna_emit_list(g->b, -1));
    ulna_value *sizes[IMAGE_RANK];
    for (int32_t axis = 0; axis < rank_of(x); axis++) {
        sizes[axis] = size_of(x, axis) < 0 || one_in(g->trial, 2)
                          ? ulna_emit_dimension(g->b, x, axis)
                          : ulna_emit_list(g->b, size_of(x, axis));
    }
    flat = add_activation(g, flat);
    return ulna_emit_reshape(g->b, flat, ulna_emit_concat(g->b, 0, sizes, (size_t)rank_of(x)));
}

ulna_value *add_concat(generator *g, ulna_value *x) {
    const int32_t axis = one_in(g->trial, 2) ? rank_of(x) - 1 : below(g, rank_of(x));
    ulna_value *parts[] = {partner(g, x, axis), x, nullptr};
    const size_t count = 2 + one_in(g->trial, 3);
    if (!may_grow(g, x, 3) || reckoned_count(g, parts[0]) > g->most_elements / 3) {
        return x;
    }
    if (count == 3) {
        parts[2] =
            one_in(g->trial, 2) ? add_activation(g, x) : ulna_emit_slice(g->b, x, axis, 0, 0);
    }
    return ulna_emit_concat(g->b, axis - rank_of(x) * below(g, 2), parts, count);
}

ulna_value *add_slice(generator *g, ulna_value *x) {
    const int32_t axis = any_axis(g, x);
    const int64_t size = ulna_max(size_of(x, axis), 1);
    const int64_t step = RANDOM_CHOICE(g->trial, 1, 1, 1, 2, -1, -2);
    const int64_t first = below(g, (size + 1) / 2);
    const int64_t end = one_in(g->trial, 2) ? INT64_MAX : first + 1 + below(g, size);
    return ulna_emit(g->b, ULNA_OP_SLICE, nullptr,
                     ULNA_VALUES(x, ulna_emit_list(g->b, step > 0 ? first : -1 - first),
                                 ulna_emit_list(g->b, step > 0 ? end : -1 - end),
                                 ulna_emit_list(g->b, axis), ulna_emit_list(g->b, step)),
                     nullptr);
}

ulna_value *add_nothing(generator *g, ulna_value *x) {
    return ulna_emit_slice(g->b, x, any_axis(g, x), 1, 1);
}

ulna_value *add_pad(generator *g, ulna_value *x) {
    if (!may_grow(g, x, 2)) {
        return x;
    }
    const bool is_plain = reckoned_count(g, x) == 0 || !one_in(g->trial, 3);
    const ulna_attributes pad = {
        .pad = {is_plain
                    ? ULNA_PAD_CONSTANT
                    : (ulna_pad_mode)random_integer(g->trial, ULNA_PAD_REFLECT, ULNA_PAD_WRAP)}};
    const bool is_spatial = !one_in(g->trial, 3);
    const int32_t channel_axis = g->is_planar ? 1 : rank_of(x) - 1;
    int64_t pads[2 * IMAGE_RANK] = {};
    for (int32_t side = 0; side < 2 * rank_of(x); side++) {
        const int32_t axis = side / 2;
        const int32_t lowest = size_of(x, axis) > 3 && one_in(g->trial, 4) ? -1 : 0;
        const bool stays = (is_spatial && (axis == 0 || axis == channel_axis)) ||
                           (pad.pad.mode == ULNA_PAD_REFLECT && size_of(x, axis) < 2);
        pads[side] = stays ? 0 : lowest + below(g, 2);
    }
    ulna_value *value = one_in(g->trial, 4) ? ulna_emit_scalar(g->b, -1, &x->tensor) : nullptr;
    return ulna_emit(g->b, ULNA_OP_PAD, &pad,
                     ULNA_VALUES(x, ulna_emit_integers(g->b, pads, 2 * (size_t)rank_of(x)), value),
                     nullptr);
}

ulna_value *add_tile(generator *g, ulna_value *x) {
    int64_t repeats[IMAGE_RANK] = {1, 1, 1, 1};
    const int32_t axis = below(g, rank_of(x));
    repeats[axis] = 2 + below(g, 2);
    const ulna_op op = size_of(x, axis) == 1 ? ULNA_OP_BROADCAST : ULNA_OP_TILE;
    return may_grow(g, x, repeats[axis])
               ? ulna_emit(g->b, op, nullptr,
                           ULNA_VALUES(x, ulna_emit_integers(g->b, repeats, (size_t)rank_of(x))),
                           nullptr)
               : x;
}

ulna_value *add_depth_shuffle(generator *g, ulna_value *x) {
    const bool to_space = size_of(x, 3) % 4 == 0 && !one_in(g->trial, 3);
    const ulna_attributes shuffle = {.depth_shuffle = {2, to_space, one_in(g->trial, 2)}};
    const bool suits =
        to_space ? may_grow(g, x, 1) : size_of(x, 1) % 2 == 0 && size_of(x, 2) % 2 == 0;
    return suits ? ulna_emit(g->b, ULNA_OP_DEPTH_SHUFFLE, &shuffle, &x, 1, nullptr) : x;
}

ulna_value *add_gather(generator *g, ulna_value *x) {
    const ulna_attributes gather = {.gather = {any_axis(g, x)}};
    const int64_t size = ulna_max(size_of(x, gather.gather.axis), 1);
    ulna_shape shape = DIMS(1 + below(g, size));
    ulna_op op = ULNA_OP_GATHER;
    if (ulna_shape_is_known(&x->tensor.shape) && one_in(g->trial, 3)) {
        op = ULNA_OP_GATHER_ELEMENTS;
        shape = x->tensor.shape;
    }
    ulna_value *indices = integers_between(g, shape, -size, size - 1, one_in(g->trial, 2));
    return ulna_emit(g->b, op, &gather, ULNA_VALUES(x, indices), nullptr);
}

/* Replaces one slice of the first axis by a function of the first slice, or combines the two. */
ulna_value *add_scatter(generator *g, ulna_value *x) {
    const int64_t size = ulna_max(size_of(x, 0), 1);
    const ulna_attributes scatter = {.scatter = {0, one_in(g->trial, 2), ULNA_MAXIMUM}};
    ulna_value *indices = integers_between(g, DIMS(1, 1), -size, size - 1, one_in(g->trial, 2));
    ulna_value *updates = apply(g->b, ULNA_NEGATE, ulna_emit_slice(g->b, x, 0, 0, 1));
    return ulna_emit(g->b, ULNA_OP_SCATTER_ND, &scatter, ULNA_VALUES(x, indices, updates), nullptr);
}

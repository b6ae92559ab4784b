/* The algebra of transposes. */
#include "passes/permutation.h"

#include <string.h>

ulna_value *ulna_match_transpose(const ulna_value *value, ulna_permutation *permutation) {
    const ulna_node *node = ulna_made_by(value, ULNA_OP_TRANSPOSE);
    size_t count = 0;
    if (node == nullptr || ulna_rank_of(node->inputs[0]) == ULNA_UNKNOWN ||
        ulna_has_many_scales(&value->tensor) ||
        !ulna_match_integers(node->inputs[1], permutation->axes, ULNA_MAX_RANK, &count)) {
        return nullptr;
    }
    permutation->rank = (int32_t)count;
    for (size_t index = 0; index < count; index++) {
        permutation->axes[index] = ulna_positive_axis(permutation->axes[index], permutation->rank);
    }
    return node->inputs[0];
}

static bool factorize(ulna_shape before, ulna_shape after, const ulna_permutation *permutation,
                      ulna_factors *factors) {
    int32_t from = 0;
    int32_t to = 0;
    factors->count = 0;
    while (from < before.rank && to < after.rank) {
        const int64_t size = ulna_min(before.dims[from], after.dims[to]);
        if (before.dims[from] % size != 0 || after.dims[to] % size != 0 ||
            (size > 1 && factors->count == ULNA_MAX_RANK)) {
            return false;
        }
        if (size > 1) {
            factors->list[factors->count++] = (ulna_factor){
                size, .source_axis = (int32_t)permutation->axes[from], .result_axis = to};
        }
        before.dims[from] /= size;
        after.dims[to] /= size;
        from += before.dims[from] == 1;
        to += after.dims[to] == 1;
    }
    return true;
}

ulna_value *ulna_match_factors(const ulna_value *value, ulna_factors *factors) {
    if (!ulna_is_reshaping(value->producer)) {
        return nullptr;
    }
    const ulna_value *before = value->producer->inputs[0];
    ulna_permutation permutation;
    ulna_value *source = ulna_match_transpose(before, &permutation);
    if (source == nullptr || ulna_sole_reader(before) == nullptr ||
        ulna_shape_count(&before->tensor.shape) == 0 ||
        ulna_shape_count(&value->tensor.shape) == 0 ||
        !factorize(before->tensor.shape, value->tensor.shape, &permutation, factors)) {
        return nullptr;
    }
    int32_t place = 0;
    for (int32_t axis = 0; axis < permutation.rank; axis++) {
        for (int32_t index = 0; index < factors->count; index++) {
            if (factors->list[index].source_axis == axis) {
                factors->list[index].source_place = place++;
            }
        }
    }
    return source;
}

bool ulna_same_permutation(const ulna_permutation *a, const ulna_permutation *b) {
    return a->rank == b->rank && memcmp(a->axes, b->axes, (size_t)a->rank * sizeof(int64_t)) == 0;
}

ulna_permutation ulna_identity_permutation(int32_t rank) {
    ulna_permutation identity = {.rank = rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        identity.axes[axis] = axis;
    }
    return identity;
}

ulna_permutation ulna_inverse_permutation(const ulna_permutation *permutation) {
    ulna_permutation inverse = {.rank = permutation->rank};
    for (int32_t axis = 0; axis < permutation->rank; axis++) {
        inverse.axes[permutation->axes[axis]] = axis;
    }
    return inverse;
}

bool ulna_moves_nothing(const ulna_permutation *permutation, const ulna_shape *source) {
    int64_t previous = -1;
    for (int32_t axis = 0; axis < permutation->rank; axis++) {
        const int64_t from = permutation->axes[axis];
        if (source->dims[from] == 1) {
            continue;
        }
        if (from < previous) {
            return false;
        }
        previous = from;
    }
    return true;
}

ulna_value *ulna_emit_axes(ulna_rewriter *rewriter, const ulna_permutation *permutation) {
    return ulna_emit_integers(&rewriter->builder, permutation->axes, (size_t)permutation->rank);
}

ulna_value *ulna_emit_permuted(ulna_rewriter *rewriter, ulna_value *x,
                               const ulna_permutation *permutation) {
    return ulna_emit_transpose(&rewriter->builder, x, ulna_emit_axes(rewriter, permutation));
}

ulna_value *ulna_emit_factors(ulna_rewriter *rewriter, ulna_value *source,
                              const ulna_factors *factors, const ulna_permutation *order,
                              const ulna_shape *shape) {
    ulna_shape split = {.rank = factors->count};
    ulna_permutation whole = {};
    for (int32_t axis = 0; axis < order->rank; axis++) {
        for (int32_t index = 0; index < factors->count; index++) {
            const ulna_factor *factor = &factors->list[index];
            if (factor->result_axis == order->axes[axis]) {
                split.dims[factor->source_place] = factor->size;
                whole.axes[whole.rank++] = factor->source_place;
            }
        }
    }
    ulna_value *moved =
        ulna_emit_permuted(rewriter, ulna_emit_reshape_to(rewriter, source, &split), &whole);
    return ulna_emit_reshape_to(rewriter, moved, shape);
}

/* Dropping the axes of size 1 and adding them elsewhere needs no other dimension to be known. */
ulna_value *ulna_emit_permuted_view(ulna_rewriter *rewriter, ulna_value *x,
                                    const ulna_permutation *permutation) {
    int64_t dropped[ULNA_MAX_RANK];
    int64_t added[ULNA_MAX_RANK];
    size_t count = 0;
    for (int32_t axis = 0; axis < permutation->rank; axis++) {
        if (x->tensor.shape.dims[permutation->axes[axis]] == 1) {
            dropped[count] = permutation->axes[axis];
            added[count++] = axis;
        }
    }
    if (count == 0) {
        return x;
    }
    ulna_builder *builder = &rewriter->builder;
    ulna_value *bare =
        ulna_emit(builder, ULNA_OP_SQUEEZE, nullptr,
                  ULNA_VALUES(x, ulna_emit_integers(builder, dropped, count)), nullptr);
    return ulna_emit(builder, ULNA_OP_UNSQUEEZE, nullptr,
                     ULNA_VALUES(bare, ulna_emit_integers(builder, added, count)), nullptr);
}

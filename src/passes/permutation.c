/* The algebra of transposes. */
#include "passes/permutation.h"

#include <string.h>

ulna_value *ulna_match_transpose(const ulna_value *value, ulna_permutation *permutation) {
    const ulna_node *node = ulna_made_by(value, ULNA_OP_TRANSPOSE);
    size_t count = 0;
    if (node == NULL || ulna_rank_of(node->inputs[0]) == ULNA_UNKNOWN ||
        ulna_has_many_scales(&value->tensor) ||
        !ulna_match_integers(node->inputs[1], permutation->axes, ULNA_MAX_RANK, &count)) {
        return NULL;
    }
    permutation->rank = (int32_t)count;
    for (size_t index = 0; index < count; index++) {
        permutation->axes[index] = ulna_positive_axis(permutation->axes[index], permutation->rank);
    }
    return node->inputs[0];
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
    ulna_value *bare = ulna_emit(builder, ULNA_OP_SQUEEZE, NULL,
                                 ULNA_VALUES(x, ulna_emit_integers(builder, dropped, count)), NULL);
    return ulna_emit(builder, ULNA_OP_UNSQUEEZE, NULL,
                     ULNA_VALUES(bare, ulna_emit_integers(builder, added, count)), NULL);
}

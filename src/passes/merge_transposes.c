/* merge-transposes: two transposes become one, even with a reshape between them. */
#include "passes/permutation.h"

/* A factor of the element count that lies within one axis on each side of a reshape. */
typedef struct factor {
    int64_t size;
    int32_t axis_before;
    int32_t axis_after;
} factor;

typedef struct factors {
    int32_t count;
    factor list[ULNA_MAX_RANK];
} factors;

/* Fails where the reshape does more than split and join axes, or there are too many factors. */
static bool factorize(ulna_shape before, ulna_shape after, factors *found) {
    int32_t from = 0;
    int32_t to = 0;
    found->count = 0;
    while (from < before.rank && to < after.rank) {
        const int64_t size = ulna_min(before.dims[from], after.dims[to]);
        if (before.dims[from] % size != 0 || after.dims[to] % size != 0 ||
            (size > 1 && found->count == ULNA_MAX_RANK)) {
            return false;
        }
        if (size > 1) {
            found->list[found->count++] = (factor){size, from, to};
        }
        before.dims[from] /= size;
        after.dims[to] /= size;
        from += before.dims[from] == 1;
        to += after.dims[to] == 1;
    }
    return true;
}

/* Splits the source into the factors, moves those, and joins them into the result's axes. */
static ulna_value *move_factors(ulna_rewriter *rewriter, ulna_value *source, const factors *found,
                                const ulna_permutation *first, const ulna_permutation *second) {
    ulna_shape split = {0};
    int64_t places[ULNA_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < first->rank; axis++) {
        for (int32_t index = 0; index < found->count; index++) {
            if (first->axes[found->list[index].axis_before] == axis) {
                places[index] = split.rank;
                split.dims[split.rank++] = found->list[index].size;
            }
        }
    }
    ulna_permutation whole = {0};
    for (int32_t axis = 0; axis < second->rank; axis++) {
        for (int32_t index = 0; index < found->count; index++) {
            if (found->list[index].axis_after == second->axes[axis]) {
                whole.axes[whole.rank++] = places[index];
            }
        }
    }
    return ulna_emit_permuted(rewriter, ulna_emit_reshape_to(rewriter, source, &split), &whole);
}

static ulna_value *merge_across_reshape(ulna_rewriter *rewriter, const ulna_node *node,
                                        const ulna_permutation *second) {
    const ulna_value *after = node->inputs[0];
    if (!ulna_is_reshaping(after->producer) || ulna_sole_reader(after) == NULL) {
        return NULL;
    }
    const ulna_value *before = after->producer->inputs[0];
    ulna_permutation first;
    ulna_value *source = ulna_match_transpose(before, &first);
    factors found;
    if (source == NULL || ulna_sole_reader(before) == NULL ||
        ulna_shape_count(&before->tensor.shape) == 0 ||
        ulna_shape_count(&after->tensor.shape) == 0 ||
        !factorize(before->tensor.shape, after->tensor.shape, &found)) {
        return NULL;
    }
    return ulna_emit_reshape_to(rewriter, move_factors(rewriter, source, &found, &first, second),
                                &ulna_output(node, 0)->shape);
}

ulna_value *ulna_merge_transposes(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_permutation second;
    if (ulna_match_transpose(node->outputs[0], &second) == NULL) {
        return NULL;
    }
    ulna_permutation first;
    ulna_value *source = ulna_match_transpose(node->inputs[0], &first);
    if (source == NULL) {
        return merge_across_reshape(rewriter, node, &second);
    }
    ulna_permutation whole = {.rank = second.rank};
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        whole.axes[axis] = first.axes[second.axes[axis]];
    }
    const ulna_permutation identity = ulna_identity_permutation(whole.rank);
    return ulna_same_permutation(&whole, &identity) ? source
                                                    : ulna_emit_permuted(rewriter, source, &whole);
}

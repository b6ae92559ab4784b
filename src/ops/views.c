/* REINTERPRET, RESHAPE, SQUEEZE and UNSQUEEZE: the same bytes, described anew. */
#include "ops/catalog.h"
#include "ops/checks.h"

static ulna_status infer_reinterpret(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    ulna_tensor *y = ulna_output(node, 0);
    const int64_t old_bits = (int64_t)ulna_traits(x->type)->bits;
    const int64_t new_bits = (int64_t)ulna_traits(y->type)->bits;
    y->shape = x->shape;
    if (old_bits == new_bits) {
        return ULNA_OK;
    }
    ULNA_TRY(ulna_check_rank(x, 1, ULNA_MAX_RANK, "a tensor that changes width", error));
    int64_t *last = &y->shape.dims[y->shape.rank - 1];
    if (old_bits > new_bits) {
        *last = ulna_dimension_product(*last, old_bits / new_bits);
        return ULNA_OK;
    }
    return ulna_divide_dimension(last, new_bits / old_bits, "the last dimension", error);
}

/* An axis with a scale for each slice survives if one of its size has as much inside it. */
static ulna_status keep_encoding(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_shape *shape = &ulna_output(node, 0)->shape;
    const int32_t old_axis = x->quantization.axis;
    int32_t new_axis = ULNA_UNKNOWN;
    if (x->quantization.count > 1 && ulna_shape_is_known(&x->shape) && ulna_shape_is_known(shape)) {
        ULNA_TRY(ulna_tensor_validate(&(ulna_tensor){.shape = *shape}, error));
        const size_t inner = ulna_shape_span(&x->shape, old_axis + 1, x->shape.rank);
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            if (shape->dims[axis] == x->shape.dims[old_axis] &&
                ulna_shape_span(shape, axis + 1, shape->rank) == inner) {
                new_axis = axis;
            }
        }
    }
    return ulna_keep_encoding(node, new_axis, error);
}

/* Puts x's dimensions in place of zeros, if asked, and 1 in place of the -1, whose axis it gives.
 */
static ulna_status settle_sizes(const ulna_node *node, ulna_list *sizes, int32_t *free_axis,
                                uint32_t *kept, ulna_error *error) {
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    for (int32_t axis = 0; axis < sizes->count; axis++) {
        if (sizes->values[axis] == -1) {
            if (*free_axis != ULNA_UNKNOWN) {
                return ulna_refuse(error, "only one dimension may be -1");
            }
            *free_axis = axis;
            sizes->values[axis] = 1;
        } else if (sizes->values[axis] == 0 && node->attributes.reshape.zero_keeps_dimension) {
            const bool has_rank = old->rank != ULNA_UNKNOWN;
            ULNA_TRY(has_rank ? ulna_check_axis(axis, old->rank, error) : ULNA_OK);
            const bool is_known = has_rank && old->dims[axis] != ULNA_UNKNOWN;
            sizes->values[axis] = is_known ? old->dims[axis] : 1;
            *kept |= is_known ? 0 : 1U << axis;
        }
    }
    return ULNA_OK;
}

/* Of the dimensions that are known and not 0. As in TensorFlow, they settle an empty tensor's -1.
 */
static int64_t product_of_extents(const ulna_shape *shape) {
    int64_t product = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        product = ulna_dimension_product(product, ulna_max(shape->dims[axis], 1));
    }
    return product;
}

static ulna_status reshape(const ulna_node *node, ulna_list sizes, ulna_error *error) {
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    int32_t free_axis = ULNA_UNKNOWN;
    uint32_t kept = 0; /* unknown dimensions, which count as 1 on both sides */
    ULNA_TRY(settle_sizes(node, &sizes, &free_axis, &kept, error));
    ULNA_TRY(ulna_list_to_shape(&sizes, shape, error));
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        count = ulna_dimension_product(count, shape->dims[axis]);
        shape->dims[axis] =
            kept >> axis & 1U || axis == free_axis ? ULNA_UNKNOWN : shape->dims[axis];
    }
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    const ulna_shape rest = ulna_reduce_shape(old, kept, false);
    if (old->rank == ULNA_UNKNOWN || !ulna_shape_is_known(&rest)) {
        return ULNA_OK;
    }
    int64_t old_count = (int64_t)ulna_shape_count(&rest);
    if (free_axis != ULNA_UNKNOWN && count == 0 && old_count == 0) {
        count = product_of_extents(shape);
        old_count = product_of_extents(&rest);
    }
    if (free_axis == ULNA_UNKNOWN ? old_count != count && kept == 0
                                  : count == 0 || old_count % count != 0) {
        return ulna_refuse(error, "the elements of %s do not fill shape %s",
                           ulna_shape_format(old).text, ulna_shape_format(shape).text);
    }
    if (free_axis != ULNA_UNKNOWN) {
        shape->dims[free_axis] = old_count / count;
    }
    return ULNA_OK;
}

static ulna_status infer_reshape(const ulna_node *node, ulna_error *error) {
    ulna_list sizes;
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_RANK, &sizes, error));
    ulna_output(node, 0)->shape = ulna_unknown_shape(sizes.count);
    if (sizes.is_known) {
        ULNA_TRY(reshape(node, sizes, error));
    }
    return keep_encoding(node, error);
}

static ulna_status squeeze(const ulna_node *node, const ulna_list *axes, ulna_error *error) {
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    const bool drops_all = ulna_input(node, 1) == nullptr;
    if (drops_all && !ulna_shape_is_known(old)) {
        return ULNA_OK;
    }
    uint32_t mask = 0;
    ULNA_TRY(ulna_list_to_mask(axes, old->rank, &mask, error));
    for (int32_t axis = 0; axis < old->rank; axis++) {
        if (mask >> axis & 1U && !ulna_dimensions_agree(old->dims[axis], 1)) {
            return ulna_refuse(error, "axis %" PRId32 " has size %" PRId64 ", so cannot be dropped",
                               axis, old->dims[axis]);
        }
        mask |= drops_all && old->dims[axis] == 1 ? 1U << axis : 0;
    }
    ulna_output(node, 0)->shape = ulna_reduce_shape(old, mask, false);
    return ULNA_OK;
}

static ulna_status infer_squeeze(const ulna_node *node, ulna_error *error) {
    ulna_list axes;
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_RANK, &axes, error));
    if (axes.is_known) {
        ULNA_TRY(squeeze(node, &axes, error));
    }
    return keep_encoding(node, error);
}

static ulna_status infer_unsqueeze(const ulna_node *node, ulna_error *error) {
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    ulna_list axes;
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_RANK, &axes, error));
    if (old->rank + axes.count > ULNA_MAX_RANK) {
        return ulna_refuse(error, "the result would have more than %d axes", ULNA_MAX_RANK);
    }
    *shape = ulna_unknown_shape(axes.count == ULNA_UNKNOWN ? ULNA_UNKNOWN : old->rank + axes.count);
    if (axes.is_known) {
        uint32_t mask = 0;
        ULNA_TRY(ulna_distinct_axes(&axes, shape->rank, &mask, error));
        const int64_t *next = old->dims;
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            shape->dims[axis] = mask >> axis & 1U ? 1 : *next++;
        }
    }
    return keep_encoding(node, error);
}

const ulna_primitive ulna_reinterpret_primitive = {
    .name = "REINTERPRET",
    .required_inputs = 1,
    .most_inputs = 1,
    .is_view = true,
    .infer = infer_reinterpret,
};

const ulna_primitive ulna_reshape_primitive = {
    .name = "RESHAPE",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .is_view = true,
    .takes_unknown_ranks = true,
    .infer = infer_reshape,
};

const ulna_primitive ulna_squeeze_primitive = {
    .name = "SQUEEZE",
    .required_inputs = 1,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .is_view = true,
    .infer = infer_squeeze,
};

const ulna_primitive ulna_unsqueeze_primitive = {
    .name = "UNSQUEEZE",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .is_view = true,
    .infer = infer_unsqueeze,
};

/* fold-pads: a PAD before a convolution or pool becomes its padding, and a crop after a convolution
 * takes some of its padding away. */
#include <math.h>

#include "passes/patterns.h"

enum { PAD_SIZES = 1, PAD_VALUE = 2 };

/* The constant pads of an image, if they leave its batches and channels alone. */
static bool match_spatial_pads(const ulna_node *pad, ulna_window *pads) {
    const int32_t rank = ulna_rank_of(pad->outputs[0]);
    int64_t sizes[2 * ULNA_MAX_RANK];
    size_t count = 0;
    if (rank < 3 || rank > ULNA_MAX_SPATIAL_RANK + 2 ||
        !ulna_match_integers(pad->inputs[PAD_SIZES], sizes, 2 * (size_t)rank, &count) ||
        count != 2 * (size_t)rank) {
        return false;
    }
    *pads = (ulna_window){};
    for (int32_t axis = 0; axis < rank; axis++) {
        const bool is_spatial = axis > 0 && axis < rank - 1;
        const int64_t most = is_spatial ? INT16_MAX : 0;
        if (ulna_max(sizes[2 * axis], sizes[2 * axis + 1]) > most ||
            ulna_min(sizes[2 * axis], sizes[2 * axis + 1]) < -most) {
            return false;
        }
        if (is_spatial) {
            pads->before[axis - 1] = (int32_t)sizes[2 * axis];
            pads->after[axis - 1] = (int32_t)sizes[2 * axis + 1];
        }
    }
    return true;
}

/* Adds pads that all have the given sign to a window, whose own must not fall below 0. */
static bool add_pads(ulna_window *window, const ulna_window *pads, int32_t sign) {
    for (size_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        if (pads->before[axis] * sign < 0 || pads->after[axis] * sign < 0 ||
            !ulna_checked_add(window->before[axis], pads->before[axis], &window->before[axis]) ||
            !ulna_checked_add(window->after[axis], pads->after[axis], &window->after[axis]) ||
            window->before[axis] < 0 || window->after[axis] < 0) {
            return false;
        }
    }
    return window->padding == ULNA_PADDING_EXPLICIT;
}

/* NaN where it is not constant. */
static double padding_value(const ulna_node *pad) {
    const ulna_tensor *value = ulna_input(pad, PAD_VALUE);
    if (value == nullptr) {
        return 0;
    }
    return value->data == nullptr ? NAN : ulna_tensor_get(value, 0);
}

/* Whether no element of the padded tensor is below the padding, so that a maximum never sees it. */
static bool pads_with_least(const ulna_node *pad) {
    const ulna_tensor *x = ulna_input(pad, 0);
    const double value = padding_value(pad);
    if (!ulna_is_float(x)) {
        const double steps = (double)ulna_traits(x->type)->lowest - ulna_zero_point(x, 0);
        return value < (steps + 0.5) * ulna_scale(x, 0);
    }
    const ulna_node *clamp = ulna_match_unary(pad->inputs[0], ULNA_CLAMP);
    return value == -INFINITY || (clamp != nullptr && value <= clamp->attributes.unary.alpha &&
                                  value <= clamp->attributes.unary.beta);
}

static bool pad_pool(ulna_pool_attributes *pool, const ulna_node *pad, const ulna_window *pads) {
    const int32_t spatial_rank = ulna_rank_of(pad->outputs[0]) - 2;
    const bool is_alike =
        pool->pooling == ULNA_POOL_MAXIMUM
            ? pads_with_least(pad)
            : padding_value(pad) == 0 &&
                  (pool->counts_padding || ulna_is_unpadded(&pool->window, spatial_rank));
    if (!is_alike || pool->round_up || !add_pads(&pool->window, pads, 1)) {
        return false;
    }
    pool->counts_padding = pool->pooling != ULNA_POOL_MAXIMUM;
    /* Each window must still touch the image. */
    for (int32_t axis = 0; axis < spatial_rank; axis++) {
        if (pool->window.dilations[axis] > 1 || pool->window.before[axis] >= pool->size[axis] ||
            pool->window.after[axis] >= pool->size[axis]) {
            return false;
        }
    }
    return true;
}

static ulna_value *fold_pad(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_node *pad = ulna_made_by(node->inputs[0], ULNA_OP_PAD);
    ulna_window pads;
    if (pad == nullptr || pad->attributes.pad.mode != ULNA_PAD_CONSTANT ||
        ulna_shape_count(&ulna_input(pad, 0)->shape) == 0 ||
        ulna_has_many_scales(ulna_input(pad, 0)) || !match_spatial_pads(pad, &pads)) {
        return nullptr;
    }
    ulna_remake layer = ulna_remake_of(node);
    layer.inputs[0] = pad->inputs[0];
    const bool is_folded =
        node->op == ULNA_OP_POOL
            ? pad_pool(&layer.attributes.pool, pad, &pads)
            : padding_value(pad) == 0 && add_pads(&layer.attributes.convolution.window, &pads, 1);
    return is_folded ? ulna_emit_remake(rewriter, &layer) : nullptr;
}

static ulna_value *fold_crop(ulna_rewriter *rewriter, const ulna_node *crop) {
    const ulna_node *activation = ulna_made_only_by(crop->inputs[0], ULNA_OP_UNARY);
    const ulna_node *convolution = ulna_made_only_by(
        activation == nullptr ? crop->inputs[0] : activation->inputs[0], ULNA_OP_CONVOLUTION);
    ulna_window pads;
    if (convolution == nullptr || ulna_shape_count(&ulna_output(crop, 0)->shape) == 0 ||
        !match_spatial_pads(crop, &pads)) {
        return nullptr;
    }
    ulna_remake layer = ulna_remake_of(convolution);
    ulna_window *window = &layer.attributes.convolution.window;
    for (size_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        if (window->strides[axis] > 1) {
            return nullptr;
        }
    }
    if (!add_pads(window, &pads, -1)) {
        return nullptr;
    }
    ulna_value *cropped = ulna_emit_remake(rewriter, &layer);
    return activation == nullptr ? cropped : ulna_emit_on(rewriter, activation, cropped);
}

ulna_value *ulna_fold_pads(ulna_rewriter *rewriter, const ulna_node *node) {
    return node->op == ULNA_OP_PAD ? fold_crop(rewriter, node) : fold_pad(rewriter, node);
}

/* PAD: x cropped by its negative pads, then extended by its positive ones.
 *
 * The kept part is copied first. The margins then grow from it one axis at a time, innermost first,
 * so that corners come from margins that are already there.
 */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

enum { PADS = 1, VALUE };

/* Along one axis: how much of x is kept, and where that starts in x and in the result. */
typedef struct kept_part {
    int64_t size;
    int64_t source;
    int64_t target;
} kept_part;

static kept_part keep(int64_t old_size, int64_t new_size, int64_t before) {
    const int64_t source = ulna_clamp(-before, 0, old_size);
    const int64_t target = ulna_clamp(before, 0, new_size);
    return (kept_part){ulna_min(old_size - source, new_size - target), source, target};
}

static ulna_status pad_dimension(int64_t *size, const int64_t pads[2], ulna_pad_mode mode,
                                 ulna_error *error) {
    for (size_t side = 0; side < 2; side++) {
        if (pads[side] < -ULNA_MAX_ELEMENTS || pads[side] > ULNA_MAX_ELEMENTS) {
            return ulna_refuse(error, "the pad %" PRId64 " is too large", pads[side]);
        }
    }
    if (*size == ULNA_UNKNOWN) {
        return ULNA_OK;
    }
    const int64_t padded = *size + pads[0] + pads[1];
    if (padded < 0) {
        return ulna_refuse(error,
                           "pads %" PRId64 " and %" PRId64 " crop more than %" PRId64 " places",
                           pads[0], pads[1], *size);
    }
    if (mode != ULNA_PAD_CONSTANT && padded > 0 && keep(*size, padded, pads[0]).size == 0) {
        return ulna_refuse(error, "an empty axis can be padded only with a constant");
    }
    *size = padded;
    return ULNA_OK;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_pad_mode mode = node->attributes.pad.mode;
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    ulna_list pads;
    ULNA_TRY(ulna_check_choice(mode, ULNA_PAD_WRAP, "pad mode", error));
    ULNA_TRY(ulna_read_list(node, PADS, ULNA_MAX_LIST, &pads, error));
    ULNA_TRY(ulna_check_list_length(&pads, 2 * x->shape.rank, "the pads", error));
    ULNA_TRY(ulna_check_single(ulna_input(node, VALUE), "the value", error));
    ULNA_TRY(ulna_check_same_encoding(ulna_input(node, VALUE), x, "the value", error));
    *shape = pads.is_known ? x->shape : ulna_unknown_shape(x->shape.rank);
    for (size_t axis = 0; pads.is_known && axis < (size_t)shape->rank; axis++) {
        ULNA_TRY(pad_dimension(&shape->dims[axis], &pads.values[2 * axis], mode, error));
    }
    return ulna_keep_encoding(node, ULNA_UNKNOWN, error);
}

/* One side of one axis. */
typedef struct margin {
    ulna_copy slab; /* the output onto itself, at place 0 of the axis */
    int32_t axis;
    int64_t outwards; /* -1 or 1 */
    int64_t edge;     /* the outermost place that is filled */
    int64_t filled;   /* places from there inwards, to the kept part's far side */
    int64_t missing;
} margin;

/* Fills the next `count` places. Their lowest comes from `source`, and the rest in steps of `step`.
 */
static ulna_copy extend(margin *side, int64_t count, int64_t source, int64_t step) {
    ulna_copy copy = side->slab;
    ulna_copy_axis *axis = &copy.axes[side->axis];
    const int64_t lowest = side->outwards > 0 ? side->edge + 1 : side->edge - count;
    copy.source_offset += source * axis->target_stride;
    copy.target_offset += lowest * axis->target_stride;
    axis->size = count;
    axis->source_stride = step * axis->target_stride;
    side->edge += side->outwards * count;
    side->filled += count;
    side->missing -= count;
    return copy;
}

static ulna_copy extend_by_constant(margin *side, bool has_value) {
    ulna_copy copy = extend(side, side->missing, 0, 0);
    copy.source = has_value ? VALUE : ULNA_COPY_FROM_ZERO;
    copy.source_offset = 0;
    for (int32_t axis = 0; axis < copy.rank; axis++) {
        copy.axes[axis].source_stride = 0;
    }
    return copy;
}

/* Mirroring or repeating all that is filled doubles it, so even a vast margin takes few copies. */
static ulna_copy extend_by_copy(margin *side, ulna_pad_mode mode) {
    const int64_t skipped = mode == ULNA_PAD_REFLECT;
    if (mode == ULNA_PAD_EDGE || side->filled == 1) {
        return extend(side, side->missing, side->edge, 0);
    }
    const int64_t count = ulna_min(side->missing, side->filled - skipped);
    const bool is_after = side->outwards > 0;
    if (mode == ULNA_PAD_WRAP) {
        return extend(side, count,
                      side->edge + (is_after ? 1 - side->filled : side->filled - count), 1);
    }
    return extend(side, count, side->edge + (is_after ? -skipped : skipped + count - 1), -1);
}

static void fill_margin(const ulna_node *node, margin side, ulna_copy_sink *sink) {
    const ulna_pad_mode mode = node->attributes.pad.mode;
    while (side.missing > 0) {
        const ulna_copy copy = mode == ULNA_PAD_CONSTANT
                                   ? extend_by_constant(&side, ulna_input(node, VALUE) != nullptr)
                                   : extend_by_copy(&side, mode);
        ulna_emit_copy(sink, &copy);
    }
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    const ulna_shape *shape = &ulna_output(node, 0)->shape;
    const ulna_list pads = ulna_list_of(node, PADS);
    kept_part kept[ULNA_MAX_RANK];
    ulna_copy middle = ulna_block_copy(old, old, shape);
    ulna_copy slab = ulna_block_copy(shape, shape, shape);
    for (size_t axis = 0; axis < (size_t)shape->rank; axis++) {
        kept[axis] = keep(old->dims[axis], shape->dims[axis], pads.values[2 * axis]);
        middle.axes[axis].size = kept[axis].size;
        slab.axes[axis].size = kept[axis].size;
        middle.source_offset += kept[axis].source * middle.axes[axis].source_stride;
        middle.target_offset += kept[axis].target * middle.axes[axis].target_stride;
    }
    ulna_emit_copy(sink, &middle);
    slab.source = ULNA_COPY_FROM_OUTPUT;
    slab.target_offset = middle.target_offset;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        const kept_part part = kept[axis];
        const int64_t end = part.target + part.size;
        slab.target_offset -= part.target * slab.axes[axis].target_stride;
        slab.source_offset = slab.target_offset;
        fill_margin(node, (margin){slab, axis, -1, part.target, part.size, part.target}, sink);
        fill_margin(node, (margin){slab, axis, 1, end - 1, part.size, shape->dims[axis] - end},
                    sink);
        slab.axes[axis].size = shape->dims[axis];
    }
}

const ulna_primitive ulna_pad_primitive = {
    .name = "PAD",
    .required_inputs = 2,
    .most_inputs = 3,
    .shape_inputs = 1U << PADS,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};

/* SLICE: evenly spaced places along some axes. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

enum { STARTS = 1, ENDS, AXES, STEPS, INPUT_COUNT };

/* What is taken from each axis. A size is unknown where the arguments or x's dimension are. */
typedef struct selection {
    ulna_shape shape;
    int64_t starts[ULNA_MAX_RANK];
    int64_t steps[ULNA_MAX_RANK];
} selection;

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    const int64_t place = bound < 0 ? bound + size : bound;
    return step > 0 ? ulna_clamp(place, 0, size) : ulna_clamp(place, -1, size - 1);
}

static void select_along(selection *taken, int32_t axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = taken->shape.dims[axis];
    const int64_t pace = ulna_clamp(step, -size - 1, size + 1);
    const int64_t first = clamp_bound(start, size, pace);
    const int64_t distance = clamp_bound(end, size, pace) - first;
    const int64_t count = ulna_max((distance + pace + (pace > 0 ? -1 : 1)) / pace, 0);
    taken->shape.dims[axis] = count;
    taken->starts[axis] = first;
    taken->steps[axis] = count > 1 ? pace : 1;
}

/* Turns the size of a box along an axis into its end. */
static ulna_status find_end(const ulna_shape *x, int32_t axis, int64_t start, int64_t *bound,
                            ulna_error *error) {
    const int64_t size = *bound;
    if (start < 0 || size < -1 || ulna_max(size, 0) > x->dims[axis] - start) {
        return ulna_refuse(error,
                           "%" PRId64 " places from %" PRId64 " leave axis %" PRId32 " of %s", size,
                           start, axis, ulna_shape_format(x).text);
    }
    *bound = size == -1 ? x->dims[axis] : start + size;
    return ULNA_OK;
}

/* Fills in the axes and the steps where they are absent. */
static ulna_status read_arguments(const ulna_node *node, ulna_list lists[INPUT_COUNT],
                                  ulna_error *error) {
    for (size_t input = STARTS; input < INPUT_COUNT; input++) {
        ulna_list *list = &lists[input];
        ULNA_TRY(ulna_read_list(node, input, ulna_input(node, 0)->shape.rank, list, error));
        if (ulna_input(node, input) == nullptr) {
            list->count = lists[STARTS].count;
            list->is_known = list->count != ULNA_UNKNOWN;
            for (int32_t index = 0; index < list->count; index++) {
                list->values[index] = input == AXES ? index : 1;
            }
        }
        ULNA_TRY(ulna_check_list_length(list, lists[STARTS].count, "each argument", error));
    }
    return ULNA_OK;
}

static ulna_status select_places(const ulna_node *node, selection *taken, ulna_error *error) {
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    const int32_t rank = x->rank;
    *taken = (selection){.shape = *x};
    ulna_list lists[INPUT_COUNT];
    ULNA_TRY(read_arguments(node, lists, error));
    for (int32_t axis = 0; axis < rank; axis++) {
        taken->steps[axis] = 1;
    }
    if (!lists[AXES].is_known) {
        taken->shape = ulna_unknown_shape(rank);
        return ULNA_OK;
    }
    uint32_t mask = 0;
    ULNA_TRY(ulna_distinct_axes(&lists[AXES], rank, &mask, error));
    const bool is_known = lists[STARTS].is_known && lists[ENDS].is_known && lists[STEPS].is_known;
    for (int32_t index = 0; index < lists[AXES].count; index++) {
        const int32_t axis = ulna_axis(lists[AXES].values[index], rank);
        if (lists[STEPS].is_known && lists[STEPS].values[index] == 0) {
            return ulna_refuse(error, "a step cannot be 0");
        }
        if (!is_known || x->dims[axis] == ULNA_UNKNOWN) {
            taken->shape.dims[axis] = ULNA_UNKNOWN;
            continue;
        }
        const int64_t start = lists[STARTS].values[index];
        int64_t end = lists[ENDS].values[index];
        if (node->attributes.slice.is_box) {
            ULNA_TRY(find_end(x, axis, start, &end, error));
        }
        select_along(taken, axis, start, end, lists[STEPS].values[index]);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    selection taken;
    ULNA_TRY(select_places(node, &taken, error));
    ulna_output(node, 0)->shape = taken.shape;
    const int32_t axis = x->quantization.axis;
    const bool is_whole = x->quantization.count > 1 &&
                          taken.shape.dims[axis] == x->shape.dims[axis] && taken.steps[axis] == 1;
    return ulna_keep_encoding(node, is_whole ? axis : ULNA_UNKNOWN, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    selection taken;
    (void)select_places(node, &taken, nullptr);
    ulna_copy copy = ulna_block_copy(&taken.shape, &ulna_input(node, 0)->shape, &taken.shape);
    for (int32_t axis = 0; axis < copy.rank; axis++) {
        copy.source_offset += taken.starts[axis] * copy.axes[axis].source_stride;
        copy.axes[axis].source_stride *= taken.steps[axis];
    }
    ulna_emit_copy(sink, &copy);
}

const ulna_primitive ulna_slice_primitive = {
    .name = "SLICE",
    .required_inputs = AXES,
    .most_inputs = INPUT_COUNT,
    .shape_inputs = 1U << STARTS | 1U << ENDS | 1U << AXES | 1U << STEPS,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};

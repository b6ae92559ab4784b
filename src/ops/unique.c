/* UNIQUE: the distinct slices along the first axis, found by sorting them. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/ranking.h"
#include "ops/searches.h"
#include "ops/walk.h"

enum { VALUES, FIRST_USES, INVERSE, USES, COUNT, OUTPUT_COUNT };

static size_t count_outputs(const ulna_node *node) {
    (void)node;
    return OUTPUT_COUNT;
}

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, FIRST_USES, OUTPUT_COUNT, ULNA_INT64);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    ULNA_TRY(ulna_check_rank(x, 1, ULNA_MAX_RANK, "the input", error));
    ulna_output(node, VALUES)->shape = x->shape;
    for (size_t output = FIRST_USES; output < COUNT; output++) {
        ulna_output(node, output)->shape = (ulna_shape){1, {x->shape.dims[0]}};
    }
    ulna_output(node, COUNT)->shape = (ulna_shape){};
    return ULNA_OK;
}

/* What is known of one slice. The last two are kept for first uses alone. */
typedef struct slice {
    size_t first_use;
    size_t uses;
    size_t number; /* in the result */
} slice;

typedef struct workspace {
    size_t count;
    ulna_ranked *items;
    slice *slices;
} workspace;

static workspace lay_out(const ulna_node *node, ulna_carver *carver) {
    workspace space = {.count = (size_t)ulna_input(node, 0)->shape.dims[0]};
    space.items = ulna_carve(carver, space.count, sizeof(ulna_ranked));
    space.slices = ulna_carve(carver, space.count, sizeof(slice));
    return space;
}

static size_t scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

static int lower_first(const void *user, size_t a, size_t b) {
    const ulna_tensor *x = user;
    const size_t length = ulna_shape_span(&x->shape, 1, x->shape.rank);
    for (size_t place = 0; place < length; place++) {
        const uint64_t key_of_a = ulna_element_key(x, a * length + place);
        const uint64_t key_of_b = ulna_element_key(x, b * length + place);
        if (key_of_a != key_of_b) {
            return key_of_a < key_of_b ? 1 : -1;
        }
    }
    return 0;
}

/* Numbers the distinct slices in rising order, and gives their count. */
static size_t group_slices(const ulna_tensor *x, const workspace *space) {
    ulna_heap heap = {space->items, space->count, lower_first, x};
    for (size_t index = 0; index < space->count; index++) {
        heap.items[index] = (ulna_ranked){0, index};
    }
    ulna_heap_arrange(&heap);
    size_t distinct = 0;
    size_t first_use = 0;
    while (heap.count > 0) {
        const size_t index = ulna_heap_take(&heap).index;
        if (distinct == 0 || lower_first(x, first_use, index) != 0) {
            first_use = index;
            space->slices[index] = (slice){.number = distinct++};
        }
        space->slices[index].first_use = first_use;
        space->slices[first_use].uses++;
    }
    return distinct;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *x = &evaluation->inputs[0];
    const ulna_tensor *outputs = evaluation->outputs;
    const workspace space = lay_out(evaluation->node, &(ulna_carver){evaluation->scratch});
    const size_t length = ulna_shape_span(&x->shape, 1, x->shape.rank);
    ulna_clear_outputs(evaluation);
    ulna_tensor_set(&outputs[COUNT], 0, (double)group_slices(x, &space));
    for (size_t index = 0, met = 0; index < space.count; index++) {
        slice *first = &space.slices[space.slices[index].first_use];
        if (first == &space.slices[index]) {
            first->number = evaluation->node->attributes.unique.sorted ? first->number : met++;
            ulna_convert_elements((ulna_element){x, index * length},
                                  (ulna_element){&outputs[VALUES], first->number * length}, length);
            ulna_tensor_set(&outputs[FIRST_USES], first->number, (double)index);
            ulna_tensor_set(&outputs[USES], first->number, (double)first->uses);
        }
        ulna_tensor_set(&outputs[INVERSE], index, (double)first->number);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_unique_primitive = {
    .name = "UNIQUE",
    .required_inputs = 1,
    .most_inputs = 1,
    .count_outputs = count_outputs,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
};

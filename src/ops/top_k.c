/* TOP_K: the largest or smallest elements along an axis, in order, and their places. */
#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/ranking.h"
#include "ops/walk.h"

enum { VALUES, INDICES, OUTPUT_COUNT };

static size_t count_outputs(const ulna_node *node) {
    (void)node;
    return OUTPUT_COUNT;
}

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, INDICES, OUTPUT_COUNT, ULNA_INT64);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    ulna_shape shape = ulna_input(node, 0)->shape;
    ulna_list k;
    ULNA_TRY(ulna_check_axis(node->attributes.top_k.axis, shape.rank, error));
    ULNA_TRY(ulna_read_list(node, 1, 1, &k, error));
    ULNA_TRY(ulna_check_list_length(&k, 1, "k", error));
    int64_t *size = &shape.dims[ulna_axis(node->attributes.top_k.axis, shape.rank)];
    if (k.is_known && (k.values[0] < 0 || (*size != ULNA_UNKNOWN && k.values[0] > *size))) {
        return ulna_refuse(error, "the axis does not have %" PRId64 " elements to take",
                           k.values[0]);
    }
    *size = k.is_known ? k.values[0] : ULNA_UNKNOWN;
    ulna_output(node, VALUES)->shape = shape;
    ulna_output(node, INDICES)->shape = shape;
    return ulna_check_plain_integer(ulna_output(node, INDICES), "the indices", error);
}

static ulna_lines lines_of(const ulna_node *node, const ulna_tensor *tensor) {
    const int32_t axis = ulna_axis(node->attributes.top_k.axis, tensor->shape.rank);
    return ulna_lines_through(&tensor->shape, axis, axis);
}

static size_t scratch_size(const ulna_node *node) {
    return lines_of(node, ulna_input(node, 0)).length * sizeof(ulna_ranked);
}

/* The best `count` of a line. Keys and places are inverted, so that the worst comes first, and most
 * elements cost only a comparison with it. */
static ulna_heap keep_best(const ulna_evaluation *evaluation, const ulna_lines *lines, size_t first,
                           size_t count) {
    const ulna_tensor *x = &evaluation->inputs[0];
    const uint64_t flip = evaluation->node->attributes.top_k.smallest ? 0 : UINT64_MAX;
    ulna_heap heap = {evaluation->scratch, count};
    for (size_t place = 0; place < count; place++) {
        heap.items[place] =
            (ulna_ranked){ulna_element_key(x, first + place * lines->stride) ^ flip, ~place};
    }
    ulna_heap_arrange(&heap);
    for (size_t place = count; count > 0 && place < lines->length; place++) {
        const uint64_t key = ulna_element_key(x, first + place * lines->stride) ^ flip;
        if (key < heap.items[0].key) {
            heap.items[0].index = ~place;
            ulna_heap_demote(&heap, key);
        }
    }
    return heap;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *x = &evaluation->inputs[0];
    const ulna_tensor *values = &evaluation->outputs[VALUES];
    const ulna_lines lines = lines_of(evaluation->node, x);
    const ulna_lines results = lines_of(evaluation->node, values);
    for (size_t line = 0; line < lines.count; line++) {
        const size_t first = ulna_line_element(&lines, line, 0);
        ulna_heap heap = keep_best(evaluation, &lines, first, results.length);
        for (size_t rank = results.length; rank-- > 0;) {
            const size_t place = ~ulna_heap_take(&heap).index;
            const size_t target = ulna_line_element(&results, line, rank);
            ulna_convert_elements((ulna_element){x, first + place * lines.stride},
                                  (ulna_element){values, target}, 1);
            ulna_set_integer(&evaluation->outputs[INDICES], target, (int64_t)place);
        }
    }
    return ULNA_OK;
}

const ulna_primitive ulna_top_k_primitive = {
    .name = "TOP_K",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .count_outputs = count_outputs,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
};

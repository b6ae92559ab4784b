/* SUPPRESS: non-max suppression, for each class of each batch. */
#include <math.h>

#include "ops/boxes.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/searches.h"

enum { BOXES, SCORES, MOST, OVERLAP_THRESHOLD, SCORE_THRESHOLD, SIGMA, INPUT_COUNT };
enum { CHOSEN, CHOSEN_SCORES, COUNT, OUTPUT_COUNT };
enum { RANK = 3, COORDINATES = 3 };

static size_t count_outputs(const ulna_node *node) {
    (void)node;
    return OUTPUT_COUNT;
}

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, 0, OUTPUT_COUNT, ULNA_INT64);
    ulna_default_to(node, CHOSEN_SCORES, COUNT, ULNA_FLOAT32);
}

static int64_t most_for_a_class(const ulna_node *node) {
    const ulna_list most = ulna_list_of(node, MOST);
    const int64_t boxes = ulna_input(node, SCORES)->shape.dims[2];
    return most.is_known && boxes != ULNA_UNKNOWN ? ulna_clamp(most.values[0], 0, boxes)
                                                  : ULNA_UNKNOWN;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const int64_t *dims = node->inputs[SCORES]->tensor.shape.dims;
    ULNA_TRY(ulna_check_rank(ulna_input(node, SCORES), RANK, RANK, "the scores", error));
    ULNA_TRY(ulna_check_shape(ulna_input(node, BOXES),
                              (ulna_shape){RANK, {dims[0], dims[2], ULNA_BOX_SIZE}}, "the boxes",
                              error));
    ULNA_TRY(ulna_check_plain_integer(ulna_input(node, MOST), "the most to choose", error));
    for (size_t input = MOST; input < INPUT_COUNT; input++) {
        ULNA_TRY(ulna_check_single(ulna_input(node, input), "each setting", error));
    }
    const int64_t room =
        ulna_dimension_product(ulna_dimension_product(dims[0], dims[1]), most_for_a_class(node));
    ulna_output(node, CHOSEN)->shape = (ulna_shape){2, {room, COORDINATES}};
    ulna_output(node, CHOSEN_SCORES)->shape = (ulna_shape){1, {room}};
    ulna_output(node, COUNT)->shape = (ulna_shape){};
    return ULNA_OK;
}

static ulna_suppression lay_out(const ulna_node *node, ulna_carver *carver) {
    return ulna_suppression_lay_out(carver, (size_t)ulna_input(node, SCORES)->shape.dims[2],
                                    (size_t)most_for_a_class(node));
}

static size_t scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

typedef struct batch_of_boxes {
    const ulna_tensor *boxes;
    size_t first;
    bool centered;
} batch_of_boxes;

static ulna_box read_box(const void *user, size_t index) {
    const batch_of_boxes *batch = user;
    ulna_box box;
    for (size_t axis = 0; axis < ULNA_BOX_AXES; axis++) {
        const size_t first = (batch->first + index) * ULNA_BOX_SIZE + axis;
        const float a = (float)ulna_tensor_get(batch->boxes, first);
        const float b = (float)ulna_tensor_get(batch->boxes, first + ULNA_BOX_AXES);
        box.low[axis] = batch->centered ? a - b / 2 : fminf(a, b);
        box.high[axis] = batch->centered ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static float setting(const ulna_evaluation *evaluation, size_t input, float fallback) {
    return ulna_input(evaluation->node, input) == nullptr
               ? fallback
               : (float)ulna_tensor_get(&evaluation->inputs[input], 0);
}

static void offer_class(ulna_suppression *suppression, const ulna_tensor *scores, size_t row) {
    const size_t count = (size_t)scores->shape.dims[2];
    for (size_t index = 0; index < count; index++) {
        const float score = scores->type == ULNA_FLOAT32
                                ? ((const float *)scores->data)[row * count + index]
                                : (float)ulna_tensor_get(scores, row * count + index);
        if (score > suppression->score_threshold) {
            ulna_offer_box(suppression, index, score);
        }
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_suppress_attributes *suppress = &evaluation->node->attributes.suppress;
    const ulna_tensor *scores = &evaluation->inputs[SCORES];
    const ulna_tensor *outputs = evaluation->outputs;
    const size_t classes = (size_t)scores->shape.dims[1];
    batch_of_boxes boxes = {&evaluation->inputs[BOXES], 0, suppress->centered};
    ulna_suppression suppression = lay_out(evaluation->node, &(ulna_carver){evaluation->scratch});
    suppression.read_box = read_box;
    suppression.user = &boxes;
    suppression.inclusive = suppress->inclusive;
    suppression.overlap_threshold = setting(evaluation, OVERLAP_THRESHOLD, 0);
    suppression.score_threshold = setting(evaluation, SCORE_THRESHOLD, -INFINITY);
    suppression.sigma = setting(evaluation, SIGMA, 0);
    ulna_clear_outputs(evaluation);
    const size_t rows = suppression.most == 0 ? 0 : ulna_shape_span(&scores->shape, 0, 2);
    size_t found = 0;
    for (size_t row = 0; row < rows; row++) {
        boxes.first = row / classes * (size_t)scores->shape.dims[2];
        offer_class(&suppression, scores, row);
        const size_t count = ulna_choose_boxes(&suppression);
        for (size_t index = 0; index < count; index++, found++) {
            const size_t place[] = {row / classes, row % classes, suppression.chosen[index].index};
            for (size_t axis = 0; axis < COORDINATES; axis++) {
                ulna_tensor_set(&outputs[CHOSEN], found * COORDINATES + axis, (double)place[axis]);
            }
            ulna_tensor_set(&outputs[CHOSEN_SCORES], found, suppression.chosen[index].score);
        }
    }
    ulna_tensor_set(&outputs[COUNT], 0, (double)found);
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    return 1 + (double)most_for_a_class(node);
}

const ulna_primitive ulna_suppress_primitive = {
    .name = "SUPPRESS",
    .required_inputs = OVERLAP_THRESHOLD,
    .most_inputs = INPUT_COUNT,
    .shape_inputs = 1U << MOST,
    .count_outputs = count_outputs,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .steps_per_element = steps_per_element,
};

/* DETECT: an SSD's boxes decoded from their anchors, suppressed, and labelled with classes. */
#include <math.h>

#include "ops/boxes.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/searches.h"

enum { ENCODED, SCORES, ANCHORS, INPUT_COUNT };
enum { FOUND_BOXES, FOUND_CLASSES, FOUND_SCORES, COUNT, OUTPUT_COUNT };

static size_t count_outputs(const ulna_node *node) {
    (void)node;
    return OUTPUT_COUNT;
}

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, 0, OUTPUT_COUNT, ULNA_FLOAT32);
}

static ulna_status check_inputs(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *encoded = ulna_input(node, ENCODED);
    const ulna_tensor *scores = ulna_input(node, SCORES);
    const int64_t classes = node->attributes.detect.classes;
    ULNA_TRY(ulna_check_shape(encoded, (ulna_shape){3, {1, ULNA_UNKNOWN, ULNA_UNKNOWN}},
                              "the boxes", error));
    const int64_t count = encoded->shape.dims[1];
    ULNA_TRY(
        ulna_check_shape(scores, (ulna_shape){3, {1, count, ULNA_UNKNOWN}}, "the scores", error));
    ULNA_TRY(ulna_check_shape(ulna_input(node, ANCHORS), (ulna_shape){2, {count, ULNA_BOX_SIZE}},
                              "the anchors", error));
    if (encoded->shape.dims[2] != ULNA_UNKNOWN && encoded->shape.dims[2] < ULNA_BOX_SIZE) {
        return ulna_refuse(error, "a box needs %d numbers", ULNA_BOX_SIZE);
    }
    if (!ulna_dimensions_agree(scores->shape.dims[2], classes) &&
        scores->shape.dims[2] != classes + 1) {
        return ulna_refuse(error, "a box needs %" PRId64 " scores, or one more for the background",
                           classes);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_detect_attributes *detect = &node->attributes.detect;
    if (detect->classes < 1 || detect->most_detections < 0 || detect->classes_per_detection < 1 ||
        (detect->regular && detect->detections_per_class < 1)) {
        return ulna_refuse(error, "the counts of classes and detections must be positive");
    }
    if (!(detect->overlap_threshold >= 0 && detect->overlap_threshold <= 1)) {
        return ulna_refuse(error, "the overlap threshold must be from 0 to 1");
    }
    const int64_t room = (int64_t)detect->most_detections * detect->classes_per_detection;
    ulna_output(node, FOUND_BOXES)->shape = (ulna_shape){3, {1, room, ULNA_BOX_SIZE}};
    ulna_output(node, FOUND_CLASSES)->shape = (ulna_shape){2, {1, room}};
    ulna_output(node, FOUND_SCORES)->shape = (ulna_shape){2, {1, room}};
    ulna_output(node, COUNT)->shape = (ulna_shape){1, {1}};
    return check_inputs(node, error);
}

typedef struct detector {
    const ulna_evaluation *evaluation;
    const ulna_detect_attributes *detect;
    size_t boxes;
    size_t classes;
    size_t row_length; /* of the scores, any background included */
    ulna_suppression suppression;
    ulna_ranked *ranked; /* one box's classes or, in the regular kind, every class's chosen boxes */
} detector;

static detector lay_out(const ulna_node *node, ulna_carver *carver) {
    const ulna_detect_attributes *detect = &node->attributes.detect;
    const int64_t *dims = node->inputs[SCORES]->tensor.shape.dims;
    detector search = {.detect = detect,
                       .boxes = (size_t)dims[1],
                       .classes = (size_t)detect->classes,
                       .row_length = (size_t)dims[2]};
    const int64_t most = detect->regular
                             ? ulna_min(detect->detections_per_class, detect->most_detections)
                             : detect->most_detections;
    search.suppression = ulna_suppression_lay_out(carver, search.boxes, (size_t)most);
    search.ranked =
        ulna_carve(carver, search.classes * (detect->regular ? search.suppression.most : 1),
                   sizeof(ulna_ranked));
    return search;
}

static size_t scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

static ulna_box decode_box(const void *user, size_t index) {
    const detector *search = user;
    const ulna_tensor *encoded = &search->evaluation->inputs[ENCODED];
    const ulna_tensor *anchors = &search->evaluation->inputs[ANCHORS];
    const size_t first = index * (size_t)encoded->shape.dims[2];
    const float *scales = search->detect->scales;
    ulna_box box;
    for (size_t axis = 0; axis < ULNA_BOX_AXES; axis++) {
        const size_t extent = axis + ULNA_BOX_AXES;
        const double size = ulna_tensor_get(anchors, index * ULNA_BOX_SIZE + extent);
        const float centre = (float)(ulna_tensor_get(encoded, first + axis) / scales[axis] * size +
                                     ulna_tensor_get(anchors, index * ULNA_BOX_SIZE + axis));
        const float half =
            (float)(exp(ulna_tensor_get(encoded, first + extent) / scales[extent]) * size / 2);
        box.low[axis] = centre - half;
        box.high[axis] = centre + half;
    }
    return box;
}

static size_t score_index(const detector *search, size_t box, size_t class_index) {
    return (box + 1) * search->row_length - search->classes + class_index;
}

static float score_of(const detector *search, size_t box, size_t class_index) {
    const ulna_tensor *scores = &search->evaluation->inputs[SCORES];
    const size_t index = score_index(search, box, class_index);
    return scores->type == ULNA_FLOAT32 ? ((const float *)scores->data)[index]
                                        : (float)ulna_tensor_get(scores, index);
}

/* Flipping an int8's top bit orders it as a uint8, so one loop, which becomes vector code, serves
 * both. */
static float best_of_bytes(const ulna_tensor *scores, size_t first, size_t count) {
    const uint8_t *bytes = (const uint8_t *)scores->data + first;
    const uint8_t flip = scores->type == ULNA_INT8 ? 0x80 : 0;
    uint8_t best = 0;
    for (size_t index = 0; index < count; index++) {
        const uint8_t key = bytes[index] ^ flip;
        best = key > best ? key : best;
    }
    return (float)(best - flip - ulna_zero_point(scores, 0)) * ulna_scale(scores, 0);
}

static float best_score(const detector *search, size_t box) {
    const ulna_tensor *scores = &search->evaluation->inputs[SCORES];
    if (ulna_type_size(scores->type) == 1 && scores->quantization.count == 1) {
        return best_of_bytes(scores, score_index(search, box, 0), search->classes);
    }
    float best = -INFINITY;
    for (size_t class_index = 0; class_index < search->classes; class_index++) {
        const float score = score_of(search, box, class_index);
        best = score > best ? score : best;
    }
    return best;
}

static void offer(detector *search, size_t box, float score) {
    if (score >= search->detect->score_threshold) {
        ulna_offer_box(&search->suppression, box, score);
    }
}

static void report(const detector *search, size_t place, size_t box, size_t class_index) {
    const ulna_tensor *outputs = search->evaluation->outputs;
    const ulna_box corners = decode_box(search, box);
    for (size_t axis = 0; axis < ULNA_BOX_AXES; axis++) {
        const size_t first = place * ULNA_BOX_SIZE + axis;
        ulna_tensor_set(&outputs[FOUND_BOXES], first, corners.low[axis]);
        ulna_tensor_set(&outputs[FOUND_BOXES], first + ULNA_BOX_AXES, corners.high[axis]);
    }
    ulna_tensor_set(&outputs[FOUND_CLASSES], place, (double)class_index);
    ulna_tensor_set(&outputs[FOUND_SCORES], place, score_of(search, box, class_index));
}

static size_t detect_fast(detector *search) {
    const size_t labels = (size_t)search->detect->classes_per_detection;
    for (size_t box = 0; box < search->boxes; box++) {
        offer(search, box, best_score(search, box));
    }
    const size_t count = ulna_choose_boxes(&search->suppression);
    for (size_t place = 0; place < count; place++) {
        const size_t box = search->suppression.chosen[place].index;
        ulna_heap classes = {search->ranked, search->classes};
        for (size_t index = 0; index < search->classes; index++) {
            classes.items[index] =
                (ulna_ranked){ulna_real_key(score_of(search, box, index)), index};
        }
        ulna_heap_arrange(&classes);
        for (size_t label = 0; label < labels && classes.count > 0; label++) {
            report(search, place * labels + label, box, ulna_heap_take(&classes).index);
        }
    }
    return count;
}

static size_t detect_regular(detector *search) {
    const size_t boxes = search->boxes;
    if (boxes == 0) {
        return 0;
    }
    ulna_heap best = {search->ranked};
    for (size_t class_index = 0; class_index < search->classes; class_index++) {
        for (size_t box = 0; box < search->boxes; box++) {
            offer(search, box, score_of(search, box, class_index));
        }
        const size_t count = ulna_choose_boxes(&search->suppression);
        for (size_t place = 0; place < count; place++) {
            const ulna_chosen_box *chosen = &search->suppression.chosen[place];
            best.items[best.count++] =
                (ulna_ranked){ulna_real_key(chosen->score), class_index * boxes + chosen->index};
        }
    }
    ulna_heap_arrange(&best);
    const size_t count = ulna_min_size(best.count, (size_t)search->detect->most_detections);
    for (size_t place = 0; place < count; place++) {
        const size_t index = ulna_heap_take(&best).index;
        report(search, place, index % boxes, index / boxes);
    }
    return count;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    detector search = lay_out(evaluation->node, &(ulna_carver){evaluation->scratch});
    search.evaluation = evaluation;
    search.suppression.read_box = decode_box;
    search.suppression.user = &search;
    search.suppression.overlap_threshold = search.detect->overlap_threshold;
    ulna_clear_outputs(evaluation);
    const size_t count = search.detect->regular ? detect_regular(&search) : detect_fast(&search);
    ulna_tensor_set(&evaluation->outputs[COUNT], 0, (double)count);
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    return 1 + (double)lay_out(node, &(ulna_carver){}).suppression.most;
}

const ulna_primitive ulna_detect_primitive = {
    .name = "DETECT",
    .required_inputs = INPUT_COUNT,
    .most_inputs = INPUT_COUNT,
    .count_outputs = count_outputs,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .steps_per_element = steps_per_element,
};

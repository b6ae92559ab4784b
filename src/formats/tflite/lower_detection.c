/* Lowering TFLite's detection operators. */
#include <math.h>
#include <ulna/layers.h>

#include "formats/flexbuffer.h"
#include "formats/tflite/lowering.h"

enum { BOXES, SCORES, MOST, OVERLAP_THRESHOLD, SCORE_THRESHOLD, SIGMA };
enum { DEFAULT_DETECTIONS_PER_CLASS = 100, DETECTION_OUTPUTS = 4 };

static float number(const ulna_tflite_operator *op, const char *key) {
    return (float)ulna_flex_number(op->custom_options, key, 0);
}

static int32_t count(const ulna_tflite_operator *op, const char *key, int32_t fallback) {
    return (int32_t)fmin(fmax(ulna_flex_number(op->custom_options, key, fallback), -1), INT32_MAX);
}

static ulna_value *lower_post_process(ulna_tflite_operator *op) {
    const ulna_detect_attributes detect = {
        .classes = count(op, "num_classes", 0),
        .most_detections = count(op, "max_detections", 0),
        .classes_per_detection = count(op, "max_classes_per_detection", 0),
        .detections_per_class = count(op, "detections_per_class", DEFAULT_DETECTIONS_PER_CLASS),
        .regular = number(op, "use_regular_nms") != 0,
        .score_threshold = number(op, "nms_score_threshold"),
        .overlap_threshold = number(op, "nms_iou_threshold"),
        .scales = {number(op, "y_scale"), number(op, "x_scale"), number(op, "h_scale"),
                   number(op, "w_scale")}};
    ulna_value *boxes = ulna_emit(op->builder, ULNA_OP_DETECT, &(ulna_attributes){.detect = detect},
                                  op->inputs, op->input_count, nullptr);
    for (size_t index = 1; index < DETECTION_OUTPUTS; index++) {
        op->outputs[index] = ulna_value_sibling(op->builder, boxes, index);
    }
    return boxes;
}

/* TFLite's results have `most` elements even where there are fewer boxes. */
static ulna_value *pad_to(ulna_builder *builder, ulna_value *vector, ulna_value *most) {
    ulna_value *zeros = ulna_add_fill(builder, most, ulna_emit_scalar(builder, 0, &vector->tensor));
    ulna_value *inputs[] = {ulna_emit_concat(builder, 0, ULNA_VALUES(vector, zeros)),
                            ulna_emit_list(builder, 0), most};
    return ulna_emit(builder, ULNA_OP_SLICE, nullptr, inputs, ULNA_COUNT(inputs), nullptr);
}

static ulna_value *lower_suppression(ulna_tflite_operator *op) {
    enum { BOX_COLUMN = 2 };
    ulna_builder *builder = op->builder;
    const bool is_soft = op->row->required_inputs > SIGMA;
    ulna_value *most = op->inputs[MOST];
    ulna_value *inputs[] = {
        ulna_emit_unsqueeze(builder, op->inputs[BOXES], 0),
        ulna_emit_unsqueeze(builder, ulna_emit_unsqueeze(builder, op->inputs[SCORES], 0), 0),
        most,
        op->inputs[OVERLAP_THRESHOLD],
        op->inputs[SCORE_THRESHOLD],
        is_soft ? op->inputs[SIGMA] : nullptr};
    ulna_value *chosen =
        ulna_emit(builder, ULNA_OP_SUPPRESS, &(ulna_attributes){.suppress.inclusive = true}, inputs,
                  ULNA_COUNT(inputs), &(ulna_tensor){.type = ULNA_INT32});
    if (is_soft) {
        op->outputs[1] = pad_to(builder, ulna_value_sibling(builder, chosen, 1), most);
    }
    op->outputs[is_soft ? 2 : 1] = ulna_value_sibling(builder, chosen, 2);
    ulna_value *boxes = ulna_emit_slice(builder, chosen, 1, BOX_COLUMN, BOX_COLUMN + 1);
    return pad_to(builder, ulna_emit_squeeze(builder, boxes, 1), most);
}

const ulna_tflite_row ULNA_TFLITE_DETECTION[] = {
    {"NON_MAX_SUPPRESSION_V4", lower_suppression, 5, 2},
    {"NON_MAX_SUPPRESSION_V5", lower_suppression, 6, 3},
    {"TFLite_Detection_PostProcess", lower_post_process, 3, DETECTION_OUTPUTS, ULNA_TFLITE_CUSTOM},
    {},
};

/* CONVERT: the same real values in another encoding. Weights pass through here as a model loads. */
#include <string.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/elementwise.h"

void ulna_convert_elements(ulna_element source, ulna_element target, size_t count) {
    const ulna_tensor *x = source.tensor;
    const ulna_tensor *y = target.tensor;
    const size_t size = ulna_type_size(x->type);
    if (count == 0) {
        return;
    }
    if (size > 0 && x->quantization.count <= 1 && ulna_same_encoding(x, y)) {
        memmove((char *)y->data + target.index * size, (const char *)x->data + source.index * size,
                count * size);
    } else if (x->type == ULNA_FLOAT16 && y->type == ULNA_FLOAT32) {
        ulna_float16_decode_all((const uint16_t *)x->data + source.index,
                                (float *)y->data + target.index, count);
    } else if (ulna_is_plain_integer(x) && ulna_is_plain_integer(y)) {
        for (size_t index = 0; index < count; index++) {
            ulna_set_integer(y, target.index + index, ulna_get_integer(x, source.index + index));
        }
    } else {
        for (size_t index = 0; index < count; index++) {
            ulna_tensor_set(y, target.index + index, ulna_tensor_get(x, source.index + index));
        }
    }
}

void ulna_decode_floats(const ulna_tensor *tensor, float *floats) {
    ulna_tensor target = {.type = ULNA_FLOAT32, .shape = tensor->shape};
    target.data = floats;
    ulna_convert_elements((ulna_element){tensor, 0}, (ulna_element){&target, 0},
                          ulna_shape_count(&tensor->shape));
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    (void)error;
    ulna_output(node, 0)->shape = ulna_input(node, 0)->shape;
    return ULNA_OK;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    ulna_convert_elements((ulna_element){&evaluation->inputs[0], 0},
                          (ulna_element){&evaluation->outputs[0], 0},
                          ulna_shape_count(&evaluation->outputs[0].shape));
    return ULNA_OK;
}

const ulna_primitive ulna_convert_primitive = {
    .name = "CONVERT",
    .required_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .evaluate = evaluate,
};

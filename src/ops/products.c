/* The arithmetic that convolutions and matrix products share. */
#include "ops/products.h"

#include <float.h>
#include <math.h>

#include "base/arithmetic.h"
#include "graph/elements.h"

static bool scales_follow_outputs(const ulna_node *node) {
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    const int32_t rank = weights->shape.rank;
    if (weights->quantization.count <= 1) {
        return true;
    }
    if (node->op != ULNA_OP_MATMUL) {
        return weights->quantization.axis == 0;
    }
    return rank >= 2 &&
           weights->quantization.axis == rank - (node->attributes.matmul.transpose_b ? 2 : 1);
}

ulna_product_kind ulna_product_kind_of(const ulna_node *node) {
    const ulna_tensor *x = ulna_input(node, ULNA_PRODUCT_INPUT);
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    const ulna_tensor *bias = ulna_input(node, ULNA_PRODUCT_BIAS);
    if (ulna_is_float(weights) || !scales_follow_outputs(node)) {
        return ULNA_PRODUCT_REAL;
    }
    if (ulna_is_float(x)) {
        return ulna_is_quantized(weights) && ulna_traits(weights->type)->bits <= 8
                   ? ULNA_PRODUCT_DYNAMIC
                   : ULNA_PRODUCT_REAL;
    }
    const bool has_one_scale =
        x->quantization.count <= 1 && ulna_output(node, 0)->quantization.count <= 1;
    return has_one_scale && (bias == nullptr || !ulna_is_float(bias)) ? ULNA_PRODUCT_INTEGER
                                                                      : ULNA_PRODUCT_REAL;
}

float ulna_product_scale(const ulna_node *node, size_t output_channel) {
    return ulna_scale(ulna_input(node, ULNA_PRODUCT_INPUT), 0) *
           ulna_scale(ulna_input(node, ULNA_PRODUCT_WEIGHTS), output_channel) /
           ulna_scale(ulna_output(node, 0), 0);
}

ulna_dynamic_range ulna_choose_dynamic_range(float lowest, float highest) {
    const float low = fminf(lowest, 0) / UINT8_MAX;
    const float scale = fmaxf(highest, 0) / UINT8_MAX - low;
    if (scale < FLT_MIN) {
        return (ulna_dynamic_range){1, 1, 0};
    }
    const int64_t zero_point = ulna_round_and_clamp(-low / scale * UINT8_MAX, INT8_MIN, ULNA_INT8);
    return (ulna_dynamic_range){scale, 1 / scale, (int32_t)zero_point};
}

static void decode(const ulna_product *product, const ulna_tensor *tensor, ulna_run run,
                   size_t slice, ulna_operand *operands) {
    for (size_t place = 0; place < run.count; place++) {
        const size_t index = run.first + place * run.stride;
        if (product->kind == ULNA_PRODUCT_REAL) {
            operands[place].real = ulna_tensor_get(tensor, index);
        } else {
            operands[place].integer = (int64_t)((uint64_t)ulna_get_integer(tensor, index) -
                                                (uint64_t)ulna_zero_point(tensor, slice));
        }
    }
}

bool ulna_shares_range(const ulna_node *node) {
    return node->op == ULNA_OP_MATMUL ? node->attributes.matmul.shares_range
                                      : node->attributes.convolution.shares_range;
}

static ulna_dynamic_range range_of(const ulna_tensor *x, ulna_run run) {
    float lowest = 0;
    float highest = 0;
    for (size_t place = 0; place < run.count; place++) {
        const float value = (float)ulna_tensor_get(x, run.first + place * run.stride);
        lowest = fminf(lowest, value);
        highest = fmaxf(highest, value);
    }
    return ulna_choose_dynamic_range(lowest, highest);
}

ulna_product ulna_product_of(const ulna_evaluation *evaluation) {
    ulna_product product = {evaluation, ulna_product_kind_of(evaluation->node)};
    const ulna_tensor *x = &evaluation->inputs[ULNA_PRODUCT_INPUT];
    if (product.kind == ULNA_PRODUCT_DYNAMIC && ulna_shares_range(evaluation->node)) {
        product.shared_range = range_of(x, (ulna_run){0, ulna_shape_count(&x->shape), 1});
    }
    return product;
}

static float quantize_dynamically(const ulna_product *product, const ulna_tensor *x, ulna_run run,
                                  ulna_operand *operands) {
    const ulna_dynamic_range range =
        product->shared_range.scale == 0 ? range_of(x, run) : product->shared_range;
    for (size_t place = 0; place < run.count; place++) {
        const float steps =
            (float)ulna_tensor_get(x, run.first + place * run.stride) * range.inverse_scale;
        operands[place].integer =
            ulna_round_and_clamp(steps, range.zero_point, ULNA_INT8) - range.zero_point;
    }
    return range.scale;
}

float ulna_decode_input(const ulna_product *product, ulna_run run, ulna_operand *operands) {
    const ulna_tensor *x = &product->evaluation->inputs[ULNA_PRODUCT_INPUT];
    if (product->kind == ULNA_PRODUCT_DYNAMIC) {
        return quantize_dynamically(product, x, run, operands);
    }
    decode(product, x, run, 0, operands);
    return ulna_scale(x, 0);
}

void ulna_decode_weights(const ulna_product *product, ulna_run run, size_t output_channel,
                         ulna_operand *operands) {
    decode(product, &product->evaluation->inputs[ULNA_PRODUCT_WEIGHTS], run, output_channel,
           operands);
}

void ulna_add_products(const ulna_product *product, const ulna_operand *a, const ulna_operand *b,
                       size_t count, ulna_operand *sum) {
    if (product->kind == ULNA_PRODUCT_REAL) {
        double total = sum->real;
        for (size_t index = 0; index < count; index++) {
            total += a[index].real * b[index].real;
        }
        sum->real = total;
    } else {
        uint64_t total = (uint64_t)sum->integer;
        for (size_t index = 0; index < count; index++) {
            total += (uint64_t)a[index].integer * (uint64_t)b[index].integer;
        }
        sum->integer = (int64_t)total;
    }
}

static void store_integer(const ulna_evaluation *evaluation, int64_t sum, size_t output_channel,
                          size_t index) {
    const ulna_tensor *y = &evaluation->outputs[0];
    const float scaled = (float)sum * ulna_product_scale(evaluation->node, output_channel);
    if (ulna_is_float(y)) {
        ulna_tensor_set(y, index, scaled);
    } else if (ulna_is_quantized(y)) {
        ulna_set_integer(y, index, ulna_round_and_clamp(scaled, ulna_zero_point(y, 0), y->type));
    } else {
        ulna_set_integer(y, index, sum);
    }
}

void ulna_store_product(const ulna_product *product, ulna_operand sum, float input_scale,
                        size_t output_channel, size_t index) {
    const ulna_evaluation *evaluation = product->evaluation;
    const ulna_tensor *inputs = evaluation->inputs;
    const bool has_bias = ulna_input(evaluation->node, ULNA_PRODUCT_BIAS) != nullptr;
    if (product->kind == ULNA_PRODUCT_INTEGER) {
        const int64_t bias =
            has_bias ? ulna_get_integer(&inputs[ULNA_PRODUCT_BIAS], output_channel) : 0;
        store_integer(evaluation, (int64_t)((uint64_t)sum.integer + (uint64_t)bias), output_channel,
                      index);
        return;
    }
    const double bias = has_bias ? ulna_tensor_get(&inputs[ULNA_PRODUCT_BIAS], output_channel) : 0;
    if (product->kind == ULNA_PRODUCT_DYNAMIC) {
        const float scale = input_scale * ulna_scale(&inputs[ULNA_PRODUCT_WEIGHTS], output_channel);
        ulna_tensor_set(&evaluation->outputs[0], index, (float)sum.integer * scale + (float)bias);
    } else {
        ulna_tensor_set(&evaluation->outputs[0], index, sum.real + bias);
    }
}

uint64_t ulna_count_products(const ulna_tensor *output, size_t depth) {
    uint64_t count = 0;
    return ulna_checked_multiply(ulna_shape_count(&output->shape), depth, &count) ? count
                                                                                  : UINT64_MAX;
}

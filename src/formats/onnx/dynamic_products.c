/* Recognising the products that ONNX Runtime's dynamic quantiser writes:
 *
 *     q, scale, zero = DynamicQuantizeLinear(x)
 *     y = Cast(MatMulInteger or ConvInteger(q, w, zero, w_zero)) * (scale * w_scale)
 *
 * Each node is lowered as usual, and its outputs are marked with their part in this. The last then
 * gives one dynamic-range product of x, and the others are left with no reader.
 */
#include <string.h>

#include "formats/onnx/quantization.h"
#include "formats/onnx/windows.h"

typedef enum role { STEPS, SCALE, ZERO_POINT, BOTH_SCALES, SUMS, REAL_SUMS } role;

typedef struct ulna_onnx_dynamic {
    role is;
    ulna_value *x;
    ulna_value *weight_scale; /* of BOTH_SCALES */
    ulna_onnx_call product;   /* of the sums */
    const ulna_onnx_scope *scope;
} dynamic;

/* Marks count only in the main graph, whose scope outlives every call. */
static const dynamic *marked(const ulna_onnx_call *call, size_t index, role wanted) {
    const dynamic *mark = index < call->input_count ? call->inputs[index].dynamic : nullptr;
    return mark != nullptr && mark->is == wanted && mark->scope == call->scope &&
                   call->scope->outer == nullptr && call->scope->caller == nullptr
               ? mark
               : nullptr;
}

static void mark_output(ulna_onnx_call *call, size_t index, dynamic mark) {
    dynamic *kept = ulna_onnx_array(call->scope, 1, sizeof *kept);
    if (kept != nullptr && index < call->output_count) {
        *kept = mark;
        kept->scope = call->scope;
        call->outputs[index].dynamic = kept;
    }
}

static bool is(const ulna_onnx_call *call, const char *name) {
    return strcmp(call->node->row->name, name) == 0;
}

/* null unless the weights' scale and zero point are constants that make an encoding. */
static ulna_value *emit_product(ulna_onnx_call product, ulna_value *x, ulna_value *scale) {
    const bool is_convolution = is(&product, "ConvInteger");
    ulna_value *weights = input(&product, 1);
    const ulna_onnx_parameters parameters = {scale, input(&product, 3), type_of(weights),
                                             is_convolution ? 0 : -1};
    /* A scale for each column lies along the result's last axis, which for images is no channel. */
    const bool fits = rank_of(scale) <= 1 && rank_of(weights) >= 2 && ulna_is_constant(weights) &&
                      ulna_type_size(type_of(weights)) == 1 &&
                      (!is_convolution || ulna_shape_count(&scale->tensor.shape) == 1) &&
                      (parameters.zero_point == nullptr || rank_of(parameters.zero_point) <= 1);
    ulna_tensor encoding;
    if (!fits || !ulna_onnx_encoding(&product, &parameters, weights, &encoding)) {
        return nullptr;
    }
    weights = ulna_onnx_encoded(&product, weights, &encoding);
    if (!is_convolution) {
        return ulna_emit(product.builder, ULNA_OP_MATMUL,
                         &(ulna_attributes){.matmul.shares_range = true}, ULNA_VALUES(x, weights),
                         &(ulna_tensor){.type = ULNA_FLOAT32});
    }
    ulna_onnx_window window = ulna_onnx_convolution_window(&product, weights);
    window.shares_range = true;
    return ulna_onnx_slide(&product, &window, ULNA_OP_CONVOLUTION,
                           (ulna_value *[]){x, weights, nullptr},
                           &(ulna_tensor){.type = ULNA_FLOAT32});
}

static void follow_multiplication(ulna_onnx_call *call, size_t side) {
    const dynamic *scale = marked(call, side, SCALE);
    const dynamic *sums = marked(call, side, REAL_SUMS);
    const dynamic *scales = marked(call, 1 - side, BOTH_SCALES);
    if (scale != nullptr) {
        mark_output(call, 0, (dynamic){BOTH_SCALES, scale->x, input(call, 1 - side)});
    } else if (sums != nullptr && scales != nullptr && sums->x == scales->x) {
        ulna_builder_label(call->builder, sums->product.node->name,
                           sums->product.node->operator_name);

        ulna_value *product = emit_product(sums->product, sums->x, scales->weight_scale);
        if (product != nullptr) {
            set_output(call, 0, product);
        }
    }
}

void ulna_onnx_follow_dynamic_products(ulna_onnx_call *call) {
    if (failed(call) || call->output_count == 0) {
        return;
    }
    const dynamic *steps = marked(call, 0, STEPS);
    const dynamic *zero_point = marked(call, 2, ZERO_POINT);
    const dynamic *sums = marked(call, 0, SUMS);
    if (is(call, "DynamicQuantizeLinear") && type_of(input(call, 0)) == ULNA_FLOAT32) {
        for (role output = STEPS; output <= ZERO_POINT; output++) {
            mark_output(call, output, (dynamic){output, input(call, 0)});
        }
    } else if (steps != nullptr && zero_point != nullptr && steps->x == zero_point->x &&
               (is(call, "MatMulInteger") || is(call, "ConvInteger"))) {
        mark_output(call, 0, (dynamic){SUMS, steps->x, .product = *call});
    } else if (sums != nullptr && is(call, "Cast") &&
               type_of(call->outputs[0].value) == ULNA_FLOAT32) {
        mark_output(call, 0, (dynamic){REAL_SUMS, sums->x, .product = sums->product});
    } else if (is(call, "Mul")) {
        follow_multiplication(call, 0);
        follow_multiplication(call, 1);
    }
}

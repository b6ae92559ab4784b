/* Between ONNX's plain integers, with a scale and zero point beside them, and real values. */
#include "formats/onnx/quantization.h"

#include <math.h>

#include "graph/elements.h"

/* 0 unless it is a constant scalar or vector. */
static size_t known_count(const ulna_value *parameter) {
    return ulna_is_constant(parameter) && rank_of(parameter) <= 1
               ? ulna_shape_count(&parameter->tensor.shape)
               : 0;
}

bool ulna_onnx_encoding(ulna_onnx_call *call, const ulna_onnx_parameters *parameters,
                        const ulna_value *x, ulna_tensor *encoding) {
    enum { SCALES_PER_WORK = 256 };
    const ulna_value *zero_point = parameters->zero_point;
    const size_t scale_count = known_count(parameters->scale);
    const size_t zero_count = zero_point == nullptr ? 1 : known_count(zero_point);
    const size_t count = ulna_max_size(scale_count, zero_count);
    if (parameters->block > 0 || (scale_count != 1 && scale_count != count) ||
        (zero_count != 1 && zero_count != count) || count == 0 ||
        (count > 1 &&
         (x == nullptr || ulna_onnx_known_size(x, parameters->axis) != (int64_t)count))) {
        return false;
    }
    float *scales = ulna_onnx_array(call->scope, count, sizeof *scales);
    int32_t *zero_points = ulna_onnx_array(call->scope, count, sizeof *zero_points);
    bool is_usable = ulna_onnx_spend(call->scope, count / SCALES_PER_WORK);
    for (size_t index = 0; is_usable && index < count; index++) {
        scales[index] = (float)ulna_tensor_get(&parameters->scale->tensor, index % scale_count);
        zero_points[index] = zero_point == nullptr ? 0
                                                   : (int32_t)ulna_get_integer(&zero_point->tensor,
                                                                               index % zero_count);
        is_usable = isfinite(scales[index]) && scales[index] > 0;
    }
    const int32_t axis =
        count == 1 ? 0 : parameters->axis + (parameters->axis < 0 ? rank_of(x) : 0);
    *encoding =
        (ulna_tensor){.type = parameters->type, .quantization = {count, scales, zero_points, axis}};
    return is_usable;
}

ulna_value *ulna_onnx_encoded(ulna_onnx_call *call, ulna_value *x, const ulna_tensor *encoding) {
    if (ulna_is_constant(x) && type_of(x) == encoding->type) {
        ulna_tensor constant = x->tensor;
        constant.quantization = encoding->quantization;
        return ulna_add_borrowed_constant(call->builder, &constant);
    }
    return ulna_emit(call->builder, ULNA_OP_REINTERPRET, nullptr, &x, 1, encoding);
}

ulna_value *ulna_onnx_plain(ulna_onnx_call *call, ulna_value *x) {
    return ulna_onnx_encoded(call, x, &(ulna_tensor){.type = type_of(x)});
}

ulna_value *ulna_onnx_spread(ulna_onnx_call *call, ulna_value *parameter, ulna_value *x,
                             int32_t axis) {
    if (ulna_shape_count(&parameter->tensor.shape) == 1) {
        return as_scalar(call, parameter);
    }
    return rank_of(parameter) > 1 ? parameter : ulna_onnx_along(call, parameter, x, axis);
}

static ulna_value *spread_as(ulna_onnx_call *call, ulna_value *parameter, ulna_type type,
                             ulna_value *x, const ulna_onnx_parameters *parameters) {
    parameter = cast(call, parameter, type);
    if (parameters->block <= 0) {
        return ulna_onnx_spread(call, parameter, x, parameters->axis);
    }
    ulna_value *blocks =
        with_number(call, ULNA_DIVIDE, places(call, x, parameters->axis), parameters->block);
    return gather(call, parameter, parameters->axis, blocks);
}

ulna_value *ulna_onnx_quantize(ulna_onnx_call *call, ulna_value *x,
                               const ulna_onnx_parameters *parameters) {
    ulna_tensor encoding;
    const ulna_type precision = parameters->precision;
    if (precision == ULNA_FLOAT32 && ulna_onnx_encoding(call, parameters, x, &encoding)) {
        return ulna_onnx_plain(call, ulna_emit_convert(call->builder, x, &encoding));
    }
    /* Each of a narrower division's three numbers is rounded, by a cast that the rewrites keep. */
    const ulna_type wide = precision == ULNA_FLOAT64 ? precision : ULNA_FLOAT32;
    x = cast(call, cast(call, x, precision), wide);
    ulna_value *scale =
        spread_as(call, cast(call, parameters->scale, precision), wide, x, parameters);
    ulna_value *quotient = cast(call, cast(call, divide(call, x, scale), precision), wide);
    ulna_value *steps = cast(call, unary(call, ULNA_ROUND, quotient), ULNA_FLOAT32);
    if (parameters->zero_point != nullptr) {
        steps =
            add(call, steps, spread_as(call, parameters->zero_point, ULNA_FLOAT32, x, parameters));
    }
    return cast(call, steps, parameters->type);
}

ulna_value *ulna_onnx_dequantize(ulna_onnx_call *call, ulna_value *x,
                                 const ulna_onnx_parameters *parameters, ulna_type type) {
    ulna_tensor encoding;
    if (ulna_onnx_encoding(call, parameters, x, &encoding)) {
        return cast(call, ulna_onnx_encoded(call, x, &encoding), type);
    }
    ulna_value *steps = cast(call, x, ULNA_FLOAT32);
    if (parameters->zero_point != nullptr) {
        steps = subtract(call, steps,
                         spread_as(call, parameters->zero_point, ULNA_FLOAT32, x, parameters));
    }
    ulna_value *scale = spread_as(call, parameters->scale, ULNA_FLOAT32, x, parameters);
    return cast(call, multiply(call, steps, scale), type);
}

/* Between ONNX's plain integers, with a scale and zero point beside them, and real values.
 *
 * Where the parameters are constants they become the value's encoding, and primitives then compute
 * on the integers. Where they come with the run, the arithmetic is spelled out in floats.
 */
#ifndef ULNA_FORMATS_ONNX_QUANTIZATION_H
#define ULNA_FORMATS_ONNX_QUANTIZATION_H

#include "formats/onnx/lowering.h"

typedef struct ulna_onnx_parameters {
    ulna_value *scale;
    ulna_value *zero_point; /* may be null */
    ulna_type type;         /* of the integers */
    int32_t axis;           /* along which there are several of each */
    int32_t block;          /* places of the axis that share them, where they have x's rank; or 0 */
    ulna_type precision;    /* of the division by the scale */
} ulna_onnx_parameters;

/* Whether the parameters make an encoding for x. With a null x, only a single scale does. */
bool ulna_onnx_encoding(ulna_onnx_call *call, const ulna_onnx_parameters *parameters,
                        const ulna_value *x, ulna_tensor *encoding);

/* The same integers under an encoding, and under none. */
ulna_value *ulna_onnx_encoded(ulna_onnx_call *call, ulna_value *x, const ulna_tensor *encoding);
ulna_value *ulna_onnx_plain(ulna_onnx_call *call, ulna_value *x);

ulna_value *ulna_onnx_quantize(ulna_onnx_call *call, ulna_value *x,
                               const ulna_onnx_parameters *parameters);
ulna_value *ulna_onnx_dequantize(ulna_onnx_call *call, ulna_value *x,
                                 const ulna_onnx_parameters *parameters, ulna_type type);

/* A scale or zero point, shaped to broadcast against x. */
ulna_value *ulna_onnx_spread(ulna_onnx_call *call, ulna_value *parameter, ulna_value *x,
                             int32_t axis);

#endif

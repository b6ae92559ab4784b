/* Sliding windows, as ONNX's convolutions and pools describe them. Images are channels-first. */
#ifndef ULNA_FORMATS_ONNX_WINDOWS_H
#define ULNA_FORMATS_ONNX_WINDOWS_H

#include "formats/onnx/lowering.h"

typedef struct ulna_onnx_window {
    int32_t axis_count; /* of spatial axes: from 1 to 3, even after a failure */
    ulna_window sliding;
    bool shares_range;
    ulna_value *sizes;
} ulna_onnx_window;

/* Reads the node's attributes. With null sizes, they come from `kernel_shape`. */
ulna_onnx_window ulna_onnx_read_window(ulna_onnx_call *call, int64_t axis_count, ulna_value *sizes);

/* The window of a convolution with these weights. */
ulna_onnx_window ulna_onnx_convolution_window(ulna_onnx_call *call, ulna_value *weights);

ulna_onnx_window ulna_onnx_pool_window(ulna_onnx_call *call);

/* Vectors of the strides, and of the lengths from a window's first tap to its last, inclusive. */
ulna_value *ulna_onnx_strides(ulna_onnx_call *call, const ulna_onnx_window *window);
ulna_value *ulna_onnx_spans(ulna_onnx_call *call, const ulna_onnx_window *window);

/* Splits each axis's padding between its ends. A negative total goes wholly after. */
ulna_onnx_padding ulna_onnx_share_pads(ulna_onnx_call *call, ulna_value *total,
                                       bool odd_goes_after);

/* The pads of the spatial axes, with automatic ones worked out for an image of these sizes. */
ulna_onnx_padding ulna_onnx_window_pads(ulna_onnx_call *call, const ulna_onnx_window *window,
                                        ulna_value *image_sizes);

/* `bias` and `result` may be null. */
ulna_value *ulna_onnx_convolve(ulna_onnx_call *call, ulna_value *x, ulna_value *weights,
                               ulna_value *bias, const ulna_tensor *result);

/* A convolution of either kind on (x, weights, bias), wrapped in transposes. */
ulna_value *ulna_onnx_slide(ulna_onnx_call *call, const ulna_onnx_window *window, ulna_op op,
                            ulna_value *const inputs[3], const ulna_tensor *result);

ulna_value *ulna_onnx_pool(ulna_onnx_call *call, ulna_value *x, ulna_pooling pooling,
                           const ulna_tensor *result);
ulna_value *ulna_onnx_pool_globally(ulna_onnx_call *call, ulna_value *x, ulna_reduction reduction,
                                    const ulna_tensor *result);

/* Where each tap of each window falls. All are shaped [windows, taps]. */
typedef struct ulna_onnx_taps {
    ulna_value *coordinates[ULNA_MAX_SPATIAL_RANK];
    ulna_value *is_inside;
    ulna_value *places; /* in the flattened image; 0 for a tap outside it */
} ulna_onnx_taps;

ulna_onnx_taps ulna_onnx_list_taps(ulna_onnx_call *call, const ulna_onnx_window *window,
                                   ulna_value *image_sizes, ulna_value *output_sizes);

static inline ulna_value *spatial_sizes(ulna_onnx_call *call, ulna_value *image) {
    return dimensions(call, image, 2, INT64_MAX);
}

#endif

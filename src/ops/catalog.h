/* Every primitive. Each is defined in the file of its name, or of its family's. */
#ifndef ULNA_OPS_CATALOG_H
#define ULNA_OPS_CATALOG_H

#include "ops/primitive.h"

extern const ulna_primitive ulna_unary_primitive;
extern const ulna_primitive ulna_binary_primitive;
extern const ulna_primitive ulna_select_primitive;
extern const ulna_primitive ulna_convert_primitive;
extern const ulna_primitive ulna_reinterpret_primitive;
extern const ulna_primitive ulna_reshape_primitive;
extern const ulna_primitive ulna_squeeze_primitive;
extern const ulna_primitive ulna_unsqueeze_primitive;
extern const ulna_primitive ulna_transpose_primitive;
extern const ulna_primitive ulna_slice_primitive;
extern const ulna_primitive ulna_concat_primitive;
extern const ulna_primitive ulna_pad_primitive;
extern const ulna_primitive ulna_broadcast_primitive;
extern const ulna_primitive ulna_tile_primitive;
extern const ulna_primitive ulna_depth_shuffle_primitive;
extern const ulna_primitive ulna_batch_shuffle_primitive;
extern const ulna_primitive ulna_gather_primitive;
extern const ulna_primitive ulna_gather_elements_primitive;
extern const ulna_primitive ulna_gather_nd_primitive;
extern const ulna_primitive ulna_scatter_elements_primitive;
extern const ulna_primitive ulna_scatter_nd_primitive;
extern const ulna_primitive ulna_shape_primitive;
extern const ulna_primitive ulna_range_primitive;
extern const ulna_primitive ulna_reduce_primitive;
extern const ulna_primitive ulna_arg_reduce_primitive;
extern const ulna_primitive ulna_cumulate_primitive;
extern const ulna_primitive ulna_softmax_primitive;
extern const ulna_primitive ulna_normalize_primitive;
extern const ulna_primitive ulna_local_normalize_primitive;
extern const ulna_primitive ulna_convolution_primitive;
extern const ulna_primitive ulna_transposed_convolution_primitive;
extern const ulna_primitive ulna_matmul_primitive;
extern const ulna_primitive ulna_pool_primitive;
extern const ulna_primitive ulna_resize_primitive;
extern const ulna_primitive ulna_grid_sample_primitive;
extern const ulna_primitive ulna_roi_align_primitive;
extern const ulna_primitive ulna_fourier_primitive;
extern const ulna_primitive ulna_recurrence_primitive;
extern const ulna_primitive ulna_integer_lstm_primitive;
extern const ulna_primitive ulna_top_k_primitive;
extern const ulna_primitive ulna_nonzero_primitive;
extern const ulna_primitive ulna_unique_primitive;
extern const ulna_primitive ulna_suppress_primitive;
extern const ulna_primitive ulna_detect_primitive;
extern const ulna_primitive ulna_if_primitive;
extern const ulna_primitive ulna_loop_primitive;

#endif

/* The table of primitives, and the checks that they all share. */
#include "ops/primitive.h"

#include "base/limits.h"
#include "ops/catalog.h"

static const ulna_primitive *const PRIMITIVES[ULNA_OP_COUNT] = {
    [ULNA_OP_UNARY] = &ulna_unary_primitive,
    [ULNA_OP_BINARY] = &ulna_binary_primitive,
    [ULNA_OP_SELECT] = &ulna_select_primitive,
    [ULNA_OP_CONVERT] = &ulna_convert_primitive,
    [ULNA_OP_REINTERPRET] = &ulna_reinterpret_primitive,
    [ULNA_OP_RESHAPE] = &ulna_reshape_primitive,
    [ULNA_OP_SQUEEZE] = &ulna_squeeze_primitive,
    [ULNA_OP_UNSQUEEZE] = &ulna_unsqueeze_primitive,
    [ULNA_OP_TRANSPOSE] = &ulna_transpose_primitive,
    [ULNA_OP_SLICE] = &ulna_slice_primitive,
    [ULNA_OP_CONCAT] = &ulna_concat_primitive,
    [ULNA_OP_PAD] = &ulna_pad_primitive,
    [ULNA_OP_BROADCAST] = &ulna_broadcast_primitive,
    [ULNA_OP_TILE] = &ulna_tile_primitive,
    [ULNA_OP_DEPTH_SHUFFLE] = &ulna_depth_shuffle_primitive,
    [ULNA_OP_BATCH_SHUFFLE] = &ulna_batch_shuffle_primitive,
    [ULNA_OP_GATHER] = &ulna_gather_primitive,
    [ULNA_OP_GATHER_ELEMENTS] = &ulna_gather_elements_primitive,
    [ULNA_OP_GATHER_ND] = &ulna_gather_nd_primitive,
    [ULNA_OP_SCATTER_ELEMENTS] = &ulna_scatter_elements_primitive,
    [ULNA_OP_SCATTER_ND] = &ulna_scatter_nd_primitive,
    [ULNA_OP_SHAPE] = &ulna_shape_primitive,
    [ULNA_OP_RANGE] = &ulna_range_primitive,
    [ULNA_OP_REDUCE] = &ulna_reduce_primitive,
    [ULNA_OP_ARG_REDUCE] = &ulna_arg_reduce_primitive,
    [ULNA_OP_CUMULATE] = &ulna_cumulate_primitive,
    [ULNA_OP_SOFTMAX] = &ulna_softmax_primitive,
    [ULNA_OP_NORMALIZE] = &ulna_normalize_primitive,
    [ULNA_OP_LOCAL_NORMALIZE] = &ulna_local_normalize_primitive,
    [ULNA_OP_CONVOLUTION] = &ulna_convolution_primitive,
    [ULNA_OP_TRANSPOSED_CONVOLUTION] = &ulna_transposed_convolution_primitive,
    [ULNA_OP_MATMUL] = &ulna_matmul_primitive,
    [ULNA_OP_POOL] = &ulna_pool_primitive,
    [ULNA_OP_RESIZE] = &ulna_resize_primitive,
    [ULNA_OP_GRID_SAMPLE] = &ulna_grid_sample_primitive,
    [ULNA_OP_ROI_ALIGN] = &ulna_roi_align_primitive,
    [ULNA_OP_FOURIER] = &ulna_fourier_primitive,
    [ULNA_OP_RECURRENCE] = &ulna_recurrence_primitive,
    [ULNA_OP_INTEGER_LSTM] = &ulna_integer_lstm_primitive,
    [ULNA_OP_TOP_K] = &ulna_top_k_primitive,
    [ULNA_OP_NONZERO] = &ulna_nonzero_primitive,
    [ULNA_OP_UNIQUE] = &ulna_unique_primitive,
    [ULNA_OP_SUPPRESS] = &ulna_suppress_primitive,
    [ULNA_OP_DETECT] = &ulna_detect_primitive,
    [ULNA_OP_IF] = &ulna_if_primitive,
    [ULNA_OP_LOOP] = &ulna_loop_primitive,
};

const ulna_primitive *ulna_primitive_of(ulna_op op) {
    return PRIMITIVES[op];
}

/* Whether the kernel reads no more of its first input than it writes. */
static bool only_picks(const ulna_node *node) {
    return ulna_primitive_of(node->op)->list_copies != nullptr || node->op == ULNA_OP_SHAPE ||
           node->op == ULNA_OP_GATHER || node->op == ULNA_OP_GATHER_ELEMENTS ||
           node->op == ULNA_OP_GATHER_ND;
}

double ulna_node_steps(const ulna_node *node) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    double steps = 0;
    for (size_t index = only_picks(node) ? 1 : 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        steps += input == nullptr ? 0 : (double)ulna_shape_bulk(&input->shape);
    }
    for (size_t index = 0; index < node->output_count; index++) {
        steps += (double)ulna_shape_bulk(&ulna_output(node, index)->shape);
    }
    steps *= primitive->steps_per_element == nullptr ? 1 : primitive->steps_per_element(node);
    return steps +
           (primitive->multiply_adds == nullptr ? 0 : (double)primitive->multiply_adds(node));
}

static ulna_status infer_outputs(const ulna_node *node, ulna_error *error) {
    for (size_t index = 0; index < node->output_count; index++) {
        ulna_output(node, index)->shape = (ulna_shape){.rank = ULNA_UNKNOWN};
    }
    bool ranks_are_known = true;
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        ranks_are_known &= input == nullptr || input->shape.rank != ULNA_UNKNOWN;
    }
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    if (ranks_are_known || primitive->takes_unknown_ranks) {
        ULNA_TRY(primitive->infer(node, error));
    }
    for (size_t index = 0; index < node->output_count; index++) {
        const ulna_limits *limits = ulna_limits_of(node->outputs[index]->graph->region->allocator);
        ULNA_TRY(ulna_tensor_validate(ulna_output(node, index), error));
        ULNA_TRY(ulna_tensor_check_size(ulna_output(node, index), limits->tensor_size, error));
    }
    return ULNA_OK;
}

ulna_status ulna_node_infer(const ulna_node *node, ulna_error *error) {
    const ulna_status status = infer_outputs(node, error);
    if (status != ULNA_OK) {
        ulna_error_locate(error, node);
    }
    return status;
}

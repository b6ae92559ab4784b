/* The opencl back end: which nodes it takes, and the walk that turns a partition into launches. */
#include "backends/opencl/compiler.h"

/* Kernels index in 32 bits, with room to step a little past a tensor's end. */
enum { MOST_ELEMENTS = 1 << 30 };

static const struct {
    void (*compile)(ulna_cl_compiler *compiler);
    const char *(*refuses)(const ulna_node *node);
    bool checks_encodings; /* itself */
} LAYERS[ULNA_OP_COUNT] = {
    [ULNA_OP_UNARY] = {ulna_cl_compile_elementwise, ulna_cl_chain_refuses},
    [ULNA_OP_BINARY] = {ulna_cl_compile_elementwise, ulna_cl_chain_refuses},
    [ULNA_OP_SELECT] = {ulna_cl_compile_elementwise, ulna_cl_chain_refuses},
    [ULNA_OP_CONVERT] = {ulna_cl_compile_elementwise, ulna_cl_chain_refuses},
    [ULNA_OP_TRANSPOSE] = {ulna_cl_compile_movement},
    [ULNA_OP_SLICE] = {ulna_cl_compile_movement},
    [ULNA_OP_CONCAT] = {ulna_cl_compile_movement},
    [ULNA_OP_PAD] = {ulna_cl_compile_movement},
    [ULNA_OP_BROADCAST] = {ulna_cl_compile_movement},
    [ULNA_OP_TILE] = {ulna_cl_compile_movement},
    [ULNA_OP_DEPTH_SHUFFLE] = {ulna_cl_compile_movement},
    [ULNA_OP_BATCH_SHUFFLE] = {ulna_cl_compile_movement},
    [ULNA_OP_GATHER] = {ulna_cl_compile_gather},
    [ULNA_OP_GATHER_ELEMENTS] = {ulna_cl_compile_gather},
    [ULNA_OP_GATHER_ND] = {ulna_cl_compile_gather},
    [ULNA_OP_SCATTER_ELEMENTS] = {ulna_cl_compile_scatter, ulna_cl_scatter_refuses},
    [ULNA_OP_SCATTER_ND] = {ulna_cl_compile_scatter, ulna_cl_scatter_refuses},
    [ULNA_OP_REDUCE] = {ulna_cl_compile_reduce},
    [ULNA_OP_ARG_REDUCE] = {ulna_cl_compile_arg_reduce},
    [ULNA_OP_CUMULATE] = {ulna_cl_compile_cumulate, ulna_cl_cumulate_refuses},
    [ULNA_OP_SOFTMAX] = {ulna_cl_compile_softmax},
    [ULNA_OP_NORMALIZE] = {ulna_cl_compile_normalize},
    [ULNA_OP_LOCAL_NORMALIZE] = {ulna_cl_compile_local_normalize, ulna_cl_local_normalize_refuses},
    [ULNA_OP_CONVOLUTION] = {ulna_cl_compile_product, ulna_cl_product_refuses},
    [ULNA_OP_TRANSPOSED_CONVOLUTION] = {ulna_cl_compile_product, ulna_cl_product_refuses},
    [ULNA_OP_MATMUL] = {ulna_cl_compile_product, ulna_cl_product_refuses},
    [ULNA_OP_POOL] = {ulna_cl_compile_pool, ulna_cl_pool_refuses},
    [ULNA_OP_RESIZE] = {ulna_cl_compile_resize, ulna_cl_resize_refuses},
    [ULNA_OP_RECURRENCE] = {ulna_cl_compile_recurrence, ulna_cl_recurrence_refuses, true},
    [ULNA_OP_INTEGER_LSTM] = {ulna_cl_compile_recurrence, ulna_cl_recurrence_refuses, true},
};

static const char *refuses_tensor(const ulna_node *node, const ulna_tensor *tensor, bool is_shape) {
    if (tensor == nullptr || is_shape) {
        return nullptr;
    }
    const size_t count = ulna_shape_count(&tensor->shape);
    if (count > MOST_ELEMENTS || (count == 0 && node->op != ULNA_OP_CONCAT)) {
        return "opencl takes only tensors of 1 to 2^30 elements";
    }
    const bool is_converted =
        tensor->data != nullptr && tensor->type != ULNA_FLOAT64 && tensor->type != ULNA_UINT64;
    return is_converted || ulna_cl_can_store(tensor) || LAYERS[node->op].checks_encodings
               ? nullptr
               : "opencl takes no float64, bfloat16 or uint64, and takes 4-bit types and scales "
                 "for each slice only as constants";
}

static const char *refuses(const ulna_node *node) {
    if (LAYERS[node->op].compile == nullptr) {
        return node->op == ULNA_OP_REINTERPRET
                   ? "opencl reinterprets only between types of one width"
                   : "opencl leaves sorting, searches, sampling and Fourier transforms to the "
                     "processor";
    }
    const uint32_t shape_inputs = ulna_primitive_of(node->op)->shape_inputs;
    const char *reason = nullptr;
    for (size_t index = 0; reason == nullptr && index < node->input_count; index++) {
        reason =
            refuses_tensor(node, ulna_input(node, index),
                           index < 8 * sizeof shape_inputs && (shape_inputs >> index & 1) != 0);
    }
    for (size_t index = 0; reason == nullptr && index < node->output_count; index++) {
        reason = refuses_tensor(node, ulna_output(node, index), false);
    }
    return reason != nullptr || LAYERS[node->op].refuses == nullptr
               ? reason
               : LAYERS[node->op].refuses(node);
}

static ulna_status compile_nodes(ulna_cl_compiler *compiler) {
    const ulna_compilation *compilation = compiler->compilation;
    const size_t count = compilation->node_count;
    compiler->is_claimed = ulna_cl_temporary(compiler, count, sizeof(bool));
    compiler->deferred = ulna_cl_temporary(compiler, count, sizeof(ulna_node *));
    compiler->tensors = ulna_cl_temporary(
        compiler, compilation->nodes[0]->outputs[0]->graph->value_count, sizeof(ulna_cl_tensor *));
    for (size_t position = 0; position < count && compiler->status == ULNA_OK; position++) {
        compiler->node = compilation->nodes[position];
        if (compiler->deferred[position] != nullptr) {
            compiler->node = compiler->deferred[position];
            ulna_cl_compile_attention(compiler);
        } else if (!compiler->is_claimed[position] && !ulna_cl_defer_attention(compiler)) {
            LAYERS[compiler->node->op].compile(compiler);
        }
        if (compiler->status != ULNA_OK) {
            ulna_error_locate(compilation->error, compiler->node);
        }
    }
    ULNA_TRY(compiler->status);
    return ulna_cl_link(compiler);
}

static ulna_status compile(ulna_compilation *compilation) {
    ulna_cl_session *session = compilation->session;
    ulna_cl_partition *partition = ulna_region_array(compilation->region, 1, sizeof *partition);
    if (partition == nullptr) {
        return ulna_fail_memory(compilation->error);
    }
    *partition = (ulna_cl_partition){session, session->plan->device};
    const ulna_allocator *allocator = &compilation->context->allocator;
    const ulna_byte_stream empty = {.allocator = allocator};
    ulna_cl_compiler compiler = {
        compilation,     partition,           partition->device,  {.allocator = allocator},
        .macros = empty, .parameters = empty, .arguments = empty, .functions = empty};
    const ulna_status status = compile_nodes(&compiler);
    ulna_stream_clear(&compiler.macros);
    ulna_stream_clear(&compiler.parameters);
    ulna_stream_clear(&compiler.arguments);
    ulna_stream_clear(&compiler.functions);
    ulna_region_clear(&compiler.workspace);
    if (status != ULNA_OK) {
        ulna_cl_release_partition(partition);
    }
    return status;
}

static ulna_device *device_of(const void *plan) {
    return ((const ulna_cl_plan *)plan)->device;
}

const ulna_backend ulna_opencl_backend = {.version = ULNA_BACKEND_VERSION,
                                          .name = "opencl",
                                          .alias = "GpuAcc",
                                          .refuses = refuses,
                                          .compile = compile,
                                          .has_own_memory = true,
                                          .begin_plan = ulna_cl_begin_plan,
                                          .end_plan = ulna_cl_end_plan,
                                          .device_of = device_of,
                                          .begin_session = ulna_cl_begin_session,
                                          .end_session = ulna_cl_end_session};

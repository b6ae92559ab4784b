/* The cpu back end: which nodes it takes, and the walk that turns a partition into workloads. */
#include "backends/cpu/layers.h"
#include "backends/cpu/row_fusion.h"
#include "backends/plain_workload.h"
#include "backends/signedness.h"

#define DECLARE_KERNELS(set) extern const ulna_kernels ulna_kernels_##set

DECLARE_KERNELS(portable);
DECLARE_KERNELS(avx2);
DECLARE_KERNELS(avx512);
DECLARE_KERNELS(neon);
DECLARE_KERNELS(dotprod);
DECLARE_KERNELS(i8mm);

static const ulna_kernels *const KERNELS[ULNA_ISA_COUNT] = {
    [ULNA_ISA_PORTABLE] = &ulna_kernels_portable,
#if defined(__x86_64__)
    [ULNA_ISA_AVX2] = &ulna_kernels_avx2,
    [ULNA_ISA_AVX512] = &ulna_kernels_avx512,
    [ULNA_ISA_AVX512_BF16] = &ulna_kernels_avx512,
#elif defined(__aarch64__)
    [ULNA_ISA_NEON] = &ulna_kernels_neon,
    [ULNA_ISA_DOTPROD] = &ulna_kernels_dotprod,
    [ULNA_ISA_I8MM] = &ulna_kernels_i8mm,
#elif defined(__arm__)
    [ULNA_ISA_NEON] = &ulna_kernels_neon,
#endif
};

extern const ulna_float_product_kernels ulna_reduced_products_avx512bf16;
extern const ulna_float_product_kernels ulna_reduced_products_fp16;
extern const ulna_float_product_kernels ulna_reduced_products_bf16;

/* null where a precision has no faster product than float32's. */
static const ulna_float_product_kernels *const REDUCED[ULNA_ISA_COUNT][ULNA_PRECISION_COUNT] = {
    [ULNA_ISA_PORTABLE] = {nullptr},
#if defined(__x86_64__)
    [ULNA_ISA_AVX512_BF16][ULNA_PRECISION_BF16] = &ulna_reduced_products_avx512bf16,
#elif defined(__aarch64__)
    [ULNA_ISA_DOTPROD][ULNA_PRECISION_FP16] = &ulna_reduced_products_fp16,
    [ULNA_ISA_I8MM][ULNA_PRECISION_BF16] = &ulna_reduced_products_bf16,
#endif
};

/* Only a processor that cannot widen float16 products may sum them in float16. One that can does so
 * no faster than it multiplies float32. */
static const ulna_float_product_kernels *reduced_products(const ulna_compilation *compilation) {
    return compilation->precision == ULNA_PRECISION_FP16 && ulna_widens_float16_products()
               ? nullptr
               : REDUCED[compilation->context->instruction_set][compilation->precision];
}

static bool (*const LAYERS[ULNA_OP_COUNT])(ulna_compiler *compiler) = {
    [ULNA_OP_UNARY] = ulna_cpu_compile_elementwise,
    [ULNA_OP_BINARY] = ulna_cpu_compile_elementwise,
    [ULNA_OP_SELECT] = ulna_cpu_compile_elementwise,
    [ULNA_OP_CONVERT] = ulna_cpu_compile_elementwise,
    [ULNA_OP_TRANSPOSE] = ulna_cpu_compile_movement,
    [ULNA_OP_SLICE] = ulna_cpu_compile_movement,
    [ULNA_OP_CONCAT] = ulna_cpu_compile_movement,
    [ULNA_OP_PAD] = ulna_cpu_compile_movement,
    [ULNA_OP_BROADCAST] = ulna_cpu_compile_movement,
    [ULNA_OP_TILE] = ulna_cpu_compile_movement,
    [ULNA_OP_DEPTH_SHUFFLE] = ulna_cpu_compile_movement,
    [ULNA_OP_BATCH_SHUFFLE] = ulna_cpu_compile_movement,
    [ULNA_OP_GATHER] = ulna_cpu_compile_gather,
    [ULNA_OP_CONVOLUTION] = ulna_cpu_compile_product,
    [ULNA_OP_TRANSPOSED_CONVOLUTION] = ulna_cpu_compile_product,
    [ULNA_OP_MATMUL] = ulna_cpu_compile_product,
    [ULNA_OP_POOL] = ulna_cpu_compile_pool,
    [ULNA_OP_REDUCE] = ulna_cpu_compile_reduce,
    [ULNA_OP_RESIZE] = ulna_cpu_compile_resize,
    [ULNA_OP_SOFTMAX] = ulna_cpu_compile_softmax,
    [ULNA_OP_ARG_REDUCE] = ulna_cpu_compile_arg_reduce,
    [ULNA_OP_NORMALIZE] = ulna_cpu_compile_normalize,
    [ULNA_OP_LOCAL_NORMALIZE] = ulna_cpu_compile_local_normalize,
    [ULNA_OP_CUMULATE] = ulna_cpu_compile_cumulate,
    [ULNA_OP_FOURIER] = ulna_cpu_compile_fourier,
    [ULNA_OP_TOP_K] = ulna_cpu_compile_top_k,
    [ULNA_OP_RECURRENCE] = ulna_cpu_compile_recurrence,
    [ULNA_OP_INTEGER_LSTM] = ulna_cpu_compile_recurrence,
};

/* A product is so much slower without its kernels that the caller should hear of it. */
static const char *refuses(const ulna_node *node) {
    const bool is_refused =
        LAYERS[node->op] == ulna_cpu_compile_product && !ulna_cpu_takes_product(node);
    return is_refused ? "its products take only floats of up to 32 bits and integers of up to 16, "
                        "with sums of bytes that fit 32 bits and images of up to 2^29 elements"
                      : nullptr;
}

/* What has no vector code, such as sorting and indexing, runs on its primitive's own kernel. */
static void compile_node(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    if (LAYERS[node->op] == nullptr || !LAYERS[node->op](compiler)) {
        compiler->workload = ulna_plain_workload(node);
        compiler->workload.kernel = "scalar";
    }
}

/* No more than the products' constant weights will take once they are packed. */
static size_t least_packed_size(const ulna_compiler *compiler) {
    const size_t float_size =
        compiler->reduced_products == nullptr ? sizeof(float) : sizeof(uint16_t);
    size_t size = 0;
    for (size_t position = 0; position < compiler->compilation->node_count; position++) {
        const ulna_node *node = compiler->compilation->nodes[position];
        const ulna_value *weights = LAYERS[node->op] == ulna_cpu_compile_product
                                        ? node->inputs[ULNA_PRODUCT_WEIGHTS]
                                        : nullptr;
        if (weights != nullptr && weights->is_lasting && weights->uses->node == node) {
            size += ulna_is_float(&weights->tensor)
                        ? ulna_shape_count(&weights->tensor.shape) * float_size
                        : ulna_tensor_size(&weights->tensor);
        }
    }
    return size;
}

static void spend_weights(const ulna_compiler *compiler, const ulna_node *compiled) {
    if (!compiler->is_out_of_memory && LAYERS[compiled->op] == ulna_cpu_compile_product &&
        ulna_cpu_only_packs_weights(compiled)) {
        ulna_weight_cache_spend(compiler->compilation->weights,
                                compiled->inputs[ULNA_PRODUCT_WEIGHTS]);
    }
}

/* A fused workload runs in the place of its last node, by which time all its inputs are ready. */
static ulna_status compile(ulna_compilation *compilation) {
    const ulna_context *context = compilation->context;
    ulna_compiler compiler = {compilation, KERNELS[context->instruction_set],
                              reduced_products(compilation), context->threads};
    const ulna_type bytes =
        compiler.kernels->integer_products->inputs_are_signed ? ULNA_INT8 : ULNA_UINT8;
    compiler.is_out_of_memory =
        !ulna_weight_cache_expect(compilation->weights, least_packed_size(&compiler)) ||
        (compilation->may_fuse && !ulna_prefer_bytes(compilation, bytes));
    compiler.is_claimed = ulna_cpu_allocate(&compiler, compilation->node_count, sizeof(bool));
    ulna_workload *workloads = compilation->workloads + compilation->workload_count;
    for (size_t position = 0; position < compilation->node_count; position++) {
        workloads[position].node = nullptr;
    }
    for (size_t position = 0; position < compilation->node_count && !compiler.is_out_of_memory;
         position++) {
        if (!compiler.is_claimed[position] && ulna_cpu_begin(&compiler, position)) {
            compile_node(&compiler);
            workloads[compiler.position] = compiler.workload;
        }
        spend_weights(&compiler, compilation->nodes[position]);
    }
    if (compilation->may_fuse && !compiler.is_out_of_memory) {
        ulna_fuse_rows(&compiler, workloads);
    }
    if (compiler.is_out_of_memory) {
        return ulna_fail_memory(compilation->error);
    }
    for (size_t position = 0; position < compilation->node_count; position++) {
        if (workloads[position].node != nullptr) {
            compilation->workloads[compilation->workload_count++] = workloads[position];
        }
    }
    return ULNA_OK;
}

const ulna_backend ulna_cpu_backend = {ULNA_BACKEND_VERSION, "cpu", "CpuAcc", refuses, compile};

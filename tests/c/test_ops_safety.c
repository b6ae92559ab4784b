/* Whatever node `infer` lets through, its kernel keeps to its tensors and writes all of its
 * outputs.
 *
 * Seeded nodes start from a valid pattern for each primitive, and then have their shapes, types,
 * data and attributes disturbed. Every buffer has its exact size, for the sanitizers to watch.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/elements.h"
#include "ops/primitive.h"
#include "support/graphs.h"

enum {
    TRIALS = 5000,
    FEWEST_RUNS = 100,
    MOST_TENSORS = ULNA_RECURRENCE_INPUT_COUNT,
    MOST_WORK = 1 << 14
};

/* Inputs are separated by spaces. Each is a kind and then its dimensions, where a digit stands for
 * itself and a letter for a size that the trial draws. Kinds: x data, f float32, i integers, ?
 * bool, b, h and w quantised 8, 16 and 32 bits, - absent. */
static const struct {
    ulna_op op;
    const char *inputs;
    ulna_attributes attributes;
} PATTERNS[] = {
    {ULNA_OP_UNARY, "xab"},
    {ULNA_OP_BINARY, "xa1c xbc"},
    {ULNA_OP_BINARY, "iab ib"},
    {ULNA_OP_SELECT, "?a1 xab xb"},
    {ULNA_OP_CONVERT, "xab"},
    {ULNA_OP_TRANSPOSE, "xab i2"},
    {ULNA_OP_SLICE, "xabc i2 i2 - i2"},
    {ULNA_OP_SLICE, "xabc i1 i1 i1"},
    {ULNA_OP_CONCAT, "xab xcb xdb"},
    {ULNA_OP_PAD, "xab i22 x"},
    {ULNA_OP_BROADCAST, "x1a1 i1"},
    {ULNA_OP_TILE, "xab i2"},
    {ULNA_OP_DEPTH_SHUFFLE, "xa244", {.depth_shuffle = {2}}},
    {ULNA_OP_BATCH_SHUFFLE, "x666a i2"},
    {ULNA_OP_GATHER, "xabc ia2"},
    {ULNA_OP_GATHER_ELEMENTS, "xab icb"},
    {ULNA_OP_GATHER_ND, "xabc ia1"},
    {ULNA_OP_SCATTER_ELEMENTS, "xab icb xcb"},
    {ULNA_OP_SCATTER_ND, "xab ic1 xcb"},
    {ULNA_OP_SHAPE, "xab"},
    {ULNA_OP_RANGE, "x x x"},
    {ULNA_OP_REDUCE, "xabc i2"},
    {ULNA_OP_ARG_REDUCE, "xabc"},
    {ULNA_OP_CUMULATE, "xabc i"},
    {ULNA_OP_SOFTMAX, "xabc"},
    {ULNA_OP_NORMALIZE, "xabc xc xb1"},
    {ULNA_OP_LOCAL_NORMALIZE, "xabcd"},
    {ULNA_OP_CONVOLUTION, "xab5c xde2c xd"},
    {ULNA_OP_CONVOLUTION, "fa54 b2b2"},
    {ULNA_OP_TRANSPOSED_CONVOLUTION, "xabcd xe23d xe"},
    {ULNA_OP_TRANSPOSED_CONVOLUTION, "xab4 x2c2 - i3"},
    {ULNA_OP_MATMUL, "xabc xcd xd"},
    {ULNA_OP_POOL, "xab5c", {.pool.size = {1, 3}}},
    {ULNA_OP_RESIZE, "xab i2"},
    {ULNA_OP_RESIZE, "xa i1 f1", {.resize = {ULNA_INTERPOLATE_CUBIC, .antialias = true}}},
    {ULNA_OP_GRID_SAMPLE, "xabcd xae22"},
    {ULNA_OP_ROI_ALIGN, "x4bcd xe4 ie", {.roi_align = {2, 2, 0, 1}}},
    {ULNA_OP_FOURIER, "xab1 i"},
    {ULNA_OP_FOURIER, "xab2"},
    {ULNA_OP_RECURRENCE, "fabc xcc fbc - ib"},
    {ULNA_OP_RECURRENCE, "fab6 x62 fb2 - - f2", {.recurrence = {ULNA_CELL_GRU}}},
    {ULNA_OP_RECURRENCE,
     "fab8 x8c fbc fb2 - - f42 f42 f42 xc2 fc",
     {.recurrence = {ULNA_CELL_LSTM}}},
    {ULNA_OP_INTEGER_LSTM, "wab6 b62 bb2 hb2 ib", {.recurrence = {ULNA_CELL_COUPLED_LSTM}}},
    {ULNA_OP_INTEGER_LSTM,
     "wab8 b8c bbc hb2 - - h42 h42 w42 bc2 wc",
     {.recurrence = {ULNA_CELL_LSTM, .scales.gates = {1, 1, 1, 1}}}},
    {ULNA_OP_TOP_K, "xab i"},
    {ULNA_OP_NONZERO, "xab"},
    {ULNA_OP_UNIQUE, "xab"},
    {ULNA_OP_SUPPRESS, "xab4 xacb i f f f"},
    {ULNA_OP_DETECT, "x1a4 x1a3 xa4", {.detect = {2, 3, 2, 2, .scales = {1, 1, 1, 1}}}},
    {ULNA_OP_DETECT, "x1a4 x1a3 xa4", {.detect = {3, 3, 1, 2, true, .scales = {1, 1, 1, 1}}}},
};

static uint64_t draw(uint64_t *seed, uint64_t count) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % count;
}

static double draw_number(uint64_t *seed) {
    static const double EXTREMES[] = {INFINITY, -INFINITY, NAN, 0x1p31,
                                      -0x1p31,  0x1p40,    0.5, 1e-30};
    static const double SMALL[] = {0, 0, 1, 1, 2, 3, -1, -2, 7};
    return draw(seed, 16) == 0 ? EXTREMES[draw(seed, ULNA_COUNT(EXTREMES))]
                               : SMALL[draw(seed, ULNA_COUNT(SMALL))];
}

static ulna_tensor draw_encoding(uint64_t *seed) {
    static const float SCALES[] = {0.5F, 0, 1e30F};
    ulna_tensor tensor = {.type = (ulna_type)draw(seed, ULNA_TYPE_COUNT)};
    if (!ulna_is_float(&tensor) && tensor.type != ULNA_BOOL && draw(seed, 2) == 0) {
        static const int32_t ZERO_POINT = 3;
        tensor.quantization =
            (ulna_quantization){1, &SCALES[draw(seed, ULNA_COUNT(SCALES))], &ZERO_POINT};
    }
    return tensor;
}

static ulna_tensor encoding_of(char kind, const ulna_tensor *data) {
    static const char KINDS[] = "fi?bhw";
    static const ulna_type TYPES[] = {ULNA_FLOAT32, ULNA_INT64, ULNA_BOOL,
                                      ULNA_INT8,    ULNA_INT16, ULNA_INT32};
    static const float SCALE = 0x1p-11F;
    if (kind == 'x') {
        return *data;
    }
    return (ulna_tensor){.type = TYPES[strchr(KINDS, kind) - KINDS],
                         .quantization = {strchr("bhw", kind) != nullptr, &SCALE}};
}

static ulna_value *draw_input(ulna_builder *builder, uint64_t *seed, ulna_tensor tensor) {
    if (draw(seed, 30) == 0) {
        const ulna_shape shape = tensor.shape;
        tensor = draw_encoding(seed);
        tensor.shape = shape;
    }
    if (draw(seed, 15) == 0) {
        tensor.shape.dims[draw(seed, 4)] = (int64_t)draw(seed, 4);
        tensor.shape.rank = (int32_t)ulna_max(tensor.shape.rank + (int64_t)draw(seed, 3) - 1, 0);
    }
    ulna_value *value = ulna_add_blank_constant(builder, &tensor);
    for (size_t index = 0; index < ulna_shape_count(&value->tensor.shape); index++) {
        ulna_tensor_set(&value->tensor, index, draw_number(seed));
    }
    return value;
}

static size_t draw_inputs(ulna_builder *builder, uint64_t *seed, const char *pattern,
                          ulna_value **inputs) {
    const ulna_tensor data = draw_encoding(seed);
    int64_t sizes['f' - 'a'];
    for (size_t index = 0; index < ULNA_COUNT(sizes); index++) {
        sizes[index] = draw(seed, 12) == 0 ? 0 : 1 + (int64_t)draw(seed, 5);
    }
    size_t count = 0;
    for (const char *next = pattern; *next != '\0'; next += *next == ' ') {
        const char kind = *next++;
        ulna_tensor tensor = kind == '-' ? data : encoding_of(kind, &data);
        for (; *next > ' '; next++) {
            tensor.shape.dims[tensor.shape.rank++] =
                *next >= 'a' ? sizes[*next - 'a'] : *next - '0';
        }
        inputs[count++] = kind == '-' ? nullptr : draw_input(builder, seed, tensor);
    }
    return count;
}

static bool starts_with_flags(ulna_op op) {
    return op == ULNA_OP_BATCH_SHUFFLE || op == ULNA_OP_CUMULATE || op == ULNA_OP_MATMUL ||
           op == ULNA_OP_UNIQUE || op == ULNA_OP_SUPPRESS || op == ULNA_OP_SLICE;
}

/* Overwrites a few words. Those that may hold bools take only bytes that a bool can. */
static void disturb(uint64_t *seed, ulna_op op, ulna_attributes *attributes) {
    static const uint32_t FLAGS[] = {0, 1, 0x100, 0x101};
    static const int32_t NUMBERS[] = {2, 3, 4, -1, -2, INT32_MAX, INT32_MIN};
    const bool has_window = op == ULNA_OP_CONVOLUTION || op == ULNA_OP_TRANSPOSED_CONVOLUTION;
    const size_t words = has_window || op == ULNA_OP_POOL ? sizeof(ulna_pool_attributes) / 4 : 5;
    for (uint64_t left = draw(seed, 4); left > 0; left--) {
        const size_t word = (size_t)draw(seed, words);
        const bool is_number = (has_window && word < sizeof(ulna_window) / 4) ||
                               (op == ULNA_OP_POOL && word + 1 < words) ||
                               (word == 0 && !starts_with_flags(op));
        const uint32_t value = is_number && draw(seed, 2) == 0
                                   ? (uint32_t)NUMBERS[draw(seed, ULNA_COUNT(NUMBERS))]
                                   : FLAGS[draw(seed, ULNA_COUNT(FLAGS))];
        memcpy((char *)attributes + word * sizeof value, &value, sizeof value);
    }
    if (op == ULNA_OP_ROI_ALIGN) {
        attributes->roi_align.samples %= 4; /* hundreds are valid, but slow */
    }
    if (op == ULNA_OP_UNARY || op == ULNA_OP_BINARY) {
        attributes->unary.function = (ulna_unary_function)draw(seed, ULNA_UNARY_COUNT);
    }
}

static void *filled(size_t size, int byte) {
    void *memory = malloc(size + (size == 0));
    assert_non_null(memory);
    return memset(memory, byte, size);
}

/* Runs the kernel on fresh memory that is full of one byte. The caller frees the outputs' data. */
static ulna_status evaluate(const ulna_node *node, size_t scratch_size, int byte,
                            ulna_tensor *outputs) {
    ulna_tensor inputs[MOST_TENSORS] = {};
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        if (input != nullptr) {
            inputs[index] = *input;
            inputs[index].data =
                memcpy(filled(ulna_tensor_size(input), 0), input->data, ulna_tensor_size(input));
        }
    }
    for (size_t index = 0; index < node->output_count; index++) {
        outputs[index] = *ulna_output(node, index);
        outputs[index].data = filled(ulna_tensor_size(&outputs[index]), byte);
    }
    const ulna_evaluation evaluation = {node, inputs, outputs, filled(scratch_size, byte)};
    const ulna_status status = ulna_primitive_of(node->op)->evaluate(&evaluation);
    free(evaluation.scratch);
    for (size_t index = 0; index < MOST_TENSORS; index++) {
        free(inputs[index].data);
    }
    return status;
}

/* Whether the node was small enough to run, and ran. */
static bool run_twice(const ulna_node *node) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    size_t work = 0;
    for (size_t index = 0; index < node->output_count; index++) {
        assert_true(ulna_shape_is_known(&ulna_output(node, index)->shape));
        work += ulna_shape_count(&ulna_output(node, index)->shape);
    }
    const size_t scratch_size =
        work == 0 || primitive->scratch_size == nullptr ? 0 : primitive->scratch_size(node);
    if (work == 0 || work > MOST_WORK || scratch_size > MOST_WORK) {
        return false;
    }
    ulna_tensor first[MOST_TENSORS] = {};
    ulna_tensor second[MOST_TENSORS] = {};
    const ulna_status status = evaluate(node, scratch_size, 0, first);
    assert_int_equal(evaluate(node, scratch_size, UINT8_MAX, second), status);
    for (size_t index = 0; index < MOST_TENSORS; index++) {
        if (status == ULNA_OK && first[index].data != nullptr &&
            memcmp(first[index].data, second[index].data, ulna_tensor_size(&first[index])) != 0) {
            fail_msg("%s depends on what its memory held", primitive->name);
        }
        free(first[index].data);
        free(second[index].data);
    }
    return status == ULNA_OK;
}

static bool try_node(ulna_context *context, size_t pattern, uint64_t *seed) {
    ulna_builder *builder = nullptr;
    assert_int_equal(ulna_builder_create(context, &builder, nullptr), ULNA_OK);
    ulna_value *inputs[MOST_TENSORS];
    const size_t count = draw_inputs(builder, seed, PATTERNS[pattern].inputs, inputs);
    ulna_attributes attributes = PATTERNS[pattern].attributes;
    disturb(seed, PATTERNS[pattern].op, &attributes);
    const ulna_tensor result = draw_encoding(seed);
    const ulna_value *y = ulna_emit(builder, PATTERNS[pattern].op, &attributes, inputs, count,
                                    draw(seed, 4) == 0 ? &result : nullptr);
    const bool ran = !ulna_builder_failed(builder) && run_twice(y->producer);
    ulna_builder_free(builder);
    return ran;
}

static void kernels_keep_to_their_tensors_and_fill_them(void **state) {
    (void)state;
    ulna_context *context = nullptr;
    assert_int_equal(ulna_context_create(&(ulna_context_options){sizeof(ulna_context_options), 1},
                                         &context, nullptr),
                     ULNA_OK);
    for (size_t pattern = 0; pattern < ULNA_COUNT(PATTERNS); pattern++) {
        uint64_t seed = pattern;
        size_t runs = 0;
        for (size_t trial = 0; trial < TRIALS; trial++) {
            runs += try_node(context, pattern, &seed);
        }
        if (runs < FEWEST_RUNS) {
            fail_msg("only %zu nodes of %s ran", runs,
                     ulna_primitive_of(PATTERNS[pattern].op)->name);
        }
    }
    ulna_context_free(context);
}

static void every_kernel_has_a_pattern(void **state) {
    (void)state;
    bool is_tried[ULNA_OP_COUNT] = {};
    for (size_t pattern = 0; pattern < ULNA_COUNT(PATTERNS); pattern++) {
        is_tried[PATTERNS[pattern].op] = true;
    }
    for (size_t op = 0; op < ULNA_OP_COUNT; op++) {
        assert_int_equal(is_tried[op], ulna_primitive_of((ulna_op)op)->evaluate != nullptr);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_keep_to_their_tensors_and_fill_them),
        cmocka_unit_test(every_kernel_has_a_pattern),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

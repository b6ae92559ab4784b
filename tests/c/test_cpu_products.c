/* The cpu back end's convolutions, matrix products and recurrences against the reference. */
#include <math.h>

#include "graph/elements.h"
#include "support/agreement.h"

typedef enum arithmetic { FLOATS, HALVES, BYTES, SHORTS, DYNAMIC, UNSCALED } arithmetic;

typedef struct product {
    ulna_op op;
    ulna_attributes attributes;
    ulna_shape input;
    ulna_shape weights;
    int32_t channel_axis; /* of the weights; negative if they have none */
    int64_t channels;
    int64_t depth;
} product;

static ulna_tensor weight_encoding(cpu_trial *trial, const product *layer, ulna_type type) {
    ulna_tensor encoding = random_encoding(trial, type, 2);
    if (!ulna_is_quantized(&encoding) || layer->channel_axis < 0 || one_in(trial, 3)) {
        return encoding;
    }
    const size_t count = (size_t)layer->channels;
    const bool is_symmetric = type != ULNA_UINT8 && !one_in(trial, 5);
    float *scales = ulna_builder_array(trial->builder, count, sizeof *scales);
    int32_t *zero_points = ulna_builder_array(trial->builder, count, sizeof *zero_points);
    for (size_t channel = 0; channel < count; channel++) {
        const ulna_tensor own = random_encoding(trial, type, 2);
        scales[channel] = ulna_scale(&own, 0);
        zero_points[channel] = is_symmetric ? 0 : ulna_zero_point(&own, 0);
    }
    encoding.quantization = (ulna_quantization){count, scales, zero_points, layer->channel_axis};
    return encoding;
}

static ulna_value *random_bias(cpu_trial *trial, const product *layer, ulna_type type) {
    if (one_in(trial, 5)) {
        return nullptr;
    }
    ulna_value *bias =
        random_parameter(trial, (ulna_tensor){.type = type}, (ulna_shape){1, {layer->channels}});
    const ulna_tensor *data =
        ulna_is_constant(bias) ? &bias->tensor : &trial->inputs[trial->input_count - 1];
    const bool stays_huge = ulna_is_float(data) || one_in(trial, 10);
    for (size_t channel = 0; !stays_huge && channel < (size_t)layer->channels; channel++) {
        ulna_set_integer(data, channel, random_integer(trial, -20000, 20000));
    }
    return bias;
}

static ulna_value *add_product(cpu_trial *trial, const product *layer, arithmetic kind) {
    const ulna_type byte = (ulna_type)RANDOM_CHOICE(trial, ULNA_INT8, ULNA_UINT8);
    const ulna_type narrow =
        (ulna_type)RANDOM_CHOICE(trial, ULNA_INT8, ULNA_INT8, ULNA_UINT8, ULNA_INT4);
    const ulna_type sum = (ulna_type)RANDOM_CHOICE(trial, ULNA_INT32, ULNA_FLOAT32);
    const struct {
        ulna_type input, weights, bias, output;
    } types[] = {
        [FLOATS] = {ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT32},
        [HALVES] = {ULNA_FLOAT16, ULNA_FLOAT16, ULNA_FLOAT16, ULNA_FLOAT16},
        [BYTES] = {byte, narrow, ULNA_INT32, one_in(trial, 8) ? ULNA_INT8 : byte},
        [SHORTS] = {ULNA_INT16, trial->seed % 3 == 0 ? ULNA_INT16 : narrow, ULNA_INT64, ULNA_INT16},
        [DYNAMIC] = {ULNA_FLOAT32, narrow, ULNA_FLOAT32, ULNA_FLOAT32},
        [UNSCALED] = {byte, narrow, ULNA_INT32, sum}};
    trial->is_extreme = (kind == BYTES || kind == SHORTS || kind == UNSCALED) && one_in(trial, 4);
    ulna_value *x = random_input(trial, random_encoding(trial, types[kind].input, 2), layer->input);
    ulna_value *weights =
        random_parameter(trial, weight_encoding(trial, layer, types[kind].weights), layer->weights);
    ulna_value *bias = random_bias(trial, layer, types[kind].bias);
    const double span =
        one_in(trial, 20) ? 1e-9 : 2 * sqrt((double)layer->depth) + (double)layer->depth / 2;
    const ulna_tensor result = kind == UNSCALED ? (ulna_tensor){.type = sum}
                                                : random_encoding(trial, types[kind].output, span);
    ulna_attributes attributes = layer->attributes;
    *(layer->op == ULNA_OP_MATMUL ? &attributes.matmul.shares_range
                                  : &attributes.convolution.shares_range) = trial->seed % 2 == 0;
    return ulna_emit(trial->builder, layer->op, &attributes, ULNA_VALUES(x, weights, bias),
                     &result);
}

static arithmetic any_arithmetic(cpu_trial *trial) {
    return (arithmetic)RANDOM_CHOICE(trial, FLOATS, FLOATS, FLOATS, BYTES, BYTES, BYTES, BYTES,
                                     HALVES, SHORTS, DYNAMIC, UNSCALED);
}

static int64_t random_channels(cpu_trial *trial) {
    return one_in(trial, 3) ? 8 * random_integer(trial, 1, 18)
                            : random_integer(trial, 1, RANDOM_CHOICE(trial, 5, 20, 70));
}

/* Spatial axes are as large as the budget of multiply-adds allows. */
static product random_convolution(cpu_trial *trial, ulna_op op, int64_t groups, int64_t depth,
                                  int64_t outputs) {
    const int32_t spatial = (int32_t)RANDOM_CHOICE(trial, 1, 2, 2, 2, 2, 2, 3);
    product layer = {op, .input = {spatial + 2, {RANDOM_CHOICE(trial, 1, 1, 2)}},
                     .weights = {spatial + 2, {groups * outputs}}, .channels = groups * outputs,
                     .depth = depth};
    ulna_window *window = &layer.attributes.convolution.window;
    window->padding = (ulna_padding)RANDOM_CHOICE(trial, ULNA_PADDING_EXPLICIT, ULNA_PADDING_SAME);
    const bool is_usual = one_in(trial, 2);
    const int64_t usual_size = spatial == 3 ? 2 : RANDOM_CHOICE(trial, 1, 3, 3, 5);
    const int64_t usual_stride = RANDOM_CHOICE(trial, 1, 1, 2);
    for (int32_t axis = 0; axis < spatial; axis++) {
        layer.weights.dims[axis + 1] =
            is_usual ? usual_size : random_integer(trial, 1, spatial == 3 ? 3 : 7);
        window->strides[axis] =
            (int32_t)(is_usual ? usual_stride : RANDOM_CHOICE(trial, 1, 1, 2, 3, 4));
        window->dilations[axis] = (int32_t)(is_usual ? 1 : RANDOM_CHOICE(trial, 1, 1, 2, 3));
        window->before[axis] = (int32_t)RANDOM_CHOICE(trial, 0, 0, 1, 2, 5);
        window->after[axis] = (int32_t)RANDOM_CHOICE(trial, 0, 0, 1, 2, 5);
        layer.depth *= layer.weights.dims[axis + 1];
    }
    const double pixels = (double)RANDOM_CHOICE(trial, 30000, 200000, 1000000) /
                          (double)((layer.depth + 20) * layer.channels);
    for (int32_t axis = 0; axis < spatial; axis++) {
        const int64_t reach = (layer.weights.dims[axis + 1] - 1) * window->dilations[axis] + 1;
        const int64_t places =
            random_integer(trial, 1, 1 + (int64_t)(1.5 * pow(pixels, 1.0 / spatial)));
        if (op == ULNA_OP_CONVOLUTION) {
            const int64_t least = window->padding == ULNA_PADDING_SAME
                                      ? 1
                                      : reach - window->before[axis] - window->after[axis];
            layer.input.dims[axis + 1] = ulna_max(
                ulna_max(least, 1), places * window->strides[axis] - random_integer(trial, 0, 1));
        } else {
            window->before[axis] = (int32_t)random_integer(trial, -1, (reach - 1) / 2);
            window->after[axis] = (int32_t)random_integer(trial, -1, (reach - 1) / 2);
            layer.input.dims[axis + 1] = places / window->strides[axis] + 1;
        }
    }
    layer.input.dims[spatial + 1] = groups * depth;
    layer.weights.dims[spatial + 1] = depth;
    return layer;
}

static product random_dense(cpu_trial *trial) {
    const int64_t depth = random_channels(trial);
    return random_convolution(trial, ULNA_OP_CONVOLUTION, 1, depth, random_channels(trial));
}

static product random_depthwise(cpu_trial *trial) {
    const int64_t channels =
        one_in(trial, 6) ? random_integer(trial, 250, 420) : random_channels(trial);
    return random_convolution(trial, ULNA_OP_CONVOLUTION, channels, 1, 1);
}

static product random_grouped(cpu_trial *trial) {
    const int64_t depth = RANDOM_CHOICE(trial, 1, 1, 2, 5, 16);
    const int64_t outputs = RANDOM_CHOICE(trial, 1, 2, 3, 8, 33);
    return random_convolution(trial, ULNA_OP_CONVOLUTION, random_integer(trial, 2, 6), depth,
                              outputs);
}

static product random_transposed(cpu_trial *trial) {
    const int64_t depth = random_integer(trial, 1, 20);
    const int64_t outputs = RANDOM_CHOICE(trial, 1, 3, 8, 21, 40);
    return random_convolution(trial, ULNA_OP_TRANSPOSED_CONVOLUTION,
                              RANDOM_CHOICE(trial, 1, 1, 1, 3), depth, outputs);
}

static ulna_shape matrices(cpu_trial *trial, const ulna_shape *batches, int64_t rows,
                           int64_t columns) {
    ulna_shape shape = {};
    for (int64_t axis = random_integer(trial, 0, batches->rank); axis < batches->rank; axis++) {
        shape.dims[shape.rank++] = one_in(trial, 4) ? 1 : batches->dims[axis];
    }
    shape.dims[shape.rank++] = rows;
    shape.dims[shape.rank++] = columns;
    return shape;
}

static product random_matmul(cpu_trial *trial) {
    product layer = {ULNA_OP_MATMUL, .attributes.matmul = {one_in(trial, 5), one_in(trial, 2)}};
    const ulna_matmul_attributes *matmul = &layer.attributes.matmul;
    const ulna_shape batches = random_shape(trial, (int32_t)RANDOM_CHOICE(trial, 0, 0, 1, 2), 6);
    const int64_t rows =
        one_in(trial, 3) ? 1 : random_integer(trial, 1, RANDOM_CHOICE(trial, 14, 14, 150));
    layer.channels = random_integer(trial, 1, rows == 1 ? 400 : 150);
    layer.depth = random_integer(trial, 1, rows < 15 ? 200 : 30);
    layer.input = matrices(trial, &batches, matmul->transpose_a ? layer.depth : rows,
                           matmul->transpose_a ? rows : layer.depth);
    layer.weights = matrices(trial, &batches, matmul->transpose_b ? layer.channels : layer.depth,
                             matmul->transpose_b ? layer.depth : layer.channels);
    layer.channel_axis = layer.weights.rank - (matmul->transpose_b ? 2 : 1);
    return layer;
}

#define PRODUCT_TEST(name, describe, count)                                                        \
    static ulna_value *build_##describe(cpu_trial *trial) {                                        \
        const product layer = describe(trial);                                                     \
        return add_product(trial, &layer, any_arithmetic(trial));                                  \
    }                                                                                              \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        run_trials(count, build_##describe);                                                       \
    }

PRODUCT_TEST(dense_convolutions_agree, random_dense, 120)
PRODUCT_TEST(depthwise_convolutions_agree, random_depthwise, 120)
PRODUCT_TEST(grouped_convolutions_agree, random_grouped, 50)
PRODUCT_TEST(transposed_convolutions_agree, random_transposed, 60)
PRODUCT_TEST(matrix_products_agree, random_matmul, 120)

static ulna_value *add_follower(cpu_trial *trial, ulna_value *x, int64_t kind) {
    ulna_builder *builder = trial->builder;
    const ulna_shape *shape = &x->tensor.shape;
    const ulna_tensor result = random_encoding(trial, x->tensor.type, 20);
    const ulna_tensor other = random_encoding(trial, x->tensor.type, 2);
    switch (kind) {
    case 0:
        return ulna_emit_binary(builder, ULNA_ADD, random_input(trial, other, *shape), x, &result);
    case 1:
        return ulna_emit_binary(
            builder, ULNA_PRELU, x,
            random_constant(trial, other, (ulna_shape){1, {shape->dims[shape->rank - 1]}}),
            &result);
    case 2:
        return ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_CLAMP, -0.5F, 6}, x, nullptr);
    default:
        if (ulna_is_quantized(&x->tensor) && one_in(trial, 2)) {
            return ulna_emit_binary(
                builder, ULNA_SUBTRACT, x,
                ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_SIGMOID}, x, &other),
                &result);
        }
        return ulna_emit_unary(
            builder,
            (ulna_unary_attributes){(ulna_unary_function)RANDOM_CHOICE(trial, ULNA_HARD_SWISH,
                                                                       ULNA_LEAKY_RELU, ULNA_SILU),
                                    0.1F},
            x, &result);
    }
}

static ulna_value *add_followers(cpu_trial *trial, ulna_value *x) {
    for (int64_t follower = 0; follower < 4; follower++) {
        x = one_in(trial, 2) ? add_follower(trial, x, follower) : x;
    }
    return x;
}

static ulna_value *build_fused(cpu_trial *trial) {
    static product (*const DESCRIBE[])(cpu_trial *) = {random_dense, random_depthwise,
                                                       random_transposed, random_matmul};
    const product layer = DESCRIBE[random_integer(trial, 0, ULNA_COUNT(DESCRIBE) - 1)](trial);
    const arithmetic kind = (arithmetic)RANDOM_CHOICE(trial, FLOATS, FLOATS, BYTES, BYTES, DYNAMIC);
    trial->step_count = kind == BYTES ? 0 : 1;
    return add_followers(trial, add_product(trial, &layer, kind));
}

static void fused_followers_agree(void **state) {
    (void)state;
    run_trials(120, build_fused);
}

/* Images of any size, down to one that is all margin, and channels that end in each kind of panel.
 */
static ulna_value *build_sliding(cpu_trial *trial) {
    const int64_t channels = 16 * random_integer(trial, 2, 10) - RANDOM_CHOICE(trial, 0, 0, 1, 8);
    product layer = {ULNA_OP_CONVOLUTION,
                     .input = {4, {random_integer(trial, 1, 2), 0, 0, channels}},
                     .weights = {4, {channels, 3, 3, 1}}, .channels = channels, .depth = 9};
    ulna_window *window = &layer.attributes.convolution.window;
    for (size_t axis = 0; axis < 2; axis++) {
        window->strides[axis] = (int32_t)random_integer(trial, 1, 2);
        window->dilations[axis] = (int32_t)RANDOM_CHOICE(trial, 1, 1, 1, 2, 3);
        window->before[axis] = (int32_t)random_integer(trial, 0, 3);
        window->after[axis] = (int32_t)random_integer(trial, 0, 3);
        layer.input.dims[axis + 1] =
            ulna_max(2 * window->dilations[axis] + 1 - window->before[axis] - window->after[axis],
                     1) +
            random_integer(trial, 0, 7);
    }
    return add_product(trial, &layer, BYTES);
}

static void depthwise_bytes_agree_on_three_by_three_windows(void **state) {
    (void)state;
    run_trials(60, build_sliding);
}

/* With the zero point of a rectifier, half the time. */
static ulna_value *add_byte_product(cpu_trial *trial, ulna_value *x, int64_t channels) {
    const ulna_type type = x->tensor.type;
    ulna_tensor result = random_encoding(trial, type, 12);
    static const int32_t LOWEST[] = {0, INT8_MIN};
    if (one_in(trial, 2)) {
        result.quantization.zero_points = &LOWEST[type == ULNA_INT8];
    }
    const int64_t depth = x->tensor.shape.dims[3];
    const bool is_depthwise = depth == channels && one_in(trial, 2);
    const ulna_shape shape = is_depthwise ? (ulna_shape){4, {channels, 3, 3, 1}}
                                          : (ulna_shape){4, {channels, 1, 1, depth}};
    ulna_value *weights = random_constant(
        trial, weight_encoding(trial, &(product){.channels = channels}, ULNA_INT8), shape);
    return ulna_emit(trial->builder, ULNA_OP_CONVOLUTION,
                     &(ulna_attributes){.convolution.window.padding = ULNA_PADDING_SAME},
                     ULNA_VALUES(x, weights), &result);
}

/* The values between these layers change their signedness, unless a transpose or an input holds
 * them. */
static ulna_value *build_byte_blocks(cpu_trial *trial) {
    const ulna_type type = (ulna_type)RANDOM_CHOICE(trial, ULNA_INT8, ULNA_UINT8);
    const int64_t side = random_integer(trial, 1, 4);
    const int64_t channels = RANDOM_CHOICE(trial, 5, 24, 64, 80);
    ulna_value *x = random_input(trial, random_encoding(trial, type, 2),
                                 (ulna_shape){4, {1, side, side, channels}});
    for (int64_t block = random_integer(trial, 2, 4); block > 0; block--) {
        ulna_value *y = add_byte_product(trial, add_byte_product(trial, x, channels), channels);
        const ulna_tensor sum = random_encoding(trial, type, 20);
        y = one_in(trial, 2) ? y : ulna_emit_binary(trial->builder, ULNA_ADD, x, y, &sum);
        y = one_in(trial, 2) ? y : add_follower(trial, y, 2);
        x = one_in(trial, 3)
                ? ulna_emit_transpose(trial->builder, y, ulna_emit_list(trial->builder, 0, 2, 1, 3))
                : y;
    }
    return x;
}

static void chains_of_byte_layers_agree(void **state) {
    (void)state;
    run_trials(40, build_byte_blocks);
}

static ulna_value *build_reduced(cpu_trial *trial) {
    static product (*const DESCRIBE[])(cpu_trial *) = {random_dense, random_grouped,
                                                       random_transposed, random_matmul};
    trial->precision = one_in(trial, 2) ? ULNA_PRECISION_BF16 : ULNA_PRECISION_FP16;
    const product layer = DESCRIBE[random_integer(trial, 0, ULNA_COUNT(DESCRIBE) - 1)](trial);
    return add_followers(trial, add_product(trial, &layer, FLOATS));
}

static void reduced_precisions_lose_nothing_on_operands_that_they_hold(void **state) {
    (void)state;
    run_trials(120, build_reduced);
}

/* Where bytes multiply no faster than int16, these take Winograd's method, and stay exact. */
static ulna_value *build_byte_windows(cpu_trial *trial) {
    const int64_t depth = one_in(trial, 8) ? 916 : 2 * random_integer(trial, 20, 36);
    const int64_t channels = depth > 100 ? 32 : 8 * random_integer(trial, 4, 7);
    const int64_t most = depth > 100 ? 4 : 9;
    const product layer = {
        ULNA_OP_CONVOLUTION,
        .attributes.convolution.window.padding = ULNA_PADDING_SAME,
        .input = {4, {1, random_integer(trial, 4, most), random_integer(trial, 4, most), depth}},
        .weights = {4, {channels, 3, 3, depth}},
        .channels = channels,
        .depth = 9 * depth};
    return add_followers(trial, add_product(trial, &layer, BYTES));
}

static void three_by_three_windows_on_bytes_are_exact(void **state) {
    (void)state;
    run_trials(24, build_byte_windows);
}

static ulna_value *build_winograd(cpu_trial *trial) {
    const int64_t depth = random_integer(trial, 48, 70);
    const int64_t channels = random_integer(trial, 48, 72);
    const bool is_small = one_in(trial, 2);
    const product layer = {
        ULNA_OP_CONVOLUTION, .attributes.convolution.window.padding = ULNA_PADDING_SAME,
        .input = {4,
                  {is_small ? 2 : 1, is_small ? 2 : random_integer(trial, 7, 12),
                   is_small ? random_integer(trial, 5, 40) : random_integer(trial, 7, 30), depth}},
        .weights = {4, {channels, 3, 3, depth}}, .channels = channels};
    ulna_value *x = random_input(trial, (ulna_tensor){}, layer.input);
    ulna_value *weights = random_constant(
        trial, (ulna_tensor){.type = one_in(trial, 4) ? ULNA_FLOAT16 : ULNA_FLOAT32},
        layer.weights);
    x = ulna_emit(trial->builder, layer.op, &layer.attributes,
                  ULNA_VALUES(x, weights, random_bias(trial, &layer, ULNA_FLOAT32)), nullptr);
    trial->kernel = "winograd";
    return add_followers(trial, x);
}

static void winograd_convolutions_agree(void **state) {
    (void)state;
    run_trials(8, build_winograd);
}

static ulna_value *build_separable(cpu_trial *trial) {
    const int64_t channels = random_integer(trial, 2, 40);
    const int32_t stride = (int32_t)random_integer(trial, 1, 2);
    const product depthwise = {
        ULNA_OP_CONVOLUTION,
        .attributes.convolution.window = {{stride, stride}, .padding = ULNA_PADDING_SAME},
        .input = {4,
                  {1, stride * random_integer(trial, 7, 12), stride * random_integer(trial, 75, 90),
                   channels}},
        .weights = {4, {channels, 3, 3, 1}}, .channels = channels};
    const product pointwise = {.channels = random_integer(trial, 1, 30)};
    ulna_value *x = add_product(trial, &depthwise, FLOATS);
    x = one_in(trial, 3) ? x : add_follower(trial, x, random_integer(trial, 1, 3));
    ulna_value *weights = random_parameter(trial, (ulna_tensor){},
                                           (ulna_shape){4, {pointwise.channels, 1, 1, channels}});
    x = ulna_emit(trial->builder, ULNA_OP_CONVOLUTION, nullptr,
                  ULNA_VALUES(x, weights, random_bias(trial, &pointwise, ULNA_FLOAT32)), nullptr);
    trial->kernel = "separable";
    trial->step_count = 1;
    return add_followers(trial, x);
}

static void separable_convolutions_are_one_step_and_agree(void **state) {
    (void)state;
    run_trials(8, build_separable);
}

static ulna_value *build_attention(cpu_trial *trial) {
    ulna_builder *builder = trial->builder;
    const ulna_tensor floats = {};
    const int64_t heads = random_integer(trial, 1, 3);
    const int64_t shared_heads = one_in(trial, 3) ? 1 : heads;
    const int64_t rows = random_integer(trial, 1, 60);
    const int64_t length = random_integer(trial, 1, RANDOM_CHOICE(trial, 20, 300));
    const int64_t depth = random_integer(trial, 1, 20);
    ulna_value *queries = random_input(trial, floats, (ulna_shape){4, {2, heads, rows, depth}});
    ulna_value *keys =
        random_input(trial, floats, (ulna_shape){4, {2, shared_heads, length, depth}});
    ulna_value *values = random_input(
        trial, floats, (ulna_shape){3, {shared_heads, length, random_integer(trial, 1, 20)}});
    ulna_value *x =
        ulna_emit(builder, ULNA_OP_MATMUL, &(ulna_attributes){.matmul.transpose_b = true},
                  ULNA_VALUES(queries, keys), nullptr);
    if (one_in(trial, 2)) {
        x = ulna_emit_binary(builder, ULNA_MULTIPLY, x, ulna_emit_scalar(builder, 0.25, &floats),
                             nullptr);
    }
    if (one_in(trial, 2)) {
        x = ulna_emit_binary(
            builder, ULNA_ADD,
            random_input(trial, floats,
                         (ulna_shape){4, {2, 1, one_in(trial, 2) ? 1 : rows, length}}),
            x, nullptr);
    }
    x = ulna_emit(builder, ULNA_OP_SOFTMAX, &(ulna_attributes){.softmax = {-1, 1}}, &x, 1, nullptr);
    if (one_in(trial, 3)) {
        x = ulna_emit_binary(builder, ULNA_MULTIPLY, x,
                             random_input(trial, floats, (ulna_shape){3, {heads, 1, 1}}), nullptr);
    }
    trial->kernel = "attention";
    trial->step_count = 1;
    return ulna_emit(builder, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, values), nullptr);
}

static void attention_is_one_step_and_agrees(void **state) {
    (void)state;
    run_trials(16, build_attention);
}

static ulna_value *build_long_sum(cpu_trial *trial) {
    const int64_t depth = random_integer(trial, 70000, 100000);
    ulna_value *weights =
        random_constant(trial, (ulna_tensor){.type = ULNA_INT8}, (ulna_shape){2, {depth, 3}});
    trial->is_extreme = true;
    ulna_value *x =
        random_input(trial, (ulna_tensor){.type = ULNA_UINT8}, (ulna_shape){2, {2, depth}});
    return ulna_emit(trial->builder, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, weights),
                     &(ulna_tensor){.type = ULNA_INT32});
}

static void sums_too_long_for_the_worst_weights_stay_exact(void **state) {
    (void)state;
    run_trials(2, build_long_sum);
}

static ulna_value *add_recurrence(cpu_trial *trial, ulna_op op,
                                  const ulna_recurrence_attributes *attributes,
                                  const ulna_tensor encodings[4]) {
    static const int64_t GATES[] = {[ULNA_CELL_SIMPLE] = 1,
                                    [ULNA_CELL_GRU] = 3,
                                    [ULNA_CELL_GRU_RESET_AFTER] = 3,
                                    [ULNA_CELL_LSTM] = 4,
                                    [ULNA_CELL_COUPLED_LSTM] = 3};
    const bool is_lstm = attributes->cell >= ULNA_CELL_LSTM;
    const bool projects = is_lstm && one_in(trial, 2);
    const int64_t batch = random_integer(trial, 1, 3);
    const int64_t units = random_integer(trial, 1, 40);
    const int64_t outputs = projects ? random_integer(trial, 1, 20) : units;
    const int64_t width = GATES[attributes->cell] * units;
    ulna_value *inputs[ULNA_RECURRENCE_INPUT_COUNT] = {random_input(
        trial, encodings[0], (ulna_shape){3, {random_integer(trial, 1, 6), batch, width}})};
    trial->magnitude = 0.3;
    inputs[ULNA_RECURRENCE_WEIGHTS] =
        random_constant(trial, encodings[1], (ulna_shape){2, {width, outputs}});
    inputs[ULNA_RECURRENCE_HIDDEN] =
        random_input(trial, encodings[2], (ulna_shape){2, {batch, outputs}});
    inputs[ULNA_RECURRENCE_CELL] =
        is_lstm ? random_input(trial, encodings[3], (ulna_shape){2, {batch, units}}) : nullptr;
    inputs[ULNA_RECURRENCE_PROJECTION] =
        projects ? random_constant(trial, encodings[1], (ulna_shape){2, {outputs, units}})
                 : nullptr;
    trial->kernel = "recurrence";
    return ulna_emit(trial->builder, op, &(ulna_attributes){.recurrence = *attributes}, inputs,
                     ULNA_COUNT(inputs), nullptr);
}

static ulna_value *build_float_recurrence(cpu_trial *trial) {
    const ulna_recurrence_attributes attributes = {
        (ulna_cell)random_integer(trial, ULNA_CELL_SIMPLE, ULNA_CELL_COUPLED_LSTM),
        .activations = {{ULNA_SIGMOID}, {ULNA_TANH}, {ULNA_TANH}}};
    const ulna_tensor encodings[4] = {
        [1] =
            random_encoding(trial, (ulna_type)RANDOM_CHOICE(trial, ULNA_FLOAT32, ULNA_INT8), 0.3)};
    return add_recurrence(trial, ULNA_OP_RECURRENCE, &attributes, encodings);
}

static void float_recurrences_agree(void **state) {
    (void)state;
    run_trials(30, build_float_recurrence);
}

static ulna_value *build_integer_lstm(cpu_trial *trial) {
    const ulna_recurrence_attributes attributes = {
        (ulna_cell)random_integer(trial, ULNA_CELL_LSTM, ULNA_CELL_COUPLED_LSTM)};
    const float scales[] = {
        ldexpf(1.3F, (int)RANDOM_CHOICE(trial, -31, -29, -28, -27, -26, -12, -9)),
        ldexpf(1, (int)random_integer(trial, -15, -9))};
    const ulna_tensor encodings[4] = {{.type = ULNA_INT32, .quantization = {1, &scales[0]}},
                                      random_encoding(trial, ULNA_INT8, 0.5),
                                      random_encoding(trial, ULNA_INT8, 2),
                                      {.type = ULNA_INT16, .quantization = {1, &scales[1]}}};
    return add_recurrence(trial, ULNA_OP_INTEGER_LSTM, &attributes, encodings);
}

static void integer_lstms_are_identical(void **state) {
    (void)state;
    run_trials(40, build_integer_lstm);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_convolutions_agree),
        cmocka_unit_test(depthwise_convolutions_agree),
        cmocka_unit_test(grouped_convolutions_agree),
        cmocka_unit_test(transposed_convolutions_agree),
        cmocka_unit_test(matrix_products_agree),
        cmocka_unit_test(fused_followers_agree),
        cmocka_unit_test(three_by_three_windows_on_bytes_are_exact),
        cmocka_unit_test(depthwise_bytes_agree_on_three_by_three_windows),
        cmocka_unit_test(chains_of_byte_layers_agree),
        cmocka_unit_test(reduced_precisions_lose_nothing_on_operands_that_they_hold),
        cmocka_unit_test(winograd_convolutions_agree),
        cmocka_unit_test(separable_convolutions_are_one_step_and_agree),
        cmocka_unit_test(attention_is_one_step_and_agrees),
        cmocka_unit_test(sums_too_long_for_the_worst_weights_stay_exact),
        cmocka_unit_test(float_recurrences_agree),
        cmocka_unit_test(integer_lstms_are_identical),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

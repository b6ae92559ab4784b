/* The name of every attribute, and of every value that an enumerated one takes. */
#include "ops/attributes.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): a member's path cannot stand in them. */
#define MEMBER(path) (((ulna_attributes *)nullptr)->path)
#define PLACE(path) offsetof(ulna_attributes, path), sizeof MEMBER(path)
#define KIND(path)                                                                                 \
    _Generic(MEMBER(path),                                                                         \
        bool: ULNA_ATTRIBUTE_BOOL,                                                                 \
        int32_t: ULNA_ATTRIBUTE_INT32,                                                             \
        int32_t *: ULNA_ATTRIBUTE_INT32,                                                           \
        size_t: ULNA_ATTRIBUTE_SIZE,                                                               \
        float: ULNA_ATTRIBUTE_FLOAT,                                                               \
        float *: ULNA_ATTRIBUTE_FLOAT)

/* An attribute is named as its member is. A number may be an array of them. */
#define NUMBER(group, member) {#member, KIND(group.member), PLACE(group.member)}
#define CHOICE(group, member, choices)                                                             \
    {#member, ULNA_ATTRIBUTE_CHOICE, PLACE(group.member), choices}
/* NOLINTEND(bugprone-macro-parentheses) */
#define LIST(...)                                                                                  \
    (const ulna_attribute[]) {                                                                     \
        __VA_ARGS__, {                                                                             \
            nullptr                                                                                \
        }                                                                                          \
    }

static const ulna_choice UNARY_FUNCTIONS[] = {
    {"abs", ULNA_ABS},
    {"negate", ULNA_NEGATE},
    {"sign", ULNA_SIGN},
    {"ceil", ULNA_CEIL},
    {"floor", ULNA_FLOOR},
    {"round", ULNA_ROUND},
    {"square", ULNA_SQUARE},
    {"sqrt", ULNA_SQRT},
    {"rsqrt", ULNA_RSQRT},
    {"reciprocal", ULNA_RECIPROCAL},
    {"exp", ULNA_EXP},
    {"expm1", ULNA_EXPM1},
    {"log", ULNA_LOG},
    {"log1p", ULNA_LOG1P},
    {"sin", ULNA_SIN},
    {"cos", ULNA_COS},
    {"tan", ULNA_TAN},
    {"asin", ULNA_ASIN},
    {"acos", ULNA_ACOS},
    {"atan", ULNA_ATAN},
    {"sinh", ULNA_SINH},
    {"cosh", ULNA_COSH},
    {"tanh", ULNA_TANH},
    {"asinh", ULNA_ASINH},
    {"acosh", ULNA_ACOSH},
    {"atanh", ULNA_ATANH},
    {"erf", ULNA_ERF},
    {"linear", ULNA_LINEAR},
    {"clamp", ULNA_CLAMP},
    {"leaky_relu", ULNA_LEAKY_RELU},
    {"elu", ULNA_ELU},
    {"sigmoid", ULNA_SIGMOID},
    {"hard_sigmoid", ULNA_HARD_SIGMOID},
    {"hard_swish", ULNA_HARD_SWISH},
    {"silu", ULNA_SILU},
    {"softplus", ULNA_SOFTPLUS},
    {"scaled_tanh", ULNA_SCALED_TANH},
    {"gelu", ULNA_GELU},
    {"gelu_tanh", ULNA_GELU_TANH},
    {"replace_nan", ULNA_REPLACE_NAN},
    {"not", ULNA_NOT},
    {nullptr},
};

static const ulna_choice BINARY_FUNCTIONS[] = {
    {"add", ULNA_ADD},
    {"subtract", ULNA_SUBTRACT},
    {"multiply", ULNA_MULTIPLY},
    {"divide", ULNA_DIVIDE},
    {"floor_divide", ULNA_FLOOR_DIVIDE},
    {"modulo", ULNA_MODULO},
    {"remainder", ULNA_REMAINDER},
    {"power", ULNA_POWER},
    {"minimum", ULNA_MINIMUM},
    {"maximum", ULNA_MAXIMUM},
    {"squared_difference", ULNA_SQUARED_DIFFERENCE},
    {"prelu", ULNA_PRELU},
    {"atan2", ULNA_ATAN2},
    {"and", ULNA_AND},
    {"or", ULNA_OR},
    {"xor", ULNA_XOR},
    {"shift_left", ULNA_SHIFT_LEFT},
    {"shift_right", ULNA_SHIFT_RIGHT},
    {"equal", ULNA_EQUAL},
    {"not_equal", ULNA_NOT_EQUAL},
    {"less", ULNA_LESS},
    {"less_equal", ULNA_LESS_EQUAL},
    {"greater", ULNA_GREATER},
    {"greater_equal", ULNA_GREATER_EQUAL},
    {nullptr},
};

static const ulna_choice PAD_MODES[] = {
    {"constant", ULNA_PAD_CONSTANT},   {"reflect", ULNA_PAD_REFLECT},
    {"symmetric", ULNA_PAD_SYMMETRIC}, {"edge", ULNA_PAD_EDGE},
    {"wrap", ULNA_PAD_WRAP},           {nullptr},
};

static const ulna_choice REDUCTIONS[] = {
    {"sum", ULNA_REDUCE_SUM},         {"mean", ULNA_REDUCE_MEAN},
    {"product", ULNA_REDUCE_PRODUCT}, {"minimum", ULNA_REDUCE_MINIMUM},
    {"maximum", ULNA_REDUCE_MAXIMUM}, {nullptr},
};

static const ulna_choice NORMALIZATIONS[] = {
    {"variance", ULNA_NORMALIZE_VARIANCE},
    {"rms", ULNA_NORMALIZE_RMS},
    {"length", ULNA_NORMALIZE_LENGTH},
    {nullptr},
};

static const ulna_choice PADDINGS[] = {
    {"explicit", ULNA_PADDING_EXPLICIT},
    {"same", ULNA_PADDING_SAME},
    {"same_lower", ULNA_PADDING_SAME_LOWER},
    {nullptr},
};

static const ulna_choice POOLINGS[] = {
    {"maximum", ULNA_POOL_MAXIMUM},
    {"average", ULNA_POOL_AVERAGE},
    {"l2", ULNA_POOL_L2},
    {nullptr},
};

static const ulna_choice INTERPOLATIONS[] = {
    {"nearest", ULNA_INTERPOLATE_NEAREST},
    {"linear", ULNA_INTERPOLATE_LINEAR},
    {"cubic", ULNA_INTERPOLATE_CUBIC},
    {nullptr},
};

static const ulna_choice ALIGNMENTS[] = {
    {"origin", ULNA_ALIGN_ORIGIN},
    {"corners", ULNA_ALIGN_CORNERS},
    {"centers", ULNA_ALIGN_CENTERS},
    {"centers_or_origin", ULNA_ALIGN_CENTERS_OR_ORIGIN},
    {"centers_symmetric", ULNA_ALIGN_CENTERS_SYMMETRIC},
    {"centers_unshifted", ULNA_ALIGN_CENTERS_UNSHIFTED},
    {nullptr},
};

static const ulna_choice ROUNDINGS[] = {
    {"down", ULNA_ROUND_DOWN},
    {"up", ULNA_ROUND_UP},
    {"half_down", ULNA_ROUND_HALF_DOWN},
    {"half_up", ULNA_ROUND_HALF_UP},
    {nullptr},
};

static const ulna_choice BORDERS[] = {
    {"zeros", ULNA_BORDER_ZEROS},
    {"edge", ULNA_BORDER_EDGE},
    {"reflect", ULNA_BORDER_REFLECT},
    {nullptr},
};

static const ulna_choice CELLS[] = {
    {"simple", ULNA_CELL_SIMPLE},
    {"gru", ULNA_CELL_GRU},
    {"gru_reset_after", ULNA_CELL_GRU_RESET_AFTER},
    {"lstm", ULNA_CELL_LSTM},
    {"coupled_lstm", ULNA_CELL_COUPLED_LSTM},
    {nullptr},
};

static const ulna_attribute GATHER[] = {
    NUMBER(gather, axis),
    NUMBER(gather, batch_axes),
    {nullptr},
};

static const ulna_attribute SCATTER[] = {
    NUMBER(scatter, axis),
    NUMBER(scatter, combines),
    CHOICE(scatter, function, BINARY_FUNCTIONS),
    {nullptr},
};

static const ulna_attribute CONVOLUTION[] = {
    NUMBER(convolution, window.strides),
    NUMBER(convolution, window.dilations),
    NUMBER(convolution, window.before),
    NUMBER(convolution, window.after),
    CHOICE(convolution, window.padding, PADDINGS),
    NUMBER(convolution, shares_range),
    {nullptr},
};

static const ulna_attribute RECURRENCE[] = {
    CHOICE(recurrence, cell, CELLS),
    NUMBER(recurrence, batch_major),
    NUMBER(recurrence, reverse),
    CHOICE(recurrence, activations[0].function, UNARY_FUNCTIONS),
    NUMBER(recurrence, activations[0].alpha),
    NUMBER(recurrence, activations[0].beta),
    CHOICE(recurrence, activations[1].function, UNARY_FUNCTIONS),
    NUMBER(recurrence, activations[1].alpha),
    NUMBER(recurrence, activations[1].beta),
    CHOICE(recurrence, activations[2].function, UNARY_FUNCTIONS),
    NUMBER(recurrence, activations[2].alpha),
    NUMBER(recurrence, activations[2].beta),
    NUMBER(recurrence, gate_clip),
    NUMBER(recurrence, cell_clip),
    NUMBER(recurrence, projection_clip),
    NUMBER(recurrence, scales.gates),
    NUMBER(recurrence, scales.hidden),
    NUMBER(recurrence, scales.hidden_zero_point),
    {nullptr},
};

static const ulna_attribute *const ATTRIBUTES[ULNA_OP_COUNT] = {
    [ULNA_OP_UNARY] =
        LIST(CHOICE(unary, function, UNARY_FUNCTIONS), NUMBER(unary, alpha), NUMBER(unary, beta)),
    [ULNA_OP_BINARY] = LIST(CHOICE(binary, function, BINARY_FUNCTIONS)),
    [ULNA_OP_RESHAPE] = LIST(NUMBER(reshape, zero_keeps_dimension)),
    [ULNA_OP_SLICE] = LIST(NUMBER(slice, is_box)),
    [ULNA_OP_CONCAT] = LIST(NUMBER(concat, axis)),
    [ULNA_OP_PAD] = LIST(CHOICE(pad, mode, PAD_MODES)),
    [ULNA_OP_DEPTH_SHUFFLE] = LIST(NUMBER(depth_shuffle, block), NUMBER(depth_shuffle, to_space),
                                   NUMBER(depth_shuffle, channel_major)),
    [ULNA_OP_BATCH_SHUFFLE] = LIST(NUMBER(batch_shuffle, to_space)),
    [ULNA_OP_GATHER] = GATHER,
    [ULNA_OP_GATHER_ELEMENTS] = GATHER,
    [ULNA_OP_GATHER_ND] = GATHER,
    [ULNA_OP_SCATTER_ELEMENTS] = SCATTER,
    [ULNA_OP_SCATTER_ND] = SCATTER,
    [ULNA_OP_REDUCE] = LIST(CHOICE(reduce, reduction, REDUCTIONS), NUMBER(reduce, keep_axes)),
    [ULNA_OP_ARG_REDUCE] = LIST(NUMBER(arg_reduce, axis), NUMBER(arg_reduce, smallest),
                                NUMBER(arg_reduce, last_wins), NUMBER(arg_reduce, keep_axis)),
    [ULNA_OP_CUMULATE] =
        LIST(NUMBER(cumulate, product), NUMBER(cumulate, exclusive), NUMBER(cumulate, reverse)),
    [ULNA_OP_SOFTMAX] =
        LIST(NUMBER(softmax, axis), NUMBER(softmax, beta), NUMBER(softmax, logarithm)),
    [ULNA_OP_NORMALIZE] =
        LIST(CHOICE(normalize, normalization, NORMALIZATIONS), NUMBER(normalize, first_axis),
             NUMBER(normalize, last_axis), NUMBER(normalize, epsilon)),
    [ULNA_OP_LOCAL_NORMALIZE] =
        LIST(NUMBER(local_normalize, before), NUMBER(local_normalize, after),
             NUMBER(local_normalize, bias), NUMBER(local_normalize, alpha),
             NUMBER(local_normalize, beta), NUMBER(local_normalize, spatial)),
    [ULNA_OP_CONVOLUTION] = CONVOLUTION,
    [ULNA_OP_TRANSPOSED_CONVOLUTION] = CONVOLUTION,
    [ULNA_OP_MATMUL] = LIST(NUMBER(matmul, transpose_a), NUMBER(matmul, transpose_b),
                            NUMBER(matmul, shares_range)),
    [ULNA_OP_POOL] =
        LIST(CHOICE(pool, pooling, POOLINGS), NUMBER(pool, size), NUMBER(pool, window.strides),
             NUMBER(pool, window.dilations), NUMBER(pool, window.before),
             NUMBER(pool, window.after), CHOICE(pool, window.padding, PADDINGS),
             NUMBER(pool, round_up), NUMBER(pool, counts_padding)),
    [ULNA_OP_RESIZE] = LIST(
        CHOICE(resize, interpolation, INTERPOLATIONS), CHOICE(resize, alignment, ALIGNMENTS),
        CHOICE(resize, rounding, ROUNDINGS), NUMBER(resize, cubic_coefficient),
        NUMBER(resize, excludes_outside), NUMBER(resize, antialias), NUMBER(resize, float_ratio)),
    [ULNA_OP_GRID_SAMPLE] =
        LIST(CHOICE(grid_sample, interpolation, INTERPOLATIONS),
             CHOICE(grid_sample, border, BORDERS), NUMBER(grid_sample, align_corners)),
    [ULNA_OP_ROI_ALIGN] =
        LIST(NUMBER(roi_align, height), NUMBER(roi_align, width), NUMBER(roi_align, samples),
             NUMBER(roi_align, scale), NUMBER(roi_align, half_pixel), NUMBER(roi_align, maximum)),
    [ULNA_OP_FOURIER] =
        LIST(NUMBER(fourier, axis), NUMBER(fourier, inverse), NUMBER(fourier, one_sided)),
    [ULNA_OP_RECURRENCE] = RECURRENCE,
    [ULNA_OP_INTEGER_LSTM] = RECURRENCE,
    [ULNA_OP_TOP_K] = LIST(NUMBER(top_k, axis), NUMBER(top_k, smallest)),
    [ULNA_OP_UNIQUE] = LIST(NUMBER(unique, sorted)),
    [ULNA_OP_SUPPRESS] = LIST(NUMBER(suppress, centered), NUMBER(suppress, inclusive)),
    [ULNA_OP_DETECT] =
        LIST(NUMBER(detect, classes), NUMBER(detect, most_detections),
             NUMBER(detect, classes_per_detection), NUMBER(detect, detections_per_class),
             NUMBER(detect, regular), NUMBER(detect, score_threshold),
             NUMBER(detect, overlap_threshold), NUMBER(detect, scales)),
    [ULNA_OP_LOOP] = LIST(NUMBER(loop, carried_count)),
};

const ulna_attribute *ulna_attributes_of(ulna_op op) {
    static const ulna_attribute NONE = {nullptr};
    return ATTRIBUTES[op] == nullptr ? &NONE : ATTRIBUTES[op];
}

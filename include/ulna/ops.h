/* The primitives of Ulna's graph language, with their inputs and attributes.
 *
 * An axis may be negative, counting from the last. An input in [brackets] may be NULL or left off.
 * An input marked * is a small integer tensor whose contents settle the output's shape; it need not
 * be constant. Images are channels-last: [batch, one to three spatial axes, channels].
 *
 * Quantised tensors stand for their real values: a primitive decodes its inputs, computes, and
 * encodes to whatever type and quantisation its result was given. docs/numerics.md has the
 * rounding.
 */
#ifndef ULNA_OPS_H
#define ULNA_OPS_H

#include <ulna/ulna.h>

typedef enum ulna_op {
    /* Element-wise. Inputs broadcast against each other as in NumPy. */
    ULNA_OP_UNARY,  /* x */
    ULNA_OP_BINARY, /* a, b */
    ULNA_OP_SELECT, /* condition, if_true, if_false */
    /* x: the same real values in the result's encoding, which casts, quantises or dequantises. To a
     * plain integer, floats truncate and saturate and integers wrap. */
    ULNA_OP_CONVERT,

    /* Views: the same bytes, described anew. */
    ULNA_OP_REINTERPRET, /* x: as the result's encoding; a change of width rescales the last axis */
    ULNA_OP_RESHAPE,     /* x, shape*: one dimension may be -1 */
    ULNA_OP_SQUEEZE,     /* x, [axes*]: drops those axes, or all of size 1 */
    ULNA_OP_UNSQUEEZE,   /* x, axes*: adds axes of size 1, numbered as in the result */

    /* Strided copies. The result keeps the encoding, which all data inputs share. */
    ULNA_OP_TRANSPOSE,     /* x, permutation*: result axis i is x's axis permutation[i] */
    ULNA_OP_SLICE,         /* x, starts*, ends*, [axes*], [steps*]: bounds clamp as in Python */
    ULNA_OP_CONCAT,        /* x... */
    ULNA_OP_PAD,           /* x, pads* [rank, 2], [value]: negative pads crop; value is real 0 */
    ULNA_OP_BROADCAST,     /* x, shape*: each broadcasts against the other */
    ULNA_OP_TILE,          /* x, repeats* */
    ULNA_OP_DEPTH_SHUFFLE, /* image: blocks of pixels to or from channels */
    ULNA_OP_BATCH_SHUFFLE, /* x, block*: blocks of the axes after the first to or from batches */

    /* Indexing. A negative index counts from the end; one out of range fails the run. A gather's
     * result may be encoded unlike x, as when rows of a quantised table are looked up as floats. */
    ULNA_OP_GATHER,           /* x, indices */
    ULNA_OP_GATHER_ELEMENTS,  /* x, indices */
    ULNA_OP_GATHER_ND,        /* x, indices */
    ULNA_OP_SCATTER_ELEMENTS, /* x, indices, updates */
    ULNA_OP_SCATTER_ND,       /* x, indices, updates */

    ULNA_OP_SHAPE, /* x: its dimensions, int64 by default */
    ULNA_OP_RANGE, /* start*, limit*, step*: scalars, which may also be floats */

    ULNA_OP_REDUCE,          /* x, [axes*]: over all axes when absent, none when empty */
    ULNA_OP_ARG_REDUCE,      /* x: the index of the extreme, int64 by default */
    ULNA_OP_CUMULATE,        /* x, axis* */
    ULNA_OP_SOFTMAX,         /* x */
    ULNA_OP_NORMALIZE,       /* x, [scale], [bias]: both broadcast to x */
    ULNA_OP_LOCAL_NORMALIZE, /* image */

    /* Products. Quantised x and weights sum exactly in integers, with an integer bias in units of
     * their scales' product; weights may have a scale for each output channel. Float x with
     * quantised weights is "dynamic range": each batch of an image, or row of a matrix, is
     * quantised to 8 bits as it arrives, in a range of its own or, with `shares_range`, all of x's.
     */
    ULNA_OP_CONVOLUTION, /* image, weights [outputs, window..., inputs / groups], [bias] */
    ULNA_OP_TRANSPOSED_CONVOLUTION, /* the same, [shape*]: the result's; the pads then fit it */
    ULNA_OP_MATMUL, /* a, b, [bias, one a column]: as NumPy's matmul, with ranks from 1 */

    ULNA_OP_POOL,   /* image */
    ULNA_OP_RESIZE, /* x, sizes*, [scales*]: one of each an axis; scales default to sizes / dims */
    /* image, grid [batch, places..., spatial axes]: samples the image at each point of the grid,
     * whose coordinates run from -1 to 1 and name the innermost spatial axis first. */
    ULNA_OP_GRID_SAMPLE,
    /* image, regions [n, 4] as (left, top, right, bottom), batches [n] -> [n, height, width,
     * channels]
     */
    ULNA_OP_ROI_ALIGN,
    /* x [..., 1 (real) or 2 (real, imaginary)], [length*] -> [..., 2]: the discrete Fourier
     * transform along an axis, which is first cut or padded with zeros to the length. */
    ULNA_OP_FOURIER,

    /* Recurrences. Their inputs are listed by ulna_recurrence_input, and they give: the hidden
     * state at every step [time, batch, outputs], the last one, and an LSTM's last cell state. */
    ULNA_OP_RECURRENCE,   /* in float32; the weights may be of any encoding */
    ULNA_OP_INTEGER_LSTM, /* TFLite's fixed-point LSTM: 8-bit weights and hidden state, 16-bit cell
                           */

    /* Searches. Where the count depends on the data, the result has room for the most there can be,
     * a last output holds the count (an int64 scalar), and a SLICE trims it. */
    ULNA_OP_TOP_K,   /* x, k* -> values, indices (int64 by default); the first index wins a tie */
    ULNA_OP_NONZERO, /* x -> coordinates [elements, rank], count */
    /* x -> distinct slices of its first axis, the place of each one's first use, which of them each
     * slice of x is (this one needs no trimming), how often each is used, count. All but the first
     * are int64 by default. */
    ULNA_OP_UNIQUE,
    /* boxes [batch, n, 4], scores [batch, classes, n], most* (a class), [overlap threshold], [score
     * threshold], [sigma] -> chosen [batch * classes * min(most, n), 3] as (batch, class, box),
     * their scores, count. Non-max suppression, which is soft where sigma is above 0; the rest is
     * zeros. */
    ULNA_OP_SUPPRESS,
    /* SSD's post-processing: encoded boxes [1, n, 4 or more], scores [1, n, classes, perhaps after
     * a background], anchors [n, 4] -> boxes [1, room, 4], classes [1, room], scores [1, room],
     * count [1], all float32 by default. `room` is most_detections * classes_per_detection. */
    ULNA_OP_DETECT,

    /* Control flow. Bodies see nothing but their own inputs. */
    ULNA_OP_IF, /* condition, arguments...: runs body 0 if true, else body 1, on the arguments */
    /* [limit], [condition], carried..., invariant... -> carried..., stacked...
     * While the condition holds and fewer than `limit` turns have run, calls body 0 as
     * (turn, carried..., invariant...) -> (condition, carried..., stacked...). The turn is an int64
     * scalar; each stacked result gains a first axis, along which the turns lie. */
    ULNA_OP_LOOP,

    ULNA_OP_COUNT
} ulna_op;

typedef enum ulna_unary_function {
    ULNA_ABS,
    ULNA_NEGATE,
    ULNA_SIGN,
    ULNA_CEIL,
    ULNA_FLOOR,
    ULNA_ROUND, /* halves go to even */
    ULNA_SQUARE,
    ULNA_SQRT,
    ULNA_RSQRT,
    ULNA_RECIPROCAL,
    ULNA_EXP,
    ULNA_EXPM1, /* exp(x) - 1 */
    ULNA_LOG,
    ULNA_LOG1P, /* log(1 + x) */
    ULNA_SIN,
    ULNA_COS,
    ULNA_TAN,
    ULNA_ASIN,
    ULNA_ACOS,
    ULNA_ATAN,
    ULNA_SINH,
    ULNA_COSH,
    ULNA_TANH,
    ULNA_ASINH,
    ULNA_ACOSH,
    ULNA_ATANH,
    ULNA_ERF,
    ULNA_LINEAR,     /* alpha * x + beta */
    ULNA_CLAMP,      /* min(max(x, alpha), beta): ReLU and its bounded kin; NaN stays NaN */
    ULNA_LEAKY_RELU, /* x > 0 ? x : alpha * x */
    ULNA_ELU,        /* x >= 0 ? x : alpha * (exp(x) - 1) */
    ULNA_SIGMOID,
    ULNA_HARD_SIGMOID, /* clamp(alpha * x + beta, 0, 1) */
    ULNA_HARD_SWISH,   /* x * clamp(x + 3, 0, 6) / 6 */
    ULNA_SILU,         /* x * sigmoid(x) */
    ULNA_SOFTPLUS,     /* log(1 + exp(x)) */
    ULNA_SCALED_TANH,  /* alpha * tanh(beta * x) */
    ULNA_GELU,
    ULNA_GELU_TANH,   /* GELU's approximation by tanh */
    ULNA_REPLACE_NAN, /* isnan(x) ? alpha : x */
    ULNA_NOT,         /* logical on bool, bitwise on integers */
    ULNA_UNARY_COUNT
} ulna_unary_function;

typedef struct ulna_unary_attributes {
    ulna_unary_function function;
    float alpha;
    float beta;
} ulna_unary_attributes;

typedef enum ulna_binary_function {
    ULNA_ADD,
    ULNA_SUBTRACT,
    ULNA_MULTIPLY,
    ULNA_DIVIDE, /* integers truncate; dividing one by zero fails the run */
    ULNA_FLOOR_DIVIDE,
    ULNA_MODULO,    /* with the sign of b */
    ULNA_REMAINDER, /* with the sign of a */
    ULNA_POWER,
    ULNA_MINIMUM,
    ULNA_MAXIMUM,
    ULNA_SQUARED_DIFFERENCE,
    ULNA_PRELU, /* a > 0 ? a : a * b */
    ULNA_ATAN2,
    ULNA_AND, /* these three are logical on bool, bitwise on integers */
    ULNA_OR,
    ULNA_XOR,
    ULNA_SHIFT_LEFT,
    ULNA_SHIFT_RIGHT,
    ULNA_EQUAL, /* from here on the result is bool */
    ULNA_NOT_EQUAL,
    ULNA_LESS,
    ULNA_LESS_EQUAL,
    ULNA_GREATER,
    ULNA_GREATER_EQUAL,
    ULNA_BINARY_COUNT
} ulna_binary_function;

typedef struct ulna_binary_attributes {
    ulna_binary_function function;
} ulna_binary_attributes;

typedef struct ulna_reshape_attributes {
    bool zero_keeps_dimension; /* a 0 in the shape stands for x's dimension at that place */
} ulna_reshape_attributes;

typedef struct ulna_slice_attributes {
    /* `ends` holds sizes, where -1 runs to the end, and bounds outside x are refused. */
    bool is_box;
} ulna_slice_attributes;

typedef struct ulna_concat_attributes {
    int32_t axis;
} ulna_concat_attributes;

typedef enum ulna_pad_mode {
    ULNA_PAD_CONSTANT,
    ULNA_PAD_REFLECT,   /* c b | a b c | b a */
    ULNA_PAD_SYMMETRIC, /* b a | a b c | c b */
    ULNA_PAD_EDGE,      /* a a | a b c | c c */
    ULNA_PAD_WRAP,      /* b c | a b c | a b */
} ulna_pad_mode;

typedef struct ulna_pad_attributes {
    ulna_pad_mode mode;
} ulna_pad_attributes;

/* On images of rank 4. The deep side's channels are ordered [row, column, channel] (DCR), or
 * [channel, row, column] (CRD) with `channel_major`. */
typedef struct ulna_depth_shuffle_attributes {
    int32_t block;
    bool to_space;
    bool channel_major;
} ulna_depth_shuffle_attributes;

/* Batches are ordered [place in the block..., batch]. */
typedef struct ulna_batch_shuffle_attributes {
    bool to_space;
} ulna_batch_shuffle_attributes;

typedef struct ulna_gather_attributes {
    int32_t axis;       /* not for GATHER_ND */
    int32_t batch_axes; /* leading axes that x and the indices share; not for GATHER_ELEMENTS */
} ulna_gather_attributes;

typedef struct ulna_scatter_attributes {
    int32_t axis;  /* not for SCATTER_ND */
    bool combines; /* the old element and the update go through `function`; else the update wins */
    ulna_binary_function function;
} ulna_scatter_attributes;

typedef enum ulna_reduction {
    ULNA_REDUCE_SUM,
    ULNA_REDUCE_MEAN,
    ULNA_REDUCE_PRODUCT,
    ULNA_REDUCE_MINIMUM, /* on bool: all */
    ULNA_REDUCE_MAXIMUM, /* on bool: any */
} ulna_reduction;

typedef struct ulna_reduce_attributes {
    ulna_reduction reduction;
    bool keep_axes;
} ulna_reduce_attributes;

typedef struct ulna_arg_reduce_attributes {
    int32_t axis;
    bool smallest;
    bool last_wins; /* a tie */
    bool keep_axis;
} ulna_arg_reduce_attributes;

typedef struct ulna_cumulate_attributes {
    bool product; /* else the sum */
    bool exclusive;
    bool reverse;
} ulna_cumulate_attributes;

typedef struct ulna_softmax_attributes {
    int32_t axis;
    float beta; /* multiplies x first; plain softmax has 1 */
    bool logarithm;
} ulna_softmax_attributes;

typedef enum ulna_normalization {
    ULNA_NORMALIZE_VARIANCE, /* (x - mean) / sqrt(variance + epsilon): instance and layer norm */
    ULNA_NORMALIZE_RMS,      /* x / sqrt(mean of squares + epsilon) */
    ULNA_NORMALIZE_LENGTH,   /* x / sqrt(max(sum of squares, epsilon)) */
} ulna_normalization;

typedef struct ulna_normalize_attributes {
    ulna_normalization normalization;
    int32_t first_axis; /* statistics are taken over the axes from first to last, inclusive */
    int32_t last_axis;
    float epsilon;
} ulna_normalize_attributes;

/* x / (bias + alpha * sum of squares) ^ beta, summing from `before` places back to `after` ahead
 * along the channels or, with `spatial`, along every spatial axis. */
typedef struct ulna_local_normalize_attributes {
    int32_t before;
    int32_t after;
    float bias;
    float alpha;
    float beta;
    bool spatial;
} ulna_local_normalize_attributes;

enum { ULNA_MAX_SPATIAL_RANK = 3 };

typedef enum ulna_padding {
    ULNA_PADDING_EXPLICIT,
    ULNA_PADDING_SAME,       /* one output for each stride; an odd pad goes after */
    ULNA_PADDING_SAME_LOWER, /* an odd pad goes before */
} ulna_padding;

/* How a window slides, outermost spatial axis first. A stride or dilation of 0 means 1. */
typedef struct ulna_window {
    int32_t strides[ULNA_MAX_SPATIAL_RANK];
    int32_t dilations[ULNA_MAX_SPATIAL_RANK];
    int32_t before[ULNA_MAX_SPATIAL_RANK];
    int32_t after[ULNA_MAX_SPATIAL_RANK];
    ulna_padding padding;
} ulna_window;

/* The number of groups follows from the depth of the weights. A transposed convolution's pads crop
 * its result, and negative ones extend it. */
typedef struct ulna_convolution_attributes {
    ulna_window window;
    bool shares_range;
} ulna_convolution_attributes;

typedef struct ulna_matmul_attributes {
    bool transpose_a;
    bool transpose_b;
    bool shares_range;
} ulna_matmul_attributes;

typedef enum ulna_pooling { ULNA_POOL_MAXIMUM, ULNA_POOL_AVERAGE, ULNA_POOL_L2 } ulna_pooling;

/* L2 is the root of the mean square. */
typedef struct ulna_pool_attributes {
    ulna_pooling pooling;
    int32_t size[ULNA_MAX_SPATIAL_RANK];
    ulna_window window;
    bool round_up;       /* keeps a last partial window, unless it starts in the end padding */
    bool counts_padding; /* in a mean's divisor */
} ulna_pool_attributes;

typedef enum ulna_interpolation {
    ULNA_INTERPOLATE_NEAREST,
    ULNA_INTERPOLATE_LINEAR,
    ULNA_INTERPOLATE_CUBIC,
} ulna_interpolation;

/* Where output place i lies in the input. */
typedef enum ulna_alignment {
    ULNA_ALIGN_ORIGIN,            /* i / scale */
    ULNA_ALIGN_CORNERS,           /* i * (input - 1) / (output - 1) */
    ULNA_ALIGN_CENTERS,           /* (i + 0.5) / scale - 0.5 */
    ULNA_ALIGN_CENTERS_OR_ORIGIN, /* the same, but 0 for an output of one place */
    ULNA_ALIGN_CENTERS_SYMMETRIC, /* the same, with the size's rounding shared by both ends */
    ULNA_ALIGN_CENTERS_UNSHIFTED, /* (i + 0.5) / scale */
} ulna_alignment;

typedef enum ulna_rounding {
    ULNA_ROUND_DOWN,
    ULNA_ROUND_UP,
    ULNA_ROUND_HALF_DOWN,
    ULNA_ROUND_HALF_UP,
} ulna_rounding;

typedef struct ulna_resize_attributes {
    ulna_interpolation interpolation;
    ulna_alignment alignment;
    ulna_rounding rounding; /* for nearest */
    float cubic_coefficient;
    bool excludes_outside; /* taps past an edge are dropped; else they repeat the edge */
    bool antialias;        /* the filter widens when shrinking */
    bool float_ratio;      /* positions come from 1 / scale rounded to float32, as in TFLite */
} ulna_resize_attributes;

typedef enum ulna_border { ULNA_BORDER_ZEROS, ULNA_BORDER_EDGE, ULNA_BORDER_REFLECT } ulna_border;

typedef struct ulna_grid_sample_attributes {
    ulna_interpolation interpolation;
    ulna_border border;
    bool align_corners; /* -1 and 1 are the corner pixels' centres; else their outer edges */
} ulna_grid_sample_attributes;

typedef struct ulna_roi_align_attributes {
    int32_t height;
    int32_t width;
    int32_t samples; /* along each side of a bin; 0: one for each pixel that it covers */
    float scale;     /* from the regions' coordinates to the image's */
    bool half_pixel; /* regions move back by half a pixel; else they are at least a pixel wide */
    bool maximum;    /* of the weighted taps, as ONNX has it; else the samples' mean */
} ulna_roi_align_attributes;

typedef struct ulna_fourier_attributes {
    int32_t axis; /* of x, and not its last */
    bool inverse;
    bool one_sided; /* keeps only the first length / 2 + 1 frequencies */
} ulna_fourier_attributes;

/* With g gates of `units` each. The inputs from ULNA_RECURRENCE_CELL on may be absent. */
typedef enum ulna_recurrence_input {
    ULNA_RECURRENCE_GATES,   /* [time, batch, g * units]: x times its weights, plus the bias */
    ULNA_RECURRENCE_WEIGHTS, /* [g * units, outputs]: for the hidden state */
    ULNA_RECURRENCE_HIDDEN,  /* [batch, outputs]: the state to start from */
    ULNA_RECURRENCE_CELL,    /* [batch, units]: the same; every LSTM has it */
    ULNA_RECURRENCE_LENGTHS, /* [batch]: past its length a sequence keeps its state and gives 0 */
    /* [units]: a GRU's candidate adds it to its recurrent product */
    ULNA_RECURRENCE_CANDIDATE_BIAS,
    ULNA_RECURRENCE_PEEPHOLES, /* [g, units]: times the cell state; the cell gate's row is unused */
    ULNA_RECURRENCE_NORM_SCALE,      /* [g, units]: normalises each gate, then multiplies it */
    ULNA_RECURRENCE_NORM_BIAS,       /* [g, units]: is added after that */
    ULNA_RECURRENCE_PROJECTION,      /* [outputs, units] */
    ULNA_RECURRENCE_PROJECTION_BIAS, /* [outputs] */
    ULNA_RECURRENCE_INPUT_COUNT
} ulna_recurrence_input;

/* An LSTM's gates, in order. */
typedef enum ulna_gate {
    ULNA_GATE_INPUT,
    ULNA_GATE_FORGET,
    ULNA_GATE_CELL,
    ULNA_GATE_OUTPUT,
    ULNA_GATE_COUNT
} ulna_gate;

typedef enum ulna_cell {
    ULNA_CELL_SIMPLE, /* one gate, through the first activation */
    /* Update, reset and candidate gates. The reset gate multiplies the hidden state before the
     * candidate's product or, in the second kind, that product and its bias. */
    ULNA_CELL_GRU,
    ULNA_CELL_GRU_RESET_AFTER,
    ULNA_CELL_LSTM,
    ULNA_CELL_COUPLED_LSTM, /* lacks the input gate, which is 1 - forget */
} ulna_cell;

/* The steps of an integer LSTM's inner values. */
typedef struct ulna_lstm_scales {
    float gates[ULNA_GATE_COUNT]; /* before layer normalisation, and read only with it */
    float hidden;                 /* before the projection; 0: as the hidden state */
    int32_t hidden_zero_point;
} ulna_lstm_scales;

/* A clip bounds a magnitude; 0 means none. */
typedef struct ulna_recurrence_attributes {
    ulna_cell cell;
    bool batch_major; /* sequences are [batch, time, ...] */
    bool reverse;
    /* Of the gates, of the candidate (an LSTM's cell gate), and of an LSTM's cell state. An integer
     * LSTM ignores them for sigmoid, tanh and tanh. */
    ulna_unary_attributes activations[3];
    float gate_clip; /* before a gate's activation */
    float cell_clip;
    float projection_clip;
    ulna_lstm_scales scales;
} ulna_recurrence_attributes;

typedef struct ulna_unique_attributes {
    bool sorted; /* else in order of first use */
} ulna_unique_attributes;

/* A box goes if its intersection over union with a chosen one is above the overlap threshold (0
 * when absent), or its score is not above the score threshold. */
typedef struct ulna_suppress_attributes {
    bool centered;  /* boxes are (centre, centre, size, size); else two opposite corners */
    bool inclusive; /* an overlap that equals the threshold suppresses too, as in TFLite */
} ulna_suppress_attributes;

typedef struct ulna_detect_attributes {
    int32_t classes;
    int32_t most_detections;
    int32_t classes_per_detection;
    int32_t detections_per_class; /* for the regular kind */
    bool regular;                 /* suppresses class by class; else by each box's best score */
    float score_threshold;
    float overlap_threshold;
    float scales[4]; /* that divide an encoded box's y, x, height and width */
} ulna_detect_attributes;

typedef struct ulna_top_k_attributes {
    int32_t axis;
    bool smallest;
} ulna_top_k_attributes;

typedef struct ulna_loop_attributes {
    size_t carried_count;
} ulna_loop_attributes;

typedef union ulna_attributes {
    ulna_unary_attributes unary;
    ulna_binary_attributes binary;
    ulna_reshape_attributes reshape;
    ulna_slice_attributes slice;
    ulna_concat_attributes concat;
    ulna_pad_attributes pad;
    ulna_depth_shuffle_attributes depth_shuffle;
    ulna_batch_shuffle_attributes batch_shuffle;
    ulna_gather_attributes gather;
    ulna_scatter_attributes scatter;
    ulna_reduce_attributes reduce;
    ulna_arg_reduce_attributes arg_reduce;
    ulna_cumulate_attributes cumulate;
    ulna_softmax_attributes softmax;
    ulna_normalize_attributes normalize;
    ulna_local_normalize_attributes local_normalize;
    ulna_convolution_attributes convolution;
    ulna_matmul_attributes matmul;
    ulna_pool_attributes pool;
    ulna_resize_attributes resize;
    ulna_grid_sample_attributes grid_sample;
    ulna_roi_align_attributes roi_align;
    ulna_fourier_attributes fourier;
    ulna_recurrence_attributes recurrence;
    ulna_top_k_attributes top_k;
    ulna_unique_attributes unique;
    ulna_suppress_attributes suppress;
    ulna_detect_attributes detect;
    ulna_loop_attributes loop;
} ulna_attributes;

#endif

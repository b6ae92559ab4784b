/* Familiar layers, each lowered to the primitives of <ulna/ops.h>. docs/graphs.md maps Arm NN's
 * layers to these calls; a layer that is one primitive already is added with ulna_add_node.
 *
 * `result` gives the output's name, type and quantisation. Where it is NULL, the output is encoded
 * as the first input is. Dimensions may be unknown, but a channels-first layer needs its input's
 * rank. A value in [brackets] may be NULL. Failures go to the builder, as in <ulna/graph.h>.
 */
#ifndef ULNA_LAYERS_H
#define ULNA_LAYERS_H

#include <ulna/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ulna_layout {
    ULNA_CHANNELS_LAST,  /* NWC, NHWC, NDHWC */
    ULNA_CHANNELS_FIRST, /* NCW, NCHW, NCDHW */
} ulna_layout;

/* ---- Activations ---- */

/* Numbered as in Arm NN. */
typedef enum ulna_activation_function {
    ULNA_ACTIVATION_SIGMOID,
    ULNA_ACTIVATION_TANH,   /* a * tanh(b * x) */
    ULNA_ACTIVATION_LINEAR, /* a * x + b */
    ULNA_ACTIVATION_RELU,
    ULNA_ACTIVATION_BOUNDED_RELU, /* min(a, max(b, x)) */
    ULNA_ACTIVATION_SOFT_RELU,    /* log(1 + exp(x)) */
    ULNA_ACTIVATION_LEAKY_RELU,   /* x > 0 ? x : a * x */
    ULNA_ACTIVATION_ABS,
    ULNA_ACTIVATION_SQRT,
    ULNA_ACTIVATION_SQUARE,
    ULNA_ACTIVATION_ELU, /* x >= 0 ? x : a * (exp(x) - 1) */
    ULNA_ACTIVATION_HARD_SWISH,
    ULNA_ACTIVATION_GELU,
} ulna_activation_function;

typedef struct ulna_activation {
    ulna_activation_function function;
    float a;
    float b;
} ulna_activation;

ULNA_API ulna_value *ulna_add_activation(ulna_builder *builder, ulna_value *x,
                                         ulna_activation activation, const ulna_tensor *result);

/* ---- Blocks of pixels ---- */

/* On images of rank 4, whose deep side has its channels ordered [row, column, channel]. */
ULNA_API ulna_value *ulna_add_depth_to_space(ulna_builder *builder, ulna_value *x, int32_t block,
                                             ulna_layout layout);
ULNA_API ulna_value *ulna_add_space_to_depth(ulna_builder *builder, ulna_value *x, int32_t block,
                                             ulna_layout layout);

/* `block` is [n], for the first n spatial axes; [pads] and [crops] are [n, 2]. */
ULNA_API ulna_value *ulna_add_space_to_batch(ulna_builder *builder, ulna_value *x,
                                             ulna_value *block, ulna_value *pads,
                                             ulna_layout layout);
ULNA_API ulna_value *ulna_add_batch_to_space(ulna_builder *builder, ulna_value *x,
                                             ulna_value *block, ulna_value *crops,
                                             ulna_layout layout);

/* ---- Products, pools and resizing ---- */

typedef enum ulna_weight_order {
    /* [outputs, window..., inputs / groups], or channels-first [outputs, inputs / groups,
     * window...]
     */
    ULNA_WEIGHTS_LIKE_INPUT,
    ULNA_WEIGHTS_DEPTHWISE,    /* [1, window..., inputs * multiplier] */
    ULNA_WEIGHTS_OUTPUTS_LAST, /* [window..., inputs / groups, outputs] */
} ulna_weight_order;

typedef struct ulna_convolution_layer {
    ulna_value *weights;
    ulna_value *bias; /* may be NULL */
    ulna_weight_order weight_order;
    ulna_window window;
    ulna_layout layout;
    bool transposed;
    ulna_value *output_shape; /* of a transposed one, in its layout; may be NULL */
} ulna_convolution_layer;

/* Over one to three spatial axes. The number of groups follows from the weights. */
ULNA_API ulna_value *ulna_add_convolution(ulna_builder *builder, ulna_value *x,
                                          const ulna_convolution_layer *layer,
                                          const ulna_tensor *result);

typedef struct ulna_fully_connected_layer {
    ulna_value *weights; /* [outputs, inputs] */
    ulna_value *bias;    /* may be NULL */
    bool outputs_last;   /* the weights are [inputs, outputs] */
    bool keep_rank;      /* only x's last axis changes; else x is first flattened to [-1, inputs] */
} ulna_fully_connected_layer;

ULNA_API ulna_value *ulna_add_fully_connected(ulna_builder *builder, ulna_value *x,
                                              const ulna_fully_connected_layer *layer,
                                              const ulna_tensor *result);

ULNA_API ulna_value *ulna_add_pool(ulna_builder *builder, ulna_value *x,
                                   const ulna_pool_attributes *pool, ulna_layout layout,
                                   const ulna_tensor *result);

/* As in TFLite and Arm NN. At most one of the two flags may be set. */
typedef struct ulna_resize_layer {
    bool nearest; /* else linear */
    bool align_corners;
    bool half_pixel_centers;
    ulna_layout layout;
} ulna_resize_layer;

/* `size` holds one integer for each spatial axis. */
ULNA_API ulna_value *ulna_add_resize(ulna_builder *builder, ulna_value *x, ulna_value *size,
                                     const ulna_resize_layer *layer, const ulna_tensor *result);

/* ---- Normalisations ---- */

/* Each value is a scalar or has one element for each channel. */
typedef struct ulna_normalization_layer {
    ulna_value *scale; /* gamma; may be NULL */
    ulna_value *bias;  /* beta; may be NULL */
    ulna_value *mean;  /* these two are for batch normalisation alone */
    ulna_value *variance;
    float epsilon;
    ulna_layout layout;
} ulna_normalization_layer;

ULNA_API ulna_value *ulna_add_instance_normalization(ulna_builder *builder, ulna_value *x,
                                                     const ulna_normalization_layer *layer,
                                                     const ulna_tensor *result);
ULNA_API ulna_value *ulna_add_batch_normalization(ulna_builder *builder, ulna_value *x,
                                                  const ulna_normalization_layer *layer,
                                                  const ulna_tensor *result);

/* x / sqrt(max(sum of squares over the channels, epsilon)) */
ULNA_API ulna_value *ulna_add_l2_normalization(ulna_builder *builder, ulna_value *x, float epsilon,
                                               ulna_layout layout, const ulna_tensor *result);

/* Local response normalisation. Arm NN's `size` is `size / 2` places before and as many after. */
ULNA_API ulna_value *ulna_add_local_normalization(ulna_builder *builder, ulna_value *x,
                                                  const ulna_local_normalize_attributes *window,
                                                  ulna_layout layout, const ulna_tensor *result);

/* ---- Rearranging. Axes may be negative. ---- */

/* As in TensorFlow: bit i of a mask speaks of element i of the three vectors. */
typedef struct ulna_strided_slice_layer {
    ulna_value *begin;
    ulna_value *end;
    ulna_value *strides; /* may be NULL */
    uint32_t begin_mask;
    uint32_t end_mask;
    uint32_t ellipsis_mask;
    uint32_t new_axis_mask;
    uint32_t shrink_mask;
} ulna_strided_slice_layer;

ULNA_API ulna_value *ulna_add_strided_slice(ulna_builder *builder, ulna_value *x,
                                            const ulna_strided_slice_layer *layer);

/* A size of -1 runs to the end of its axis. The box must lie within x. */
ULNA_API ulna_value *ulna_add_slice(ulna_builder *builder, ulna_value *x, ulna_value *begin,
                                    ulna_value *size);

/* Join along an axis that the inputs have, or along a new one. Each converts the inputs that are
 * encoded unlike the result. */
ULNA_API ulna_value *ulna_add_concat(ulna_builder *builder, ulna_value *const *inputs, size_t count,
                                     int32_t axis, const ulna_tensor *result);
ULNA_API ulna_value *ulna_add_stack(ulna_builder *builder, ulna_value *const *inputs, size_t count,
                                    int32_t axis, const ulna_tensor *result);

/* Each fills `parts` with `count` values. [sizes] is [count], of which one may be -1 for the rest;
 * without it the parts are equal. */
ULNA_API void ulna_add_split(ulna_builder *builder, ulna_value *x, int32_t axis, ulna_value *sizes,
                             ulna_value **parts, size_t count);
ULNA_API void ulna_add_unstack(ulna_builder *builder, ulna_value *x, int32_t axis,
                               ulna_value **parts, size_t count);

/* `axes` is a vector, or a scalar. */
ULNA_API ulna_value *ulna_add_reverse(ulna_builder *builder, ulna_value *x, ulna_value *axes);

/* Reads the axis as [groups, rest] and writes it as [rest, groups]. */
ULNA_API ulna_value *ulna_add_channel_shuffle(ulna_builder *builder, ulna_value *x, int32_t axis,
                                              int32_t groups);

/* ---- Making tensors ---- */

/* A tensor of that shape, full of one scalar. */
ULNA_API ulna_value *ulna_add_fill(ulna_builder *builder, ulna_value *shape, ulna_value *scalar);

/* The number of x's axes, as an int32 scalar. */
ULNA_API ulna_value *ulna_add_rank(ulna_builder *builder, ulna_value *x);

typedef struct ulna_one_hot_layer {
    ulna_value *depth; /* all three have one element */
    ulna_value *on;
    ulna_value *off;
    int32_t axis; /* the new one, numbered as in the result */
} ulna_one_hot_layer;

/* An index outside 0 to depth - 1 gives `off` throughout. */
ULNA_API ulna_value *ulna_add_one_hot(ulna_builder *builder, ulna_value *indices,
                                      const ulna_one_hot_layer *layer);

/* ---- Long short-term memory, with its weights as TFLite and Arm NN hold them ---- */

typedef struct ulna_lstm_gate {
    ulna_value *input_weights;     /* [units, inputs] */
    ulna_value *recurrent_weights; /* [units, outputs] */
    ulna_value *bias;              /* [units] */
    ulna_value *peephole;          /* [units]; may be NULL, and is for the cell gate */
    ulna_value *norm_scale;        /* [units]; NULL without layer normalisation */
} ulna_lstm_gate;

/* A float x gives a float layer, whose weights may be quantised. An 8-bit x gives an integer one,
 * with an 8-bit hidden state and a 16-bit cell state. An int16 x gives a float layer between
 * decoding and encoding, so its biases need their scales. A quantised layer's sequence is encoded
 * as its hidden state is. */
typedef struct ulna_lstm_layer {
    /* By ulna_gate. An input gate with no weights is coupled to the forget gate (CIFG). */
    ulna_lstm_gate gates[ULNA_GATE_COUNT];
    ulna_value *projection_weights;   /* [outputs, units]; may be NULL */
    ulna_value *projection_bias;      /* [outputs]; may be NULL */
    ulna_value *hidden;               /* the states to start from: [batch, outputs] */
    ulna_value *cell;                 /* [batch, units] */
    ulna_unary_attributes activation; /* of the cell, mostly ULNA_TANH; integer layers use tanh */
    float cell_clip;                  /* 0: none */
    float projection_clip;
    bool batch_major;
    bool reverse;
    ulna_lstm_scales scales; /* of an integer layer */
} ulna_lstm_layer;

/* x is [time, batch, inputs], [batch, time, inputs] or, for one step, [batch, inputs]. */
typedef struct ulna_lstm_outputs {
    ulna_value *sequence; /* shaped like x, with `outputs` in its last axis */
    ulna_value *hidden;   /* the states after the last step */
    ulna_value *cell;
} ulna_lstm_outputs;

ULNA_API ulna_lstm_outputs ulna_add_lstm(ulna_builder *builder, ulna_value *x,
                                         const ulna_lstm_layer *layer);

#ifdef __cplusplus
}
#endif

#endif

/* CONVOLUTION and TRANSPOSED_CONVOLUTION, which differ only in the pixel that a tap meets. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/products.h"
#include "ops/walk.h"
#include "ops/window.h"

static ulna_status check_groups(int64_t inputs, int64_t group_depth, int64_t outputs,
                                ulna_error *error) {
    int64_t groups = inputs;
    if (inputs == 0 || group_depth == 0) {
        return ulna_refuse(error, "the image and the weights need at least one channel");
    }
    ULNA_TRY(ulna_divide_dimension(&groups, group_depth, "the image's depth", error));
    return ulna_divide_dimension(&outputs, groups, "the number of filters", error);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    ULNA_TRY(ulna_infer_window(node, error));
    const ulna_shape *image = &ulna_input(node, ULNA_PRODUCT_INPUT)->shape;
    const ulna_shape *weights = &ulna_input(node, ULNA_PRODUCT_WEIGHTS)->shape;
    const int32_t last = image->rank - 1;
    ulna_output(node, 0)->shape.dims[last] = weights->dims[0];
    ULNA_TRY(check_groups(image->dims[last], weights->dims[last], weights->dims[0], error));
    return ulna_check_shape(ulna_input(node, ULNA_PRODUCT_BIAS),
                            (ulna_shape){1, {weights->dims[0]}}, "the bias", error);
}

/* The elements of one image of the batch, or of one filter. */
static size_t item_size(const ulna_node *node, size_t input) {
    const ulna_shape *shape = &ulna_input(node, input)->shape;
    return ulna_shape_span(shape, 1, shape->rank);
}

/* A tap that meets the image: where each of the two starts. */
typedef struct meeting {
    size_t image;
    size_t filter;
} meeting;

typedef struct workspace {
    ulna_operand *image;
    ulna_operand *filters;
    meeting *meetings;
} workspace;

static workspace lay_out(const ulna_node *node, ulna_carver *carver) {
    const ulna_shape *weights = &ulna_input(node, ULNA_PRODUCT_WEIGHTS)->shape;
    workspace space;
    space.image = ulna_carve(carver, item_size(node, ULNA_PRODUCT_INPUT), sizeof(ulna_operand));
    space.filters = ulna_carve(carver, ulna_shape_count(weights), sizeof(ulna_operand));
    space.meetings =
        ulna_carve(carver, ulna_shape_span(weights, 1, weights->rank - 1), sizeof(meeting));
    return space;
}

static size_t scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

/* The input place that a tap of an output place meets, if it meets one. */
static bool meet(const ulna_window_axis *axis, bool is_transposed, int64_t place, int64_t tap,
                 int64_t *met) {
    if (is_transposed) {
        const int64_t spread = place - tap * axis->dilation + axis->before;
        *met = spread % axis->stride == 0 ? spread / axis->stride : -1;
    } else {
        *met = place * axis->stride + tap * axis->dilation - axis->before;
    }
    return *met >= 0 && *met < axis->input;
}

static size_t list_meetings(const ulna_geometry *geometry, bool is_transposed,
                            const ulna_pixel *output, meeting *meetings) {
    const ulna_window_axis *axes = geometry->axes;
    const ulna_shape window = {
        ULNA_MAX_SPATIAL_RANK,
        {axes[ULNA_DEPTH].size, axes[ULNA_HEIGHT].size, axes[ULNA_WIDTH].size}};
    const size_t group_depth = (size_t)(geometry->input_channels / geometry->groups);
    ulna_walk tap = ulna_walk_start(&window, &window);
    size_t count = 0;
    for (size_t left = ulna_shape_count(&window); left > 0; left--) {
        ulna_pixel input = {};
        bool meets = true;
        for (int32_t axis = 0; meets && axis < ULNA_MAX_SPATIAL_RANK; axis++) {
            meets = meet(&axes[axis], is_transposed, output->places[axis], tap.place[axis],
                         &input.places[axis]);
        }
        if (meets) {
            meetings[count++] =
                (meeting){ulna_input_offset(geometry, &input), tap.offset * group_depth};
        }
        ulna_walk_next(&tap);
    }
    return count;
}

static void convolve_pixel(const ulna_product *product, const ulna_geometry *geometry,
                           const workspace *space, float input_scale, size_t index) {
    const ulna_node *node = product->evaluation->node;
    const ulna_pixel pixel = ulna_output_pixel(geometry, index);
    const size_t count = list_meetings(geometry, node->op == ULNA_OP_TRANSPOSED_CONVOLUTION, &pixel,
                                       space->meetings);
    const size_t channels = (size_t)geometry->output_channels;
    const size_t group_channels = channels / (size_t)geometry->groups;
    const size_t group_depth = (size_t)(geometry->input_channels / geometry->groups);
    const size_t filter_size = item_size(node, ULNA_PRODUCT_WEIGHTS);
    for (size_t channel = 0; channel < channels; channel++) {
        const ulna_operand *image = space->image + channel / group_channels * group_depth;
        const ulna_operand *filter = space->filters + channel * filter_size;
        ulna_operand sum = {};
        for (const meeting *tap = space->meetings; tap < space->meetings + count; tap++) {
            ulna_add_products(product, image + tap->image, filter + tap->filter, group_depth, &sum);
        }
        ulna_store_product(product, sum, input_scale, channel, index * channels + channel);
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_node *node = evaluation->node;
    const ulna_product product = ulna_product_of(evaluation);
    const ulna_geometry geometry = ulna_node_geometry(node);
    const workspace space = lay_out(node, &(ulna_carver){evaluation->scratch});
    const size_t image_size = item_size(node, ULNA_PRODUCT_INPUT);
    const size_t filter_size = item_size(node, ULNA_PRODUCT_WEIGHTS);
    const ulna_shape *shape = &evaluation->outputs[0].shape;
    const size_t pixels = ulna_shape_span(shape, 1, shape->rank - 1);
    for (size_t channel = 0; channel < (size_t)geometry.output_channels; channel++) {
        ulna_decode_weights(&product, (ulna_run){channel * filter_size, filter_size, 1}, channel,
                            space.filters + channel * filter_size);
    }
    for (size_t batch = 0; batch < (size_t)geometry.batches; batch++) {
        const float input_scale =
            ulna_decode_input(&product, (ulna_run){batch * image_size, image_size, 1}, space.image);
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            convolve_pixel(&product, &geometry, &space, input_scale, batch * pixels + pixel);
        }
    }
    return ULNA_OK;
}

static uint64_t multiply_adds(const ulna_node *node) {
    return ulna_count_products(ulna_output(node, 0), item_size(node, ULNA_PRODUCT_WEIGHTS));
}

/* Each element of the input meets every tap of its group's filters. */
static uint64_t transposed_multiply_adds(const ulna_node *node) {
    const ulna_tensor *image = ulna_input(node, ULNA_PRODUCT_INPUT);
    return ulna_count_products(image,
                               ulna_shape_count(&ulna_input(node, ULNA_PRODUCT_WEIGHTS)->shape) /
                                   (size_t)image->shape.dims[image->shape.rank - 1]);
}

const ulna_primitive ulna_convolution_primitive = {
    .name = "CONVOLUTION",
    .required_inputs = 2,
    .most_inputs = 3,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .multiply_adds = multiply_adds,
};

const ulna_primitive ulna_transposed_convolution_primitive = {
    .name = "TRANSPOSED_CONVOLUTION",
    .required_inputs = 2,
    .most_inputs = 4,
    .shape_inputs = 1U << 3,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .multiply_adds = transposed_multiply_adds,
};

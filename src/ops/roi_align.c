/* ROI_ALIGN: regions of an image, each cut into bins that pool a grid of linear samples. */
#include <math.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/indices.h"

enum { IMAGE, REGIONS, BATCHES, INPUT_COUNT };
enum { HEIGHT = 1, WIDTH, CHANNELS, RANK };
enum { REGION_SIZE = 4 };
static constexpr int CORNERS = 4;
static constexpr int MOST_SAMPLES = 4096;

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_roi_align_attributes *align = &node->attributes.roi_align;
    const ulna_tensor *image = ulna_input(node, IMAGE);
    const ulna_tensor *regions = ulna_input(node, REGIONS);
    if (align->height < 1 || align->width < 1 || align->samples < 0 ||
        align->samples > MOST_SAMPLES) {
        return ulna_refuse(error, "a region needs at least one bin, of 0 to %d samples a side",
                           MOST_SAMPLES);
    }
    ULNA_TRY(ulna_check_rank(image, RANK, RANK, "the image", error));
    if (ulna_shape_span(&image->shape, HEIGHT, CHANNELS) == 0) {
        return ulna_refuse(error, "an image with no pixels has no regions");
    }
    ULNA_TRY(ulna_check_shape(regions, (ulna_shape){2, {ULNA_UNKNOWN, REGION_SIZE}}, "the regions",
                              error));
    const int64_t count = regions->shape.dims[0];
    ulna_output(node, 0)->shape =
        (ulna_shape){RANK, {count, align->height, align->width, image->shape.dims[CHANNELS]}};
    ULNA_TRY(ulna_check_plain_integer(ulna_input(node, BATCHES), "the batches", error));
    return ulna_check_shape(ulna_input(node, BATCHES), (ulna_shape){1, {count}}, "the batches",
                            error);
}

/* A region along one axis of the image. */
typedef struct side {
    double start;
    double bin;
    size_t samples;
    int64_t size;
    size_t stride;
} side;

static ulna_status measure_side(const ulna_evaluation *evaluation, size_t region, int32_t axis,
                                side *measured) {
    const ulna_roi_align_attributes *align = &evaluation->node->attributes.roi_align;
    const ulna_tensor *regions = &evaluation->inputs[REGIONS];
    const ulna_shape *image = &evaluation->inputs[IMAGE].shape;
    const size_t corner = region * REGION_SIZE + (axis == HEIGHT);
    const double low = ulna_tensor_get(regions, corner) * align->scale;
    const double length = ulna_tensor_get(regions, corner + 2) * align->scale - low;
    const double bin = (align->half_pixel ? length : fmax(length, 1)) /
                       (axis == HEIGHT ? align->height : align->width);
    /* Rounding to float32 keeps a whole number of pixels whole. */
    const double samples = align->samples > 0 ? (double)align->samples : ceil((double)(float)bin);
    if (!isfinite(length) || samples > MOST_SAMPLES) {
        return ulna_fail(evaluation->error, ULNA_INVALID_ARGUMENT,
                         "region %zu is %g pixels across, which is too large to sample", region,
                         length);
    }
    *measured = (side){align->half_pixel ? low - 0.5 : low, bin, (size_t)fmax(samples, 0),
                       image->dims[axis], ulna_shape_span(image, axis + 1, RANK)};
    return ULNA_OK;
}

/* The two pixels round a sample. Both weigh nothing if it is over a pixel outside the image. */
typedef struct neighbours {
    size_t offsets[2];
    double weights[2];
} neighbours;

static neighbours neighbours_of(const side *along, size_t bin, size_t sample) {
    const double position =
        along->start + along->bin * ((double)bin + ((double)sample + 0.5) / (double)along->samples);
    if (position < -1 || position > (double)along->size) {
        return (neighbours){};
    }
    const double inside = fmin(fmax(position, 0), (double)(along->size - 1));
    const size_t low = (size_t)inside;
    const size_t high = ulna_min_size(low + 1, (size_t)along->size - 1);
    const double fraction = inside - (double)low;
    return (neighbours){{low * along->stride, high * along->stride}, {1 - fraction, fraction}};
}

static bool is_outside(const neighbours *pixels) {
    return pixels->weights[0] == 0 && pixels->weights[1] == 0;
}

static double pool_bin(const ulna_evaluation *evaluation, const side sides[2], size_t first,
                       size_t bin) {
    const ulna_roi_align_attributes *align = &evaluation->node->attributes.roi_align;
    const size_t samples = sides[0].samples * sides[1].samples;
    double sum = 0;
    double highest = -INFINITY;
    for (size_t row = 0; row < sides[0].samples; row++) {
        const neighbours rows = neighbours_of(&sides[0], bin / (size_t)align->width, row);
        highest = is_outside(&rows) ? fmax(highest, 0) : highest;
        for (size_t column = 0; !is_outside(&rows) && column < sides[1].samples; column++) {
            const neighbours columns = neighbours_of(&sides[1], bin % (size_t)align->width, column);
            highest = is_outside(&columns) ? fmax(highest, 0) : highest;
            for (size_t corner = 0; !is_outside(&columns) && corner < CORNERS; corner++) {
                const size_t index = first + rows.offsets[corner / 2] + columns.offsets[corner % 2];
                const double weighted = rows.weights[corner / 2] * columns.weights[corner % 2] *
                                        ulna_tensor_get(&evaluation->inputs[IMAGE], index);
                sum += weighted;
                highest = fmax(highest, weighted);
            }
        }
    }
    if (samples == 0) {
        return 0;
    }
    return align->maximum ? highest : sum / (double)samples;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_shape *image = &evaluation->inputs[IMAGE].shape;
    const ulna_tensor *y = &evaluation->outputs[0];
    const size_t channels = (size_t)image->dims[CHANNELS];
    const size_t region_size = ulna_shape_span(&y->shape, HEIGHT, RANK);
    for (size_t region = 0; region < (size_t)y->shape.dims[0]; region++) {
        size_t batch = 0;
        side sides[2];
        ULNA_TRY(ulna_read_index(&evaluation->inputs[BATCHES], region, image->dims[0], &batch,
                                 evaluation->error));
        ULNA_TRY(measure_side(evaluation, region, HEIGHT, &sides[0]));
        ULNA_TRY(measure_side(evaluation, region, WIDTH, &sides[1]));
        const size_t first = batch * ulna_shape_span(image, HEIGHT, RANK);
        for (size_t index = 0; index < region_size; index++) {
            ulna_tensor_set(
                y, region * region_size + index,
                pool_bin(evaluation, sides, first + index % channels, index / channels));
        }
    }
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    const int32_t stated = node->attributes.roi_align.samples;
    const double samples = stated > 0 ? stated : MOST_SAMPLES;
    return CORNERS * samples * samples;
}

const ulna_primitive ulna_roi_align_primitive = {
    .name = "ROI_ALIGN",
    .required_inputs = INPUT_COUNT,
    .most_inputs = INPUT_COUNT,
    .infer = infer,
    .evaluate = evaluate,
    .steps_per_element = steps_per_element,
};

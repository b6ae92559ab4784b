/* Moving blocks of pixels to and from channels and batches. */
#include "layers/lowering.h"

static ulna_value *shuffle_depth(ulna_builder *builder, ulna_value *x,
                                 ulna_depth_shuffle_attributes shuffle, ulna_layout layout) {
    ulna_value *image = ulna_enter_layout(builder, x, layout);
    image = ulna_emit(builder, ULNA_OP_DEPTH_SHUFFLE, &(ulna_attributes){.depth_shuffle = shuffle},
                      &image, 1, nullptr);
    return ulna_leave_layout(builder, image, layout);
}

ulna_value *ulna_add_depth_to_space(ulna_builder *builder, ulna_value *x, int32_t block,
                                    ulna_layout layout) {
    return shuffle_depth(builder, x, (ulna_depth_shuffle_attributes){block, true}, layout);
}

ulna_value *ulna_add_space_to_depth(ulna_builder *builder, ulna_value *x, int32_t block,
                                    ulna_layout layout) {
    return shuffle_depth(builder, x, (ulna_depth_shuffle_attributes){block, false}, layout);
}

static ulna_value *shuffle_batches(ulna_builder *builder, ulna_value *x, ulna_value *block,
                                   bool to_space) {
    return ulna_emit(builder, ULNA_OP_BATCH_SHUFFLE,
                     &(ulna_attributes){.batch_shuffle = {to_space}}, ULNA_VALUES(x, block),
                     nullptr);
}

/* Checks margins against the block, and gives the number of axes that they are for. */
static int32_t count_axes(ulna_builder *builder, int32_t rank, ulna_value *block,
                          ulna_value *margins) {
    const int32_t count = ulna_layer_length(builder, block);
    int64_t integers[2 * ULNA_MAX_RANK] = {};
    if (count >= rank || ulna_layer_length(builder, margins) != 2 * count) {
        ulna_refuse_layer(builder,
                          "a block needs fewer sides than the input has axes, and two pads "
                          "or crops for each");
        return 0;
    }
    (void)ulna_layer_integers(margins, integers);
    for (int32_t index = 0; index < 2 * count; index++) {
        if (integers[index] < 0) {
            ulna_refuse_layer(builder, "pads and crops cannot be negative");
            return 0;
        }
    }
    return count;
}

static ulna_value *negate(ulna_builder *builder, ulna_value *vector, size_t length) {
    int64_t integers[2 * ULNA_MAX_RANK] = {};
    if (!ulna_layer_integers(vector, integers)) {
        return ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_NEGATE}, vector, nullptr);
    }
    for (size_t index = 0; index < length; index++) {
        integers[index] = -integers[index];
    }
    return ulna_emit_integers(builder, integers, length);
}

/* Pads or crops the block's axes. Absent margins are none. */
static ulna_value *add_margins(ulna_builder *builder, ulna_value *x, ulna_value *block,
                               ulna_value *margins, bool crops) {
    static const int64_t NONE[2 * ULNA_MAX_RANK] = {};
    if (margins == nullptr) {
        return x;
    }
    const int32_t rank = ulna_layer_rank(builder, x);
    const size_t count = (size_t)count_axes(builder, rank, block, margins);
    if (ulna_builder_failed(builder)) {
        return x;
    }
    ulna_value *spatial = ulna_layer_vector(builder, margins);
    ulna_value *parts[] = {ulna_emit_integers(builder, NONE, 2),
                           crops ? negate(builder, spatial, 2 * count) : spatial,
                           ulna_emit_integers(builder, NONE, 2 * ((size_t)rank - count - 1))};
    ulna_value *pads = ulna_layer_join(builder, parts, ULNA_COUNT(parts));
    return ulna_emit(builder, ULNA_OP_PAD, nullptr, ULNA_VALUES(x, pads), nullptr);
}

ulna_value *ulna_add_space_to_batch(ulna_builder *builder, ulna_value *x, ulna_value *block,
                                    ulna_value *pads, ulna_layout layout) {
    ulna_value *padded =
        add_margins(builder, ulna_enter_layout(builder, x, layout), block, pads, false);
    return ulna_leave_layout(builder, shuffle_batches(builder, padded, block, false), layout);
}

ulna_value *ulna_add_batch_to_space(ulna_builder *builder, ulna_value *x, ulna_value *block,
                                    ulna_value *crops, ulna_layout layout) {
    ulna_value *spread =
        shuffle_batches(builder, ulna_enter_layout(builder, x, layout), block, true);
    return ulna_leave_layout(builder, add_margins(builder, spread, block, crops, true), layout);
}

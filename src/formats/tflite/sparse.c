/* Expanding a sparse TFLite tensor.
 *
 * Its axes may be cut into blocks, whose inner places are further axes. The elements are stored in
 * the order of a walk over all these, level by level. A level is dense, or lists the places that it
 * holds under each entry of the level above, as compressed sparse rows do.
 */
#include <string.h>

#include "formats/tflite/lowering.h"
#include "graph/elements.h"

typedef struct level {
    bool is_sparse;
    size_t extent;
    size_t stride; /* in the dense tensor */
    ulna_flat_vector segments;
    ulna_flat_vector places;
} level;

typedef struct expansion {
    level levels[ULNA_TFLITE_MOST_LEVELS];
    size_t level_count;
    const ulna_tensor *dense;
    ulna_flat_vector stored;
    size_t taken;
} expansion;

/* Levels are read last to first, so that each axis knows of its block. */
static bool read_levels(expansion *walk, const ulna_tflite_sparsity *sparsity) {
    const ulna_flat_vector order = sparsity->order;
    const ulna_flat_vector blocked = sparsity->blocked_axes;
    const ulna_shape *shape = &walk->dense->shape;
    const size_t rank = (size_t)shape->rank;
    if (order.count != rank + blocked.count || order.count != sparsity->level_count ||
        blocked.count > rank) {
        return false;
    }
    size_t covered[ULNA_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1}; /* of each axis, by inner levels */
    walk->level_count = order.count;
    for (size_t depth = order.count; depth-- > 0;) {
        const struct ulna_tflite_level *stated = &sparsity->levels[depth];
        const uint64_t which = ulna_flat_unsigned_at(order, depth);
        const bool is_block = which >= rank;
        const uint64_t axis =
            is_block ? ulna_flat_unsigned_at(blocked, (size_t)which - rank) : which;
        if (which >= order.count || axis >= rank) {
            return false;
        }
        const size_t rest = (size_t)shape->dims[axis] / covered[axis];
        const size_t extent = is_block ? (size_t)stated->dense_size : rest;
        if (extent == 0 || rest % extent != 0) {
            return false;
        }
        walk->levels[depth] = (level){
            .is_sparse = stated->is_sparse,
            .extent = extent,
            .stride = covered[axis] * ulna_shape_span(shape, (int32_t)axis + 1, shape->rank),
            .segments = stated->segments,
            .places = stated->places,
        };
        covered[axis] *= extent;
    }
    return true;
}

static bool take_element(expansion *walk, size_t position) {
    const ulna_tensor *dense = walk->dense;
    const size_t bits = ulna_traits(dense->type)->bits;
    const size_t size = ulna_type_size(dense->type);
    const size_t index = walk->taken++;
    if (ulna_divide_up(walk->taken * bits, 8) > walk->stored.count) {
        return false;
    }
    if (size == 0) {
        const ulna_tensor stored = {.type = dense->type, .data = (void *)walk->stored.data};
        ulna_set_integer(dense, position, ulna_get_integer(&stored, index));
    } else {
        memcpy((uint8_t *)dense->data + position * size, walk->stored.data + index * size, size);
    }
    return true;
}

/* `entry` numbers the parent among all the entries of its level. */
static bool expand(expansion *walk, size_t depth, size_t entry, size_t position) {
    if (depth == walk->level_count) {
        return take_element(walk, position);
    }
    const level *here = &walk->levels[depth];
    uint64_t first = (uint64_t)entry * here->extent;
    uint64_t end = first + here->extent;
    if (here->is_sparse) {
        first = ulna_flat_unsigned_at(here->segments, entry);
        end = ulna_flat_unsigned_at(here->segments, entry + 1);
        if (entry + 1 >= here->segments.count || end > here->places.count ||
            end - first > here->extent) {
            return false;
        }
    }
    for (uint64_t child = first; child < end; child++) {
        const uint64_t place =
            here->is_sparse ? ulna_flat_unsigned_at(here->places, (size_t)child) : child - first;
        if (place >= here->extent ||
            !expand(walk, depth + 1, (size_t)child, position + (size_t)place * here->stride)) {
            return false;
        }
    }
    return true;
}

ulna_value *ulna_tflite_densify(ulna_builder *builder, const ulna_tensor *description,
                                const ulna_tflite_sparsity *sparsity, ulna_flat_vector stored) {
    ulna_value *dense = ulna_add_blank_constant(builder, description);
    expansion walk = {.dense = &dense->tensor, .stored = stored};
    if (ulna_tensor_size(&dense->tensor) > 0 &&
        !(read_levels(&walk, sparsity) && expand(&walk, 0, 0, 0))) {
        return ulna_builder_fail(
            builder, ULNA_INVALID_MODEL,
            "the indices of sparse tensor '%.200s' do not fit its shape or data",
            description->name);
    }
    return dense;
}

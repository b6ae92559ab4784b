/* Simplifying strided copies, and the reference kernel that makes them. */
#include "ops/copies.h"

#include <string.h>

#include "graph/elements.h"
#include "ops/walk.h"

ulna_copy ulna_block_copy(const ulna_shape *block, const ulna_shape *source,
                          const ulna_shape *target) {
    const ulna_walk in_source = ulna_walk_start(block, source);
    ulna_copy copy = {.rank = block->rank};
    for (int32_t axis = 0; axis < block->rank; axis++) {
        copy.axes[axis] =
            (ulna_copy_axis){block->dims[axis], in_source.strides[axis],
                             (int64_t)ulna_shape_span(target, axis + 1, target->rank)};
    }
    return copy;
}

void ulna_reverse_copy(ulna_copy *copy) {
    for (int32_t index = 0; index < copy->rank; index++) {
        const ulna_copy_axis axis = copy->axes[index];
        copy->axes[index] = (ulna_copy_axis){axis.size, axis.target_stride, axis.source_stride};
    }
}

static void insert_axis(ulna_copy *copy, ulna_copy_axis axis) {
    int32_t place = copy->rank++;
    for (; place > 0 && copy->axes[place - 1].target_stride < axis.target_stride; place--) {
        copy->axes[place] = copy->axes[place - 1];
    }
    copy->axes[place] = axis;
}

static void merge_axes(ulna_copy *copy) {
    int32_t last = 0;
    for (int32_t index = 1; index < copy->rank; index++) {
        const ulna_copy_axis outer = copy->axes[last];
        ulna_copy_axis inner = copy->axes[index];
        if (outer.source_stride == inner.size * inner.source_stride &&
            outer.target_stride == inner.size * inner.target_stride) {
            inner.size *= outer.size;
        } else {
            last++;
        }
        copy->axes[last] = inner;
    }
    copy->rank = last + 1;
}

void ulna_emit_copy(ulna_copy_sink *sink, const ulna_copy *copy) {
    ulna_copy simple = {.source = copy->source,
                        .source_offset = copy->source_offset,
                        .target_offset = copy->target_offset,
                        .axes = {{1, 1, 1}}};
    for (int32_t axis = 0; axis < copy->rank; axis++) {
        if (copy->axes[axis].size == 0) {
            return;
        }
        if (copy->axes[axis].size > 1) {
            insert_axis(&simple, copy->axes[axis]);
        }
    }
    merge_axes(&simple);
    sink->accept(sink, &simple);
}

/* ---- The reference kernel ---- */

typedef struct row {
    const ulna_tensor *source;
    const ulna_tensor *target;
    int64_t source_offset;
    int64_t target_offset;
} row;

/* Inlined with a constant size, so that each memcpy is a single move. */
static inline void copy_elements(const row *at, ulna_copy_axis axis, int64_t size) {
    const char *source = (const char *)at->source->data + at->source_offset * size;
    char *target = (char *)at->target->data + at->target_offset * size;
    if (axis.source_stride == 1 && axis.target_stride == 1) {
        memcpy(target, source, (size_t)(axis.size * size));
        return;
    }
    for (int64_t index = 0; index < axis.size; index++) {
        memcpy(target + index * axis.target_stride * size,
               source + index * axis.source_stride * size, (size_t)size);
    }
}

static void copy_nibbles(const row *at, ulna_copy_axis axis) {
    for (int64_t index = 0; index < axis.size; index++) {
        const size_t source = (size_t)(at->source_offset + index * axis.source_stride);
        const size_t target = (size_t)(at->target_offset + index * axis.target_stride);
        ulna_set_integer(at->target, target, ulna_get_integer(at->source, source));
    }
}

static void copy_row(const row *at, ulna_copy_axis axis) {
    const size_t size = ulna_type_size(at->target->type);
    switch (size) {
    case 0:
        copy_nibbles(at, axis);
        break;
    case sizeof(uint8_t):
        copy_elements(at, axis, sizeof(uint8_t));
        break;
    case sizeof(uint16_t):
        copy_elements(at, axis, sizeof(uint16_t));
        break;
    case sizeof(uint32_t):
        copy_elements(at, axis, sizeof(uint32_t));
        break;
    default:
        copy_elements(at, axis, (int64_t)size);
    }
}

static void copy_axes(row at, const ulna_copy_axis *axes, int32_t rank) {
    if (rank == 1) {
        copy_row(&at, *axes);
        return;
    }
    for (int64_t index = 0; index < axes->size; index++) {
        copy_axes(at, axes + 1, rank - 1);
        at.source_offset += axes->source_stride;
        at.target_offset += axes->target_stride;
    }
}

typedef struct copier {
    ulna_copy_sink sink;
    const ulna_evaluation *evaluation;
    ulna_tensor zero;
} copier;

static void make_copy(ulna_copy_sink *sink, const ulna_copy *copy) {
    const copier *self = (const copier *)sink;
    const ulna_tensor *output = &self->evaluation->outputs[0];
    const ulna_tensor *source = copy->source == ULNA_COPY_FROM_ZERO ? &self->zero : output;
    if (copy->source >= 0) {
        source = &self->evaluation->inputs[copy->source];
    }
    copy_axes((row){source, output, copy->source_offset, copy->target_offset}, copy->axes,
              copy->rank);
}

ulna_status ulna_evaluate_copies(const ulna_evaluation *evaluation) {
    const ulna_tensor *output = &evaluation->outputs[0];
    if (ulna_shape_count(&output->shape) > 0) {
        int64_t zero = 0;
        copier self = {{make_copy}, evaluation, {.type = output->type, .data = &zero}};
        if (ulna_is_quantized(output)) {
            ulna_set_integer(&self.zero, 0, ulna_zero_point(output, 0));
        }
        ulna_primitive_of(evaluation->node->op)->list_copies(evaluation->node, &self.sink);
    }
    return ULNA_OK;
}

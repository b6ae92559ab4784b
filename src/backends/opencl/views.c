/* Reading a value through strides, so that the transposes and slices before it need not be made. A
 * copy that every reader sees through is dropped when the partition is linked. */
#include <inttypes.h>
#include <stdio.h>

#include "backends/opencl/compiler.h"
#include "graph/elements.h"
#include "ops/checks.h"

/* Bounds the cost of following one value back. */
enum { MOST_STEPS_BACK = 16 };

typedef struct collector {
    ulna_copy_sink sink;
    size_t count;
    ulna_copy *copy;
} collector;

static void collect(ulna_copy_sink *sink, const ulna_copy *copy) {
    collector *self = (collector *)sink;
    self->count++;
    *self->copy = *copy;
}

/* A gather of one constant place is a slice. */
static void list_gather(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_tensor *indices = ulna_input(node, 1);
    const int32_t axis = ulna_axis(node->attributes.gather.axis, x->shape.rank);
    if (indices->data == nullptr || ulna_shape_count(&indices->shape) != 1 ||
        !ulna_same_encoding(x, ulna_output(node, 0))) {
        return;
    }
    const int64_t size = x->shape.dims[axis];
    const int64_t place = ulna_get_integer(indices, 0);
    if (place >= -size && place < size) {
        ulna_shape block = x->shape;
        block.dims[axis] = 1;
        ulna_copy copy = ulna_block_copy(&block, &x->shape, &block);
        copy.source_offset = (place < 0 ? place + size : place) *
                             (int64_t)ulna_shape_span(&x->shape, axis + 1, x->shape.rank);
        ulna_emit_copy(sink, &copy);
    }
}

bool ulna_cl_is_one_copy(const ulna_node *node, ulna_copy *copy) {
    collector self = {{collect}, 0, copy};
    if (node->op == ULNA_OP_GATHER) {
        list_gather(node, &self.sink);
    } else if (ulna_primitive_of(node->op)->list_copies != nullptr) {
        ulna_primitive_of(node->op)->list_copies(node, &self.sink);
    }
    return self.count == 1 && copy->source == 0;
}

/* Turns a view of a copy's result into one of its source. That can be done if each axis of the view
 * stays within one axis of the copy. */
static bool compose(ulna_cl_view *view, const ulna_copy *copy) {
    int64_t lowest[ULNA_MAX_COPY_RANK];
    int64_t highest[ULNA_MAX_COPY_RANK];
    const int64_t offset = view->offset;
    view->offset = copy->source_offset;
    for (int32_t along = 0; along < copy->rank; along++) {
        lowest[along] = offset / copy->axes[along].target_stride % copy->axes[along].size;
        highest[along] = lowest[along];
        view->offset += lowest[along] * copy->axes[along].source_stride;
    }
    for (ulna_copy_axis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        if (axis->size == 1 || axis->source_stride == 0) {
            continue;
        }
        int32_t along = 0;
        while (along < copy->rank && axis->source_stride % copy->axes[along].target_stride != 0) {
            along++;
        }
        if (along == copy->rank) {
            return false;
        }
        const int64_t step = axis->source_stride / copy->axes[along].target_stride;
        *(step < 0 ? &lowest[along] : &highest[along]) += step * (axis->size - 1);
        if (lowest[along] < 0 || highest[along] >= copy->axes[along].size) {
            return false;
        }
        axis->source_stride = step * copy->axes[along].source_stride;
    }
    return true;
}

/* The input that the node only multiplies by a constant, or null. */
static ulna_value *scaled_input(const ulna_node *node, float *factor) {
    const bool multiplies =
        node->op == ULNA_OP_BINARY && node->attributes.binary.function == ULNA_MULTIPLY;
    for (size_t side = 0; multiplies && side < 2; side++) {
        const ulna_tensor *constant = ulna_input(node, side);
        if (constant->data != nullptr && ulna_shape_count(&constant->shape) == 1) {
            *factor = (float)ulna_tensor_get(constant, 0);
            return node->inputs[1 - side];
        }
    }
    return nullptr;
}

/* The value that the view reads after one step back, or null if it cannot take one. */
static ulna_value *step_back(const ulna_cl_compiler *compiler, const ulna_value *value,
                             ulna_cl_view *view, float *factor) {
    const ulna_node *node = value->producer;
    if (node == nullptr || ulna_is_alias(node)) {
        return node == nullptr ? nullptr : node->inputs[0];
    }
    if (ulna_position_of(compiler->compilation, node) == compiler->compilation->node_count) {
        return nullptr;
    }
    ulna_copy copy;
    if (ulna_cl_is_one_copy(node, &copy)) {
        return compose(view, &copy) ? node->inputs[0] : nullptr;
    }
    return factor == nullptr ? nullptr : scaled_input(node, factor);
}

static ulna_cl_view resolve(ulna_cl_compiler *compiler, ulna_value *value, ulna_cl_view view,
                            ulna_cl_view_rules rules) {
    ulna_cl_view trial = view;
    ulna_value *source = value;
    float factor = 1;
    float taken = 1;
    for (size_t step = 0; compiler->compilation->may_fuse && step < MOST_STEPS_BACK; step++) {
        float own = 1;
        source = step_back(compiler, source, &trial, rules.factor == nullptr ? nullptr : &own);
        if (source == nullptr || !ulna_same_encoding(&source->tensor, &value->tensor)) {
            break;
        }
        factor *= own;
        const ulna_copy_axis *dense =
            rules.dense_axis == 0 ? nullptr : &trial.axes[trial.rank + rules.dense_axis];
        if (ulna_cl_is_ready(compiler, source) &&
            (dense == nullptr || dense->size == 1 || dense->source_stride == 1)) {
            view = trial;
            value = source;
            taken = factor;
        }
    }
    if (rules.factor != nullptr) {
        *rules.factor *= taken;
    }
    view.operand = ulna_cl_input(compiler, value);
    return view;
}

static ulna_cl_view view_of_copy(const ulna_copy *copy) {
    ulna_cl_view view = {.offset = copy->source_offset, .rank = copy->rank};
    for (int32_t axis = 0; axis < copy->rank; axis++) {
        view.axes[axis] = copy->axes[axis];
    }
    return view;
}

ulna_cl_view ulna_cl_view_of(ulna_cl_compiler *compiler, ulna_value *value,
                             ulna_cl_view_rules rules) {
    const ulna_shape *shape = &value->tensor.shape;
    const ulna_copy copy = ulna_block_copy(shape, shape, shape);
    return resolve(compiler, value, view_of_copy(&copy), rules);
}

ulna_cl_view ulna_cl_view_of_copy(ulna_cl_compiler *compiler, ulna_value *source,
                                  const ulna_copy *copy) {
    return source == nullptr
               ? view_of_copy(copy)
               : resolve(compiler, source, view_of_copy(copy), (ulna_cl_view_rules){});
}

ulna_cl_view ulna_cl_broadcast(ulna_cl_compiler *compiler, ulna_value *value,
                               const ulna_shape *shape) {
    const ulna_copy copy = ulna_block_copy(shape, &value->tensor.shape, shape);
    return ulna_cl_view_of_copy(compiler, value, &copy);
}

ulna_cl_view ulna_cl_leading_axes(const ulna_cl_view *view, int32_t end, const ulna_shape *shape) {
    ulna_cl_view leading = {view->operand, view->offset, shape->rank};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int32_t own = axis + end - shape->rank;
        const bool repeats = own < 0 || view->axes[own].size == 1;
        leading.axes[axis] =
            (ulna_copy_axis){shape->dims[axis], repeats ? 0 : view->axes[own].source_stride};
    }
    return leading;
}

void ulna_cl_simplify(ulna_cl_view *view) {
    int32_t rank = 0;
    for (int32_t index = 0; index < view->rank; index++) {
        ulna_copy_axis axis = view->axes[index];
        if (axis.size == 1) {
            continue;
        }
        if (rank > 0 && view->axes[rank - 1].source_stride == axis.size * axis.source_stride) {
            axis.size *= view->axes[--rank].size;
        }
        view->axes[rank++] = axis;
    }
    view->rank = rank;
}

bool ulna_cl_is_aligned(const ulna_cl_view *view, int32_t end, int64_t width) {
    bool is_aligned = view->offset % width == 0;
    for (int32_t axis = 0; axis < end; axis++) {
        is_aligned &= view->axes[axis].size == 1 || view->axes[axis].source_stride % width == 0;
    }
    return is_aligned;
}

void ulna_cl_define_walk(ulna_cl_compiler *compiler, const char *name, ulna_cl_view view) {
    ulna_byte_stream *text = &compiler->functions;
    ulna_cl_simplify(&view);
    ulna_stream_print(text, "INLINE int %s(PARAMETERS, int index) {\n    int found = 0, rest;\n",
                      name);
    if (view.offset != 0) {
        const ulna_cl_name offset = ulna_cl_new_name(compiler);
        ulna_cl_integer(compiler, offset.text, view.offset);
        ulna_stream_print(text, "    found = %s;\n", offset.text);
    }
    for (int32_t axis = view.rank - 1; axis >= 0; axis--) {
        ulna_cl_name stride = {"1"};
        const int64_t step = view.axes[axis].source_stride;
        if (step == 0 || step == 1) {
            stride.text[0] = (char)('0' + step);
        } else {
            stride = ulna_cl_new_name(compiler);
            ulna_cl_integer(compiler, stride.text, step);
        }
        if (axis == 0) {
            ulna_stream_print(text, "    found += index * %s;\n", stride.text);
            break;
        }
        const ulna_cl_name size = ulna_cl_new_name(compiler);
        ulna_cl_divisor(compiler, size.text, view.axes[axis].size);
        ulna_stream_print(
            text,
            "    rest = DIVIDE(index, %s), found += (index - rest * %s) * %s, index = rest;\n",
            size.text, size.text, stride.text);
    }
    ulna_stream_print(text, "    return found;\n}\n");
}

void ulna_cl_read_view(ulna_cl_compiler *compiler, const char *name, ulna_cl_view view) {
    ulna_cl_simplify(&view);
    const int64_t width = compiler->width;
    const ulna_copy_axis inner =
        view.rank == 0 ? (ulna_copy_axis){width, 0} : view.axes[view.rank - 1];
    const char *layout = "scatter";
    if (inner.size % width == 0 && inner.source_stride == 0) {
        layout = "repeat";
    } else if (inner.size % width == 0 && inner.source_stride == 1 &&
               ulna_cl_is_aligned(&view, view.rank - 1, width)) {
        layout = "vector";
    }
    ulna_cl_read(compiler, name, view.operand);
    ulna_cl_macro_text(compiler, ulna_cl_join(name, "LAYOUT").text, layout);
    ulna_cl_define_walk(compiler, ulna_cl_join(name, "index").text, view);
}

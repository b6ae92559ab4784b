/* Questions that several rules ask of a graph. */
#include "passes/patterns.h"

#include "graph/elements.h"

bool ulna_is_relabelling(const ulna_node *node) {
    return node != nullptr && node->op == ULNA_OP_REINTERPRET &&
           ulna_type_size(ulna_input(node, 0)->type) == ulna_type_size(ulna_output(node, 0)->type);
}

static bool stays_in_floats(const ulna_node *node) {
    const ulna_tensor *output = ulna_output(node, 0);
    for (size_t index = 0; index < node->input_count; index++) {
        if (ulna_input(node, index)->type != output->type) {
            return false;
        }
    }
    return ulna_is_float(output);
}

const ulna_node *ulna_match_unary(const ulna_value *value, ulna_unary_function function) {
    const ulna_node *node = ulna_made_by(value, ULNA_OP_UNARY);
    return node != nullptr && node->attributes.unary.function == function && stays_in_floats(node)
               ? node
               : nullptr;
}

const ulna_node *ulna_match_binary(const ulna_value *value, ulna_binary_function function) {
    const ulna_node *node = ulna_made_by(value, ULNA_OP_BINARY);
    return node != nullptr && node->attributes.binary.function == function && stays_in_floats(node)
               ? node
               : nullptr;
}

bool ulna_match_integers(const ulna_value *value, int64_t *integers, size_t room, size_t *count) {
    if (!ulna_is_constant(value) || ulna_shape_count(&value->tensor.shape) > room) {
        return false;
    }
    *count = ulna_shape_count(&value->tensor.shape);
    for (size_t index = 0; index < *count; index++) {
        integers[index] = ulna_get_integer(&value->tensor, index);
    }
    return true;
}

bool ulna_match_axes(const ulna_node *node, uint32_t *axes) {
    const int32_t rank = ulna_rank_of(node->inputs[0]);
    if (rank == ULNA_UNKNOWN) {
        return false;
    }
    if (ulna_input(node, 1) == nullptr) {
        *axes = (1U << rank) - 1;
        return true;
    }
    int64_t list[ULNA_MAX_RANK];
    size_t count = 0;
    if (!ulna_match_integers(node->inputs[1], list, ULNA_MAX_RANK, &count)) {
        return false;
    }
    *axes = 0;
    for (size_t index = 0; index < count; index++) {
        *axes |= 1U << ulna_positive_axis(list[index], rank);
    }
    return true;
}

bool ulna_match_span(uint32_t axes, int32_t *first, int32_t *last) {
    if (axes == 0) {
        return false;
    }
    *first = __builtin_ctz(axes);
    *last = *first + __builtin_popcount(axes) - 1;
    return axes >> *last == 1;
}

bool ulna_match_scalar(const ulna_node *node, size_t side, double *number) {
    const ulna_value *operand = node->inputs[side];
    if (!ulna_is_constant(operand) || ulna_shape_count(&operand->tensor.shape) != 1 ||
        ulna_rank_of(operand) > ulna_max(ulna_rank_of(node->inputs[1 - side]), 0)) {
        return false;
    }
    *number = ulna_tensor_get(&operand->tensor, 0);
    return true;
}

bool ulna_is_constant_within(const ulna_value *value, const ulna_value *whole) {
    if (!ulna_is_constant(value) || ulna_rank_of(value) > ulna_rank_of(whole)) {
        return false;
    }
    const int32_t lead = ulna_rank_of(whole) - ulna_rank_of(value);
    for (int32_t axis = 0; axis < ulna_rank_of(value); axis++) {
        const int64_t size = value->tensor.shape.dims[axis];
        if (size != 1 && size != whole->tensor.shape.dims[lead + axis]) {
            return false;
        }
    }
    return true;
}

static bool match_unary_line(const ulna_node *node, ulna_line *line) {
    const ulna_unary_attributes *unary = &node->attributes.unary;
    *line = unary->function == ULNA_NEGATE
                ? (ulna_line){node->inputs[0], -1, 0}
                : (ulna_line){node->inputs[0], unary->alpha, unary->beta};
    return unary->function == ULNA_NEGATE || unary->function == ULNA_LINEAR;
}

static bool match_binary_line(const ulna_node *node, ulna_line *line) {
    double number = 0;
    const bool is_right = ulna_match_scalar(node, 1, &number);
    if (!is_right && !ulna_match_scalar(node, 0, &number)) {
        return false;
    }
    ulna_value *x = node->inputs[is_right ? 0 : 1];
    switch (node->attributes.binary.function) {
    case ULNA_ADD:
        *line = (ulna_line){x, 1, number};
        return true;
    case ULNA_SUBTRACT:
        *line = is_right ? (ulna_line){x, 1, -number} : (ulna_line){x, -1, number};
        return true;
    case ULNA_MULTIPLY:
        *line = (ulna_line){x, number, 0};
        return true;
    case ULNA_DIVIDE:
        *line = (ulna_line){x, 1 / number, 0};
        return is_right;
    default:
        return false;
    }
}

bool ulna_match_line(const ulna_value *value, ulna_line *line) {
    const ulna_node *unary = ulna_made_by(value, ULNA_OP_UNARY);
    const ulna_node *binary = ulna_made_by(value, ULNA_OP_BINARY);
    if (unary != nullptr) {
        return stays_in_floats(unary) && match_unary_line(unary, line);
    }
    return binary != nullptr && stays_in_floats(binary) && match_binary_line(binary, line);
}

bool ulna_is_unpadded(const ulna_window *window, int32_t spatial_rank) {
    for (int32_t axis = 0; axis < spatial_rank; axis++) {
        if (window->before[axis] != 0 || window->after[axis] != 0) {
            return false;
        }
    }
    return window->padding == ULNA_PADDING_EXPLICIT;
}

/* Einsum, as transposes and a matrix product for each pair of operands, from left to right. */
#include <string.h>

#include "formats/onnx/lowering.h"

/* Labels are numbered: the axes of an ellipsis, aligned by its last, and then the letters. */
static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { FIRST_LETTER = ULNA_MAX_RANK, LABEL_COUNT = FIRST_LETTER + sizeof LETTERS - 1 };

typedef uint64_t label_set;

static const label_set ELLIPSIS = (1 << FIRST_LETTER) - 1;

typedef struct term {
    ulna_value *value;
    int32_t rank;
    int labels[ULNA_MAX_RANK];
} term;

static label_set only(int label) {
    return UINT64_C(1) << label;
}

static label_set labels_of(const term *operand) {
    label_set set = 0;
    for (int32_t axis = 0; axis < operand->rank; axis++) {
        set |= only(operand->labels[axis]);
    }
    return set;
}

static void add_label(ulna_onnx_call *call, term *operand, int label) {
    if (operand->rank == ULNA_MAX_RANK) {
        unsupported(call, "the equation needs more than %d axes", ULNA_MAX_RANK);
    } else {
        operand->labels[operand->rank++] = label;
    }
}

static void add_labels(ulna_onnx_call *call, term *operand, label_set set) {
    for (int label = 0; label < LABEL_COUNT; label++) {
        if ((set & only(label)) != 0) {
            add_label(call, operand, label);
        }
    }
}

static term parse_term(ulna_onnx_call *call, const char *text, size_t length, label_set ellipsis) {
    term parsed = {};
    for (size_t index = 0; index < length && !failed(call); index++) {
        const char *letter = strchr(LETTERS, text[index]);
        if (letter != nullptr) {
            add_label(call, &parsed, FIRST_LETTER + (int)(letter - LETTERS));
        } else if (strncmp(text + index, "...", 3) == 0) {
            add_labels(call, &parsed, ellipsis);
            index += 2;
        } else if (text[index] != ' ') {
            invalid(call, "the equation cannot hold '%c' there", text[index]);
        }
    }
    return parsed;
}

static term parse_operand(ulna_onnx_call *call, const char *text, size_t length,
                          ulna_value *value) {
    const int32_t rank = value == nullptr ? 0 : ulna_onnx_needed_rank(call, value);
    const int64_t unnamed = ulna_max(rank - parse_term(call, text, length, 0).rank, 0);
    term operand = parse_term(call, text, length, ELLIPSIS & ~(ELLIPSIS >> unnamed));
    operand.value = value;
    if (value == nullptr || operand.rank != rank) {
        invalid(call, "the equation does not fit its inputs' ranks");
    }
    return operand;
}

/* The first axis with that label, or the rank. */
static int32_t axis_of(const term *operand, int label) {
    int32_t axis = 0;
    while (axis < operand->rank && operand->labels[axis] != label) {
        axis++;
    }
    return axis;
}

/* Zeroes what is off the diagonal of two axes with one label, so that one of them can be summed. */
static ulna_value *keep_diagonal(ulna_onnx_call *call, ulna_value *x, int32_t first,
                                 int32_t second) {
    ulna_value *rows = ulna_onnx_along(call, places(call, x, first), x, first);
    ulna_value *columns = ulna_onnx_along(call, places(call, x, second), x, second);
    return where(call, binary(call, ULNA_EQUAL, rows, columns), x, number(call, 0, x));
}

/* Leaves one axis for each label that is needed later. */
static term simplify(ulna_onnx_call *call, term operand, label_set needed) {
    term kept = {operand.value};
    int64_t summed[ULNA_MAX_RANK];
    size_t count = 0;
    for (int32_t axis = 0; axis < operand.rank; axis++) {
        const int32_t first = axis_of(&operand, operand.labels[axis]);
        if (first < axis) {
            kept.value = keep_diagonal(call, kept.value, first, axis);
        }
        if (first == axis && (needed & only(operand.labels[axis])) != 0) {
            add_label(call, &kept, operand.labels[axis]);
        } else {
            summed[count++] = axis;
        }
    }
    if (count > 0) {
        kept.value = reduce(call, ULNA_REDUCE_SUM, kept.value,
                            ulna_emit_integers(call->builder, summed, count), false);
    }
    return kept;
}

static ulna_value *axes_in_order(ulna_onnx_call *call, const term *operand, const term *order) {
    int64_t axes[ULNA_MAX_RANK];
    for (int32_t axis = 0; axis < order->rank; axis++) {
        axes[axis] = axis_of(operand, order->labels[axis]);
    }
    return ulna_emit_integers(call->builder, axes, (size_t)order->rank);
}

static term in_order(ulna_onnx_call *call, label_set first, label_set second, label_set third) {
    term order = {};
    add_labels(call, &order, first);
    add_labels(call, &order, second);
    add_labels(call, &order, third);
    return order;
}

static ulna_value *sizes_of(ulna_onnx_call *call, const term *operand, label_set set) {
    const term order = in_order(call, set, 0, 0);
    return gather(call, shape_of(call, operand->value), 0, axes_in_order(call, operand, &order));
}

static ulna_value *as_matrices(ulna_onnx_call *call, const term *operand, label_set batches,
                               label_set rows, label_set columns) {
    const term order = in_order(call, batches, rows, columns);
    ulna_value *shape = join(call, 0, sizes_of(call, operand, batches),
                             product_of(call, sizes_of(call, operand, rows)),
                             product_of(call, sizes_of(call, operand, columns)));
    return reshape(call, transpose(call, operand->value, axes_in_order(call, operand, &order)),
                   shape);
}

static term contract(ulna_onnx_call *call, term a, term b, label_set needed) {
    const label_set shared = labels_of(&a) & labels_of(&b);
    const label_set batches = shared & needed;
    const label_set rows = labels_of(&a) & ~shared;
    const label_set columns = labels_of(&b) & ~shared;
    ulna_value *left = as_matrices(call, &a, batches, rows, shared & ~needed);
    ulna_value *product =
        matmul(call, left, as_matrices(call, &b, batches, shared & ~needed, columns));
    term result = in_order(call, batches, rows, columns);
    result.value = reshape(call, product,
                           join(call, 0, dimensions(call, product, 0, -2), sizes_of(call, &a, rows),
                                sizes_of(call, &b, columns)));
    return result;
}

/* Fills in the operands, and returns the result's labels. */
static term parse_equation(ulna_onnx_call *call, const char *text, term *operands) {
    label_set seen = 0;
    label_set repeated = 0;
    for (size_t index = 0; index < call->input_count; index++) {
        if (index > 0 && *text == ',') {
            text++;
        }
        const size_t length = strcspn(text, ",-");
        operands[index] = parse_operand(call, text, length, input(call, index));
        text += length;
        for (int32_t axis = 0; axis < operands[index].rank; axis++) {
            repeated |= seen & only(operands[index].labels[axis]);
            seen |= only(operands[index].labels[axis]);
        }
    }
    if (*text == '\0') {
        return in_order(call, seen & (ELLIPSIS | ~repeated), 0, 0);
    }
    if (strncmp(text, "->", 2) != 0) {
        invalid(call, "the equation has more operands than the node has inputs");
        return (term){};
    }
    return parse_term(call, text + 2, strlen(text + 2), seen & ELLIPSIS);
}

static ulna_value *lower_einsum(ulna_onnx_call *call) {
    const size_t count = call->input_count;
    const char *equation = ulna_onnx_text(call, "equation", "");
    term *operands = ulna_onnx_array(call->scope, count, sizeof *operands);
    /* The labels that the result, and the operands after each one, still use. */
    label_set *needed = ulna_onnx_array(call->scope, count, sizeof *needed);
    if (!ulna_onnx_spend(call->scope, strlen(equation) / ULNA_MAX_RANK)) {
        return nullptr;
    }
    const term wanted = parse_equation(call, equation, operands);
    if (failed(call)) {
        return nullptr;
    }
    needed[count - 1] = labels_of(&wanted);
    for (size_t index = count - 1; index > 0; index--) {
        needed[index - 1] = needed[index] | labels_of(&operands[index]);
    }
    term result = simplify(call, operands[0], needed[0]);
    for (size_t index = 1; index < count; index++) {
        const term next = simplify(call, operands[index], needed[index] | labels_of(&result));
        result = contract(call, result, next, needed[index]);
    }
    return transpose(call, result.value, axes_in_order(call, &result, &wanted));
}

const ulna_onnx_operator ULNA_ONNX_EINSUM[] = {
    {"Einsum", lower_einsum, 1},
    {},
};

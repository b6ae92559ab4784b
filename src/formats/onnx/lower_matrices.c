/* Matrix products and determinants. */
#include "formats/onnx/lowering.h"

static ulna_value *lower_matmul(ulna_onnx_call *call) {
    return matmul(call, input(call, 0), input(call, 1));
}

/* Integers are scaled as reals, since the factor may be a fraction. */
static ulna_value *weighted(ulna_onnx_call *call, ulna_value *x, float factor) {
    return scaled(call, factor == 1 || ulna_is_float(&x->tensor) ? x : cast(call, x, ULNA_FLOAT64),
                  factor);
}

static ulna_value *lower_gemm(ulna_onnx_call *call) {
    const ulna_attributes attributes = {
        .matmul = {ulna_onnx_flag(call, "transA", false), ulna_onnx_flag(call, "transB", false)}};
    const float alpha = ulna_onnx_real(call, "alpha", 1);
    const float beta = ulna_onnx_real(call, "beta", 1);
    ulna_value *a = input(call, 0);
    ulna_value *b = input(call, 1);
    ulna_value *c = beta == 0 ? nullptr : input(call, 2);
    const int64_t columns = ulna_onnx_known_size(b, attributes.matmul.transpose_b ? 0 : 1);
    const bool is_bias = c != nullptr && alpha == 1 && beta == 1 && rank_of(c) == 1 &&
                         columns != ULNA_UNKNOWN && ulna_onnx_known_size(c, 0) == columns;
    ulna_value *result =
        weighted(call, emit(call, ULNA_OP_MATMUL, &attributes, a, b, is_bias ? c : nullptr), alpha);
    if (c != nullptr && !is_bias) {
        c = weighted(call, c, beta);
        const ulna_type type = type_of(alpha == 1 ? c : result);
        result = add(call, cast(call, result, type), cast(call, c, type));
    }
    return cast(call, result, type_of(a));
}

static ulna_value *lower_grouped_matmul(ulna_onnx_call *call) {
    enum { ROWS, WEIGHTS, GROUPS, BIAS };
    const ulna_attributes attributes = {.matmul.transpose_b =
                                            ulna_onnx_flag(call, "transB", false)};
    ulna_value *rows = emit(call, ULNA_OP_UNSQUEEZE, nullptr, input(call, ROWS), list(call, 1, 2));
    ulna_value *chosen = gather(call, input(call, WEIGHTS), 0, input(call, GROUPS));
    ulna_value *result = squeeze(call, emit(call, ULNA_OP_MATMUL, &attributes, rows, chosen), 2);
    return input(call, BIAS) == nullptr
               ? result
               : add(call, result, gather(call, input(call, BIAS), 0, input(call, GROUPS)));
}

static ulna_value *gather_rows(ulna_onnx_call *call, ulna_value *matrices, ulna_value *rows) {
    const ulna_attributes attributes = {.gather = {1, 1}};
    return emit(call, ULNA_OP_GATHER, &attributes, matrices, rows);
}

/* One step of Gaussian elimination on [batch, n, n]. The row that starts with the largest number
 * clears the first column, and both are dropped. Yields the smaller matrices and the new product.
 */
static void eliminate_column(ulna_onnx_loop *loop, ulna_value *matrices, ulna_value *product) {
    ulna_onnx_call *call = &loop->inner;
    ulna_value *column = slice(call, matrices, 2, 0, 1);
    ulna_value *chosen = emit(call, ULNA_OP_ARG_REDUCE, &(ulna_attributes){.arg_reduce = {1}},
                              unary(call, ULNA_ABS, column));
    ulna_value *row = gather_rows(call, matrices, chosen);
    ulna_value *pivot = slice(call, row, 2, 0, 1);
    ulna_value *divisor =
        where(call, with_number(call, ULNA_EQUAL, pivot, 0), number(call, 1, pivot), pivot);
    ulna_value *cleared =
        subtract(call, matrices, multiply(call, divide(call, column, divisor), row));
    ulna_value *others = slice(call, places(call, matrices, 1), 0, 0, -1);
    others =
        add(call, others, cast(call, binary(call, ULNA_GREATER_EQUAL, others, chosen), ULNA_INT64));
    ulna_value *is_odd = cast(call, with_number(call, ULNA_MODULO, chosen, 2), type_of(pivot));
    ulna_value *factor =
        multiply(call, squeeze(call, pivot, 2), shaped_unary(call, ULNA_LINEAR, is_odd, -2, 1));
    ulna_onnx_loop_yield(loop, multiply(call, product, factor));
    ulna_onnx_loop_yield(loop, gather_rows(call, slice(call, cleared, 2, 1, INT64_MAX), others));
}

static ulna_value *lower_det(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *batches = dimensions(call, x, 0, -2);
    ulna_value *count = product_of(call, batches);
    ulna_value *matrices =
        reshape(call, x, join(call, 0, count, dimensions(call, x, -2, INT64_MAX)));
    ulna_value *ones = broadcast(call, number(call, 1, x), join(call, 0, count, list(call, 1)));
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    ulna_value *product = ulna_onnx_loop_carry(&loop, ones);
    ulna_onnx_loop_proceed(&loop, nullptr);
    eliminate_column(&loop, ulna_onnx_loop_carry(&loop, matrices), product);
    return reshape(call, ulna_onnx_loop_close(&loop, dimension(call, x, -1), nullptr), batches);
}

const ulna_onnx_operator ULNA_ONNX_MATRICES[] = {
    {"Det", lower_det, 1, .traits = ULNA_ONNX_WIDENS},
    {"Gemm", lower_gemm, 2},
    {"GroupedMatMul", lower_grouped_matmul, 3},
    {"MatMul", lower_matmul, 2},
    {},
};

/* MATMUL: products of matrices, over batch axes that broadcast. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/products.h"
#include "ops/walk.h"

/* An operand as a batch of matrices, each of `lines` rows (of a) or columns (of b). A vector is one
 * such line, and cannot be transposed. */
typedef struct matrices {
    ulna_shape batches;
    int64_t lines;
    int64_t depth;
    bool is_vector;
    bool is_depth_last;
} matrices;

static matrices view(const ulna_node *node, size_t input) {
    const ulna_shape *shape = &ulna_input(node, input)->shape;
    if (shape->rank == 1) {
        return (matrices){.lines = 1, .depth = shape->dims[0], .is_vector = true};
    }
    const ulna_matmul_attributes *matmul = &node->attributes.matmul;
    const bool is_depth_last =
        input == ULNA_PRODUCT_INPUT ? !matmul->transpose_a : matmul->transpose_b;
    const int64_t *sides = &shape->dims[shape->rank - 2];
    matrices operand = {*shape, sides[!is_depth_last], sides[is_depth_last], false, is_depth_last};
    operand.batches.rank -= 2;
    return operand;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    for (size_t input = ULNA_PRODUCT_INPUT; input <= ULNA_PRODUCT_WEIGHTS; input++) {
        ULNA_TRY(ulna_check_rank(ulna_input(node, input), 1, ULNA_MAX_RANK, "an operand", error));
    }
    const matrices a = view(node, ULNA_PRODUCT_INPUT);
    const matrices b = view(node, ULNA_PRODUCT_WEIGHTS);
    if (!ulna_dimensions_agree(a.depth, b.depth)) {
        return ulna_refuse(error, "rows of %" PRId64 " cannot multiply columns of %" PRId64,
                           a.depth, b.depth);
    }
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = a.batches;
    ULNA_TRY(ulna_broadcast_shapes(shape, &b.batches, error));
    if (!a.is_vector) {
        shape->dims[shape->rank++] = a.lines;
    }
    if (!b.is_vector) {
        shape->dims[shape->rank++] = b.lines;
    }
    return ulna_check_shape(ulna_input(node, ULNA_PRODUCT_BIAS), (ulna_shape){1, {b.lines}},
                            "the bias", error);
}

ulna_matmul_geometry ulna_matmul_geometry_of(const ulna_node *node) {
    const matrices a = view(node, ULNA_PRODUCT_INPUT);
    const matrices b = view(node, ULNA_PRODUCT_WEIGHTS);
    const size_t depth = (size_t)a.depth;
    ulna_matmul_geometry geometry = {.rows = (size_t)a.lines,
                                     .columns = (size_t)b.lines,
                                     .depth = depth,
                                     .batches = a.batches,
                                     .a_batches = a.batches,
                                     .b_batches = b.batches,
                                     .a_row_stride = a.is_depth_last ? depth : 1,
                                     .a_depth_stride = a.is_depth_last ? 1 : (size_t)a.lines,
                                     .b_column_stride = b.is_depth_last ? depth : 1,
                                     .b_depth_stride = b.is_depth_last ? 1 : (size_t)b.lines};
    (void)ulna_broadcast_shapes(&geometry.batches, &b.batches, nullptr);
    return geometry;
}

typedef struct workspace {
    ulna_operand *rows;
    float *row_scales;
    ulna_operand *column;
} workspace;

static workspace lay_out(const ulna_matmul_geometry *geometry, ulna_carver *carver) {
    workspace space;
    space.rows = ulna_carve(carver, geometry->rows * geometry->depth, sizeof(ulna_operand));
    space.row_scales = ulna_carve(carver, geometry->rows, sizeof(float));
    space.column = ulna_carve(carver, geometry->depth, sizeof(ulna_operand));
    return space;
}

static size_t scratch_size(const ulna_node *node) {
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(node);
    ulna_carver carver = {};
    lay_out(&geometry, &carver);
    return carver.size;
}

/* Multiplies the matrices that are `a` and `b` in their batches, to make the result's `y`. */
static void multiply(const ulna_product *product, const ulna_matmul_geometry *geometry, size_t a,
                     size_t b, size_t y) {
    const workspace space = lay_out(geometry, &(ulna_carver){product->evaluation->scratch});
    const size_t depth = geometry->depth;
    for (size_t row = 0; row < geometry->rows; row++) {
        const ulna_run run = {a * geometry->rows * depth + row * geometry->a_row_stride, depth,
                              geometry->a_depth_stride};
        space.row_scales[row] = ulna_decode_input(product, run, space.rows + row * depth);
    }
    for (size_t column = 0; column < geometry->columns; column++) {
        const ulna_run run = {b * geometry->columns * depth + column * geometry->b_column_stride,
                              depth, geometry->b_depth_stride};
        ulna_decode_weights(product, run, column, space.column);
        for (size_t row = 0; row < geometry->rows; row++) {
            ulna_operand sum = {};
            ulna_add_products(product, space.rows + row * depth, space.column, depth, &sum);
            ulna_store_product(product, sum, space.row_scales[row], column,
                               (y * geometry->rows + row) * geometry->columns + column);
        }
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_product product = ulna_product_of(evaluation);
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(evaluation->node);
    ulna_walk a = ulna_walk_start(&geometry.batches, &geometry.a_batches);
    ulna_walk b = ulna_walk_start(&geometry.batches, &geometry.b_batches);
    const size_t count = ulna_shape_count(&geometry.batches);
    for (size_t batch = 0; batch < count; batch++) {
        multiply(&product, &geometry, a.offset, b.offset, batch);
        ulna_walk_next(&a);
        ulna_walk_next(&b);
    }
    return ULNA_OK;
}

static uint64_t multiply_adds(const ulna_node *node) {
    return ulna_count_products(ulna_output(node, 0), ulna_matmul_geometry_of(node).depth);
}

const ulna_primitive ulna_matmul_primitive = {
    .name = "MATMUL",
    .required_inputs = 2,
    .most_inputs = 3,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .multiply_adds = multiply_adds,
};

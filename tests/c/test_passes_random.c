/* Seeded random graphs give the same results with the rewrites on as off. The environment variable
 * ULNA_TEST_GRAPHS asks for more of them. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "support/trial.h"

enum { USUAL_GRAPHS = 600, MOST_VALUES = 24, RANK = 4, MOST_ELEMENTS = 1500 };

/* Every value has rank 4, and stays finite and of modest size. */
typedef struct generator {
    ulna_builder *b;
    uint64_t seed;
    size_t count;
    ulna_value *values[MOST_VALUES];
} generator;

static int32_t below(generator *g, int64_t limit) {
    return (int32_t)(next_random(&g->seed) % (uint32_t)limit);
}

static int32_t any_axis(generator *g) {
    return below(g, 2 * RANK) - RANK;
}

/* Mostly the latest, so that chains form. */
static ulna_value *pick(generator *g) {
    return g->values[below(g, 3) > 0 ? g->count - 1 : (size_t)below(g, (int64_t)g->count)];
}

static const int64_t *dims_of(const ulna_value *x) {
    return x->tensor.shape.dims;
}

static ulna_value *add_transpose(generator *g, ulna_value *x) {
    int64_t axes[RANK] = {};
    for (int32_t axis = 0; axis < RANK; axis++) {
        const int32_t other = below(g, axis + 1);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    return ulna_emit_transpose(g->b, x, ulna_emit_integers(g->b, axes, RANK));
}

static ulna_value *add_reshape(generator *g, ulna_value *x) {
    ulna_shape shape = x->tensor.shape;
    const int32_t from = below(g, RANK);
    const int32_t to = below(g, RANK);
    const int64_t factor = shape.dims[from] % 2 == 0 ? 2 : shape.dims[from];
    shape.dims[from] /= factor;
    shape.dims[to] *= factor;
    return ulna_emit_reshape(g->b, x, ulna_emit_integers(g->b, shape.dims, RANK));
}

static ulna_value *add_unary(generator *g, ulna_value *x) {
    const ulna_unary_function functions[] = {ULNA_TANH, ULNA_SIGMOID, ULNA_NEGATE, ULNA_ABS};
    const float low = (float)below(g, 3) / 2 - 1;
    return below(g, 2) ? apply(g->b, functions[below(g, ULNA_COUNT(functions))], x)
                       : bounded(g->b, x, low, below(g, 2) ? INFINITY : low + 1);
}

static ulna_value *random_operand(generator *g, const ulna_value *x) {
    ulna_shape shape = {.rank = below(g, RANK + 1)};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = below(g, 2) ? 1 : dims_of(x)[RANK - shape.rank + axis];
    }
    return below(g, 6) == 0 ? ulna_emit_scalar(g->b, below(g, 2), &x->tensor)
                            : seeded_floats(g->b, shape);
}

/* An earlier value that matches x, or has size 1, on each axis but the free one; else x. */
static ulna_value *partner(generator *g, ulna_value *x, int32_t free_axis) {
    for (size_t tries = 0; tries < 8; tries++) {
        ulna_value *other = g->values[below(g, (int64_t)g->count)];
        bool fits = other != x;
        for (int32_t axis = 0; axis < RANK; axis++) {
            fits &= axis == free_axis || dims_of(other)[axis] == dims_of(x)[axis] ||
                    (free_axis < 0 && dims_of(other)[axis] == 1);
        }
        if (fits) {
            return other;
        }
    }
    return x;
}

static ulna_value *add_binary(generator *g, ulna_value *x) {
    const ulna_binary_function functions[] = {ULNA_ADD, ULNA_SUBTRACT, ULNA_MULTIPLY, ULNA_MINIMUM,
                                              ULNA_MAXIMUM};
    ulna_value *pair[] = {x, below(g, 2) ? random_operand(g, x) : partner(g, x, -1)};
    const int32_t first = below(g, 2);
    return combine(g->b, functions[below(g, ULNA_COUNT(functions))], pair[first], pair[1 - first]);
}

static ulna_value *add_concat(generator *g, ulna_value *x) {
    const int32_t axis = below(g, RANK);
    return ulna_emit_concat(g->b, axis - RANK * below(g, 2), ULNA_VALUES(partner(g, x, axis), x));
}

static ulna_value *add_slice(generator *g, ulna_value *x) {
    const int32_t axis = any_axis(g);
    const int64_t start = below(g, dims_of(x)[(axis + RANK) % RANK]);
    return ulna_emit_slice(g->b, x, axis, start, start + 1 + below(g, 4));
}

static ulna_value *add_pad(generator *g, ulna_value *x) {
    int64_t pads[2 * RANK] = {};
    const bool is_spatial = below(g, 3) > 0;
    for (int32_t side = 0; side < 2 * RANK; side++) {
        const int32_t axis = side / 2;
        const int32_t lowest = dims_of(x)[axis] > 2 && below(g, 4) == 0 ? -1 : 0;
        pads[side] = is_spatial && (axis == 0 || axis == RANK - 1) ? 0 : lowest + below(g, 2);
    }
    const ulna_attributes pad = {.pad = {below(g, 4) == 0 ? ULNA_PAD_EDGE : ULNA_PAD_CONSTANT}};
    ulna_value *value = below(g, 4) == 0 ? ulna_emit_scalar(g->b, -1, &x->tensor) : nullptr;
    return ulna_emit(g->b, ULNA_OP_PAD, &pad,
                     ULNA_VALUES(x, ulna_emit_integers(g->b, pads, ULNA_COUNT(pads)), value),
                     nullptr);
}

static ulna_value *add_reduce(generator *g, ulna_value *x) {
    const int32_t axis = any_axis(g);
    ulna_attributes reduce = {.reduce = {below(g, 2) ? ULNA_REDUCE_MEAN : ULNA_REDUCE_MAXIMUM}};
    reduce.reduce.keep_axes = below(g, 2);
    x = ulna_emit(g->b, ULNA_OP_REDUCE, &reduce, ULNA_VALUES(x, ulna_emit_list(g->b, axis)),
                  nullptr);
    return reduce.reduce.keep_axes ? x : ulna_emit_unsqueeze(g->b, x, any_axis(g));
}

static ulna_value *add_normalize(generator *g, ulna_value *x) {
    const int32_t first = below(g, RANK);
    const ulna_attributes normalize = {
        .normalize = {ULNA_NORMALIZE_VARIANCE, first, first + below(g, RANK - first), 1}};
    const ulna_attributes softmax = {.softmax = {any_axis(g), 1}};
    return below(g, 2) ? ulna_emit(g->b, ULNA_OP_SOFTMAX, &softmax, &x, 1, nullptr)
                       : ulna_emit(g->b, ULNA_OP_NORMALIZE, &normalize, &x, 1, nullptr);
}

static ulna_value *add_resize(generator *g, ulna_value *x) {
    ulna_shape sizes = x->tensor.shape;
    const int32_t axis = below(g, RANK);
    sizes.dims[axis] += below(g, 3);
    const ulna_attributes resize = {
        .resize = {ULNA_INTERPOLATE_LINEAR,
                   (ulna_alignment)below(g, ULNA_ALIGN_CENTERS_UNSHIFTED + 1)}};
    return ulna_emit(g->b, ULNA_OP_RESIZE, &resize,
                     ULNA_VALUES(x, ulna_emit_integers(g->b, sizes.dims, RANK)), nullptr);
}

static ulna_value *add_window(generator *g, ulna_value *x) {
    const bool is_channels_first = below(g, 2);
    x = is_channels_first ? ulna_emit_channels_last(g->b, x, RANK) : x;
    ulna_pool_attributes pool = {.pooling = (ulna_pooling)below(g, 2)};
    pool.counts_padding = below(g, 2);
    pool.round_up = below(g, 4) == 0;
    pool.window.padding = below(g, 4) == 0 ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT;
    for (size_t axis = 0; axis < 2; axis++) {
        pool.size[axis] = 1 + below(g, ulna_min(dims_of(x)[1 + axis], 3));
        pool.window.strides[axis] = below(g, 3);
        pool.window.before[axis] = below(g, 2) ? below(g, pool.size[axis]) : 0;
    }
    if (below(g, 3) == 0) {
        x = ulna_emit(g->b, ULNA_OP_POOL, &(ulna_attributes){.pool = pool}, &x, 1, nullptr);
    } else {
        const ulna_shape shape = DIMS(1 + below(g, 4), pool.size[0], pool.size[1], dims_of(x)[3]);
        ulna_value *weights = with_number(g->b, ULNA_MULTIPLY, seeded_floats(g->b, shape), 0.3);
        x = ulna_emit(g->b, ULNA_OP_CONVOLUTION, &(ulna_attributes){.convolution = {pool.window}},
                      ULNA_VALUES(x, weights), nullptr);
    }
    return is_channels_first ? ulna_emit_channels_first(g->b, x, RANK) : x;
}

static ulna_value *add_matmul(generator *g, ulna_value *x) {
    const bool is_turned = below(g, 2);
    const int64_t columns = 1 + below(g, 4);
    const ulna_attributes matmul = {.matmul = {.transpose_b = is_turned}};
    ulna_value *weights = seeded_floats(g->b, is_turned ? DIMS(columns, dims_of(x)[3])
                                                        : DIMS(dims_of(x)[3], columns));
    return ulna_emit(g->b, ULNA_OP_MATMUL, &matmul, ULNA_VALUES(x, weights), nullptr);
}

static ulna_value *add_shape_arithmetic(generator *g, ulna_value *x) {
    ulna_value *flat = apply(g->b, ULNA_TANH, ulna_emit_reshape(g->b, x, ulna_emit_list(g->b, -1)));
    ulna_value *shaped = ulna_emit_reshape(g->b, flat, ulna_emit_shape(g->b, x));
    return ulna_emit_reshape(g->b, shaped, ulna_emit_integers(g->b, dims_of(x), RANK));
}

static ulna_value *(*const MAKERS[])(generator *, ulna_value *) = {
    add_transpose, add_transpose, add_reshape, add_unary,  add_unary,  add_binary,
    add_binary,    add_binary,    add_concat,  add_slice,  add_pad,    add_reduce,
    add_normalize, add_resize,    add_window,  add_window, add_matmul, add_shape_arithmetic};

static ulna_model *random_model(uint64_t seed, int64_t size) {
    generator g = {.b = start_model(nullptr), .seed = seed * 7919};
    ulna_shape shape = {RANK, {1 + below(&g, 2), size}};
    shape.dims[2] = 1 + below(&g, 4);
    shape.dims[3] = 1 + below(&g, 4);
    g.values[g.count++] = float_input(g.b, shape);
    const size_t length = 2 + (size_t)below(&g, MOST_VALUES - 1);
    while (g.count < length) {
        ulna_value *x = pick(&g);
        x = MAKERS[below(&g, ULNA_COUNT(MAKERS))](&g, x);
        ulna_error error;
        assert_success(ulna_builder_status(g.b, &error), &error);
        if (ulna_shape_count(&x->tensor.shape) <= MOST_ELEMENTS) {
            g.values[g.count++] = x;
        }
        if (below(&g, 10) == 0) {
            ulna_add_output(g.b, x, nullptr);
        }
    }
    return finish_model(g.b, g.values[g.count - 1]);
}

static uint64_t current_seed;

static int name_failed_seed(void **state) {
    (void)state;
    if (current_seed != 0) {
        print_error("the graph of seed %" PRIu64 " failed\n", current_seed);
    }
    return 0;
}

static void rewrites_keep_the_results_of_random_graphs(void **state) {
    (void)state;
    const char *asked = getenv("ULNA_TEST_GRAPHS");
    const uint64_t count = asked == nullptr ? USUAL_GRAPHS : strtoull(asked, nullptr, 10);
    const ulna_plan_options plain = {.backends = "reference", .disabled_rewrites = "all"};
    const ulna_tensor unknown = {.name = "x", .shape = DIMS(-1, -1, -1, -1)};
    size_t rewrite_count = 1;
    while (ulna_rewrite_name(rewrite_count) != nullptr) {
        rewrite_count++;
    }
    for (current_seed = 1; current_seed <= count; current_seed++) {
        ulna_model *model = random_model(current_seed, 1 + (int64_t)(current_seed % 5));
        const ulna_plan_options variants[] = {
            {.backends = "cpu"},
            {.backends = "reference", .input_shapes = &unknown, .input_shape_count = 1},
            {.backends = "reference",
             .disabled_rewrites = ulna_rewrite_name((size_t)(current_seed % rewrite_count))}};
        for (size_t index = 0; index < ULNA_COUNT(variants); index++) {
            assert_plans_agree(model, &plain, &variants[index], 0);
        }
        ulna_model_free(model);
    }
    current_seed = 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(rewrites_keep_the_results_of_random_graphs, name_failed_seed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

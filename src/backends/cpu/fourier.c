/* Fourier transforms along contiguous lines of floats, whose length has only small factors. A turn
 * transposes a line into each lane, so that every pass is on whole vectors. */
#include <math.h>
#include <string.h>

#include "backends/cpu/layers.h"
#include "ops/checks.h"

enum { PARTS = 2, MOST_LENGTH = 1 << 14 };

typedef struct fourier_plan {
    const ulna_kernels *kernels;
    size_t lines;
    size_t length;
    size_t parts; /* of an input number */
    size_t input_length;
    size_t output_length;
    bool is_inverse;
    const float *roots;
} fourier_plan;

/* A small factor, or 0 if there is none. Odd ones come first: the middle frequency then meets no
 * root but 1 and -1, and is exactly real for a real line. */
static size_t radix_of(size_t length) {
    static const size_t RADICES[] = {ULNA_MOST_RADIX, 5, 3, 4, 2};
    for (size_t index = 0; index < ULNA_COUNT(RADICES); index++) {
        if (length % RADICES[index] == 0) {
            return RADICES[index];
        }
    }
    return 0;
}

static void transform_lines(const fourier_plan *plan, const ulna_turns *turns, size_t first) {
    const ulna_kernels *kernels = plan->kernels;
    const size_t vector_size = kernels->lanes * sizeof(float);
    const size_t count = ulna_min_size(kernels->lanes, plan->lines - first);
    const size_t input_size = plan->input_length * plan->parts * sizeof(float);
    const size_t output_size = plan->output_length * PARTS * sizeof(float);
    float *points = memset(turns->scratch, 0, plan->length * PARTS * vector_size);
    float *spare = points + plan->length * PARTS * kernels->lanes;
    kernels->movement->transpose(
        &(ulna_runs){points, (const uint8_t *)turns->frame->inputs[0].data + first * input_size,
                     ulna_min_size(plan->input_length, plan->length) * plan->parts, count,
                     (ptrdiff_t)(PARTS / plan->parts * vector_size), (ptrdiff_t)input_size},
        sizeof(float));
    for (size_t done = 1; done < plan->length;) {
        const ulna_fourier_pass pass = {points,       spare, plan->roots,
                                        plan->length, done,  radix_of(plan->length / done)};
        kernels->fourier->pass(&pass);
        spare = points;
        points = pass.target;
        done *= pass.radix;
    }
    if (plan->is_inverse) {
        kernels->elementwise->unary[ULNA_LINEAR](
            &(ulna_unary_attributes){ULNA_LINEAR, 1 / (float)plan->length}, points,
            plan->output_length * PARTS * kernels->lanes, points);
    }
    kernels->movement->transpose(
        &(ulna_runs){(uint8_t *)turns->frame->outputs[0].data + first * output_size, points, count,
                     plan->output_length * PARTS, (ptrdiff_t)output_size, (ptrdiff_t)vector_size},
        sizeof(float));
}

static void transform_turns(const void *state, const ulna_turns *turns) {
    const fourier_plan *plan = state;
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        transform_lines(plan, turns, turn * plan->kernels->lanes);
    }
}

static const float *list_roots(ulna_compiler *compiler, size_t length, bool is_inverse) {
    float *roots = ulna_cpu_allocate(compiler, length, PARTS * sizeof *roots);
    for (size_t power = 0; roots != nullptr && power < length; power++) {
        const double angle = (is_inverse ? 2 : -2) * M_PI * (double)power / (double)length;
        roots[PARTS * power] = (float)cos(angle);
        roots[PARTS * power + 1] = (float)sin(angle);
    }
    return roots;
}

bool ulna_cpu_compile_fourier(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_tensor *y = ulna_output(node, 0);
    const int32_t last = x->shape.rank - 1;
    const int32_t axis = ulna_axis(node->attributes.fourier.axis, x->shape.rank);
    const size_t length =
        (size_t)(ulna_input(node, 1) == nullptr ? x->shape.dims[axis]
                                                : ulna_list_of(node, 1).values[0]);
    size_t rest = length;
    while (radix_of(rest) != 0) {
        rest /= radix_of(rest);
    }
    if (x->type != ULNA_FLOAT32 || y->type != ULNA_FLOAT32 || rest > 1 || length > MOST_LENGTH ||
        x->shape.dims[axis] == 0 || ulna_shape_span(&x->shape, axis + 1, last) > 1) {
        return false;
    }
    const fourier_plan plan = {.kernels = compiler->kernels,
                               .lines = ulna_shape_span(&x->shape, 0, axis),
                               .length = length,
                               .parts = (size_t)x->shape.dims[last],
                               .input_length = (size_t)x->shape.dims[axis],
                               .output_length = (size_t)y->shape.dims[axis],
                               .is_inverse = node->attributes.fourier.inverse,
                               .roots =
                                   list_roots(compiler, length, node->attributes.fourier.inverse)};
    const size_t lanes = compiler->kernels->lanes;
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){transform_turns, ulna_cpu_keep(compiler, &plan, sizeof plan),
                                    ulna_divide_up(plan.lines, lanes), 30 * length,
                                    2 * length * PARTS * lanes * sizeof(float)});
    compiler->workload.kernel = "fourier";
    return true;
}

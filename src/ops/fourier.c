/* FOURIER: the discrete Fourier transform, in n log n steps at any length.
 *
 * A power of two is transformed by radix-2 butterflies. Any other length becomes a convolution with
 * a chirp (Bluestein). A real line of even length goes as a complex one of half that.
 */
#include <math.h>
#include <string.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/walk.h"

enum { PARTS = 2 };

typedef struct number {
    double real;
    double imaginary;
} number;

static number plus(number a, number b) {
    return (number){a.real + b.real, a.imaginary + b.imaginary};
}

static number minus(number a, number b) {
    return (number){a.real - b.real, a.imaginary - b.imaginary};
}

static number times(number a, number b) {
    return (number){a.real * b.real - a.imaginary * b.imaginary,
                    a.real * b.imaginary + a.imaginary * b.real};
}

static number conjugate(number a) {
    return (number){a.real, -a.imaginary};
}

/* exp(-2 pi i part / whole) */
static number root_of_unity(size_t part, size_t whole) {
    const double angle = -2 * M_PI * (double)part / (double)whole;
    return (number){cos(angle), sin(angle)};
}

typedef struct transform {
    size_t length;
    size_t points; /* of the complex transform: the length, or half of it */
    size_t padded; /* the power of two that computes it */
    number *work;
    number *twiddles;
    number *chirp; /* these two only where `points` is no power of two */
    number *chirp_spectrum;
    number *shifts; /* only at half length */
} transform;

static int32_t axis_of(const ulna_node *node) {
    return ulna_axis(node->attributes.fourier.axis, ulna_input(node, 0)->shape.rank);
}

static int64_t length_of(const ulna_node *node) {
    const ulna_list length = ulna_list_of(node, 1);
    if (ulna_input(node, 1) == nullptr) {
        return ulna_input(node, 0)->shape.dims[axis_of(node)];
    }
    return length.is_known ? ulna_max(length.values[0], 0) : ULNA_UNKNOWN;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    const int32_t last = x->rank - 1;
    ULNA_TRY(ulna_check_axis(node->attributes.fourier.axis, x->rank, error));
    if (axis_of(node) == last || x->dims[last] == 0 || x->dims[last] > PARTS) {
        return ulna_refuse(error, "the last axis must hold a number's one or two parts, and cannot "
                                  "be the one transformed");
    }
    if (ulna_input(node, 1) != nullptr) {
        ulna_list list;
        ULNA_TRY(ulna_read_list(node, 1, 1, &list, error));
        ULNA_TRY(ulna_check_list_length(&list, 1, "the length", error));
    }
    const int64_t length = length_of(node);
    if (length == 0 || length > ULNA_MAX_ELEMENTS) {
        return ulna_refuse(error, "the length must be from 1 to %" PRId64, ULNA_MAX_ELEMENTS);
    }
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = *x;
    shape->dims[axis_of(node)] =
        node->attributes.fourier.one_sided && length > 0 ? length / 2 + 1 : length;
    shape->dims[last] = PARTS;
    return ULNA_OK;
}

static transform lay_out(const ulna_node *node, ulna_carver *carver) {
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    transform plan = {.length = (size_t)length_of(node), .padded = 1};
    const bool is_halved = x->dims[x->rank - 1] == 1 && plan.length % 2 == 0;
    plan.points = is_halved ? plan.length / 2 : plan.length;
    const bool needs_chirp = (plan.points & (plan.points - 1)) != 0;
    while (plan.padded < (needs_chirp ? 2 * plan.points : plan.points)) {
        plan.padded *= 2;
    }
    plan.work = ulna_carve(carver, plan.padded, sizeof(number));
    plan.twiddles = ulna_carve(carver, plan.padded / 2, sizeof(number));
    plan.chirp = ulna_carve(carver, needs_chirp ? plan.points : 0, sizeof(number));
    plan.chirp_spectrum = ulna_carve(carver, needs_chirp ? plan.padded : 0, sizeof(number));
    plan.shifts = ulna_carve(carver, is_halved ? plan.points : 0, sizeof(number));
    return plan;
}

static size_t scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

static void reverse_bits(number *values, size_t count) {
    for (size_t index = 1, mirror = 0; index < count; index++) {
        size_t bit = count / 2;
        for (; mirror & bit; bit /= 2) {
            mirror ^= bit;
        }
        mirror |= bit;
        if (index < mirror) {
            const number kept = values[index];
            values[index] = values[mirror];
            values[mirror] = kept;
        }
    }
}

static void transform_padded(const transform *plan, number *values) {
    const size_t count = plan->padded;
    reverse_bits(values, count);
    for (size_t half = 1, step = count / 2; half < count; half *= 2, step /= 2) {
        for (number *block = values; block < values + count; block += 2 * half) {
            for (size_t place = 0; place < half; place++) {
                const number even = block[place];
                const number odd = times(block[place + half], plan->twiddles[place * step]);
                block[place] = plus(even, odd);
                block[place + half] = minus(even, odd);
            }
        }
    }
}

static void prepare_chirp(const transform *plan) {
    const size_t period = 2 * plan->points;
    memset(plan->chirp_spectrum, 0, plan->padded * sizeof(number));
    for (size_t place = 0, square = 0; place < plan->points; place++) {
        plan->chirp[place] = root_of_unity(square, period);
        const number tap =
            times(conjugate(plan->chirp[place]), (number){1 / (double)plan->padded, 0});
        plan->chirp_spectrum[place] = tap;
        plan->chirp_spectrum[place == 0 ? 0 : plan->padded - place] = tap;
        square = (square + 2 * place + 1) % period;
    }
    transform_padded(plan, plan->chirp_spectrum);
}

static void prepare(const transform *plan) {
    for (size_t place = 0; place < plan->padded / 2; place++) {
        plan->twiddles[place] = root_of_unity(place, plan->padded);
    }
    for (size_t place = 0; plan->points < plan->length && place < plan->points; place++) {
        plan->shifts[place] = root_of_unity(place, plan->length);
    }
    if (plan->points < plan->padded) {
        prepare_chirp(plan);
    }
}

static void transform_points(const transform *plan) {
    number *work = plan->work;
    if (plan->points == plan->padded) {
        transform_padded(plan, work);
        return;
    }
    for (size_t place = 0; place < plan->padded; place++) {
        work[place] = place < plan->points ? times(work[place], plan->chirp[place]) : (number){};
    }
    transform_padded(plan, work);
    for (size_t place = 0; place < plan->padded; place++) {
        work[place] = conjugate(times(work[place], plan->chirp_spectrum[place]));
    }
    transform_padded(plan, work);
    for (size_t place = 0; place < plan->points; place++) {
        work[place] = times(conjugate(work[place]), plan->chirp[place]);
    }
}

/* At half length, the spectra of the even and the odd samples are first told apart. */
static number frequency(const transform *plan, size_t index) {
    if (plan->points == plan->length) {
        return plan->work[index];
    }
    const size_t place = index < plan->points ? index : index - plan->points;
    const number mirror = conjugate(plan->work[place == 0 ? 0 : plan->points - place]);
    const number even = times(plus(plan->work[place], mirror), (number){0.5, 0});
    const number odd = times(minus(plan->work[place], mirror), (number){0, -0.5});
    const number shifted = times(odd, plan->shifts[place]);
    return index < plan->points ? plus(even, shifted) : minus(even, shifted);
}

/* One line of a tensor, whose last axis holds each number's parts. */
typedef struct line {
    const ulna_tensor *tensor;
    size_t first;
    size_t length;
    size_t stride;
} line;

static line line_of(const ulna_tensor *tensor, int32_t axis, size_t index) {
    const ulna_lines lines = ulna_lines_through(&tensor->shape, axis, axis);
    const size_t parts = (size_t)tensor->shape.dims[tensor->shape.rank - 1];
    return (line){tensor, ulna_line_element(&lines, index * parts, 0), lines.length, lines.stride};
}

static double load(const line *x, size_t place, size_t part) {
    const size_t index = x->first + place * x->stride + part;
    if (place >= x->length) {
        return 0;
    }
    return x->tensor->type == ULNA_FLOAT32 ? ((const float *)x->tensor->data)[index]
                                           : ulna_tensor_get(x->tensor, index);
}

static void store(const line *y, size_t place, size_t part, double value) {
    const size_t index = y->first + place * y->stride + part;
    if (y->tensor->type == ULNA_FLOAT32) {
        ((float *)y->tensor->data)[index] = (float)value;
    } else {
        ulna_tensor_set(y->tensor, index, value);
    }
}

/* The inverse is the forward transform between two conjugations. */
static void transform_line(const transform *plan, const line *x, const line *y, bool is_inverse) {
    const bool is_complex = x->tensor->shape.dims[x->tensor->shape.rank - 1] == PARTS;
    const double sign = is_inverse ? -1 : 1;
    const double scale = is_inverse ? 1 / (double)plan->length : 1;
    for (size_t place = 0; place < plan->points; place++) {
        plan->work[place] =
            plan->points < plan->length
                ? (number){load(x, 2 * place, 0), load(x, 2 * place + 1, 0)}
                : (number){load(x, place, 0), is_complex ? sign * load(x, place, 1) : 0};
    }
    transform_points(plan);
    for (size_t place = 0; place < y->length; place++) {
        const number result = frequency(plan, place);
        store(y, place, 0, scale * result.real);
        store(y, place, 1, sign * scale * result.imaginary);
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_node *node = evaluation->node;
    const transform plan = lay_out(node, &(ulna_carver){evaluation->scratch});
    const int32_t axis = axis_of(node);
    const size_t count =
        ulna_lines_through(&evaluation->outputs[0].shape, axis, axis).count / PARTS;
    prepare(&plan);
    for (size_t index = 0; index < count; index++) {
        const line x = line_of(&evaluation->inputs[0], axis, index);
        const line y = line_of(&evaluation->outputs[0], axis, index);
        transform_line(&plan, &x, &y, node->attributes.fourier.inverse);
    }
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    return 1 + log2((double)length_of(node));
}

const ulna_primitive ulna_fourier_primitive = {
    .name = "FOURIER",
    .required_inputs = 1,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .steps_per_element = steps_per_element,
};

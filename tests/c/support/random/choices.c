/* What the makers choose at random: axes, encodings, operands. */
#include <math.h>

#include "graph/elements.h"
#include "support/random/graph.h"
#include "support/random/makers.h"

enum { USUAL_SPAN = 4, MOST_GROWTHS = 2, PARTNER_TRIES = 8 };

int32_t any_axis(generator *g, const ulna_value *x) {
    return below(g, 2 * (int64_t)rank_of(x)) - rank_of(x);
}

int64_t reckoned_count(const generator *g, const ulna_value *x) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < rank_of(x); axis++) {
        count *= size_of(x, axis) < 0 ? g->side : size_of(x, axis);
    }
    return count;
}

bool may_grow(generator *g, const ulna_value *x, int64_t factor) {
    return reckoned_count(g, x) * factor <= g->most_elements &&
           (ulna_shape_is_known(&x->tensor.shape) || g->growths++ < MOST_GROWTHS);
}

double span_of(const ulna_value *x) {
    const ulna_type_traits *traits = ulna_traits(x->tensor.type);
    return traits->is_float
               ? (double)USUAL_SPAN
               : ulna_scale(&x->tensor, 0) * (double)(traits->highest - traits->lowest);
}

ulna_tensor encoding_of_span(generator *g, ulna_type type, double span) {
    if (g->is_extreme && one_in(g->trial, 3)) {
        const double orders = (double)RANDOM_CHOICE(g->trial, 1, 3, 8, 30);
        span *= pow(10, random_real(g->trial, -orders, orders));
    }
    return random_encoding(g->trial, type, fmin(fmax(span, 1e-30), 1e30));
}

ulna_tensor encoding_like(generator *g, const ulna_value *x) {
    return one_in(g->trial, 3)
               ? (ulna_tensor){.type = x->tensor.type, .quantization = x->tensor.quantization}
               : encoding_of_span(g, x->tensor.type, span_of(x));
}

static bool may_add_input(const generator *g) {
    return g->depth == 0 && g->trial->input_count < MOST_TRIAL_INPUTS;
}

ulna_value *parameter(generator *g, ulna_type type, double span, ulna_shape shape) {
    const ulna_tensor encoding = encoding_of_span(g, type, span);
    g->trial->magnitude = span / 2;
    return (may_add_input(g) ? random_parameter : random_constant)(g->trial, encoding, shape);
}

ulna_value *integers_between(generator *g, ulna_shape shape, int64_t lowest, int64_t highest,
                             bool is_input) {
    cpu_trial *trial = g->trial;
    const ulna_type type = one_in(trial, 2) ? ULNA_INT32 : ULNA_INT64;
    ulna_value *value = ulna_add_blank_constant(g->b, &(ulna_tensor){.type = type, .shape = shape});
    for (size_t index = 0; index < ulna_shape_count(&shape); index++) {
        ulna_set_integer(&value->tensor, index, random_integer(trial, lowest, highest));
    }
    if (!is_input || !may_add_input(g)) {
        return value;
    }
    trial->inputs[trial->input_count++] = value->tensor;
    return ulna_add_input(g->b, &value->tensor);
}

static bool suits(const generator *g, size_t index, const ulna_value *x, int32_t free_axis) {
    const ulna_value *other = g->values[index];
    bool fits = other != x && other->graph == x->graph && rank_of(other) == rank_of(x);
    for (int32_t axis = 0; fits && axis < rank_of(x); axis++) {
        const int64_t size = size_of(other, axis);
        fits = axis == free_axis || (free_axis < 0 && size == 1) ||
               (size == size_of(x, axis) && (size >= 0 || g->frames[index] == g->frame));
    }
    return fits;
}

ulna_value *partner(generator *g, ulna_value *x, int32_t free_axis) {
    for (size_t tries = 0; tries < PARTNER_TRIES; tries++) {
        const size_t index = (size_t)below(g, (int64_t)g->count);
        if (suits(g, index, x, free_axis)) {
            return ulna_emit_convert(g->b, g->values[index], &x->tensor);
        }
    }
    return x;
}

ulna_value *inexact_if(bool is_inexact, ulna_value *value) {
    if (is_inexact && value->producer != nullptr) {
        value->producer->name = INEXACT_LABEL;
    }
    return value;
}

/* The last place is kept for the last value. */
void offer_output(generator *g, ulna_value *value) {
    if (g->depth == 0 && g->output_count + 1 < MOST_GRAPH_OUTPUTS) {
        ulna_add_output(g->b, value, nullptr);
        g->output_count++;
    }
}

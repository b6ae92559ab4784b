/* Seeded trials of the cpu back end against the reference.
 *
 * A trial builds a graph, and it is run at every instruction set that the processor has
 * (or the one in ULNA_TEST_ISA), on one thread and on three, with a guard page beside each buffer.
 * ULNA_TEST_ROUNDS multiplies the number of trials. With ULNA_TEST_OPENCL=N, up to N trials of each
 * kind try the opencl back end instead.
 */
#ifndef ULNA_TESTS_AGREEMENT_H
#define ULNA_TESTS_AGREEMENT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "builder/emit.h"

enum { MOST_TRIAL_INPUTS = 12 };

typedef struct cpu_trial {
    uint64_t seed;
    uint64_t random;
    ulna_context *context;
    ulna_builder *builder;
    size_t input_count;
    ulna_tensor inputs[MOST_TRIAL_INPUTS];
    /* Random floats lie within this of 0; extreme ones include infinities, NaN and huge values. */
    double magnitude;
    bool is_extreme;
    /* If it is reduced, random floats have no more bits than it keeps, so that it changes nothing.
     */
    ulna_precision precision;
    /* Floats agree within the layer bound in the L2 norm, or each within it. Integers are
     * identical, or within these steps. */
    bool compares_each;
    int64_t steps;
    /* If set: the start of the name of each kernel that runs, and how many steps there are. */
    const char *kernel;
    size_t step_count;
    ulna_device *device; /* if that is what is tried */
} cpu_trial;

/* Runs `count` trials. Each builds a graph and returns its output. */
void run_trials(size_t count, ulna_value *(*build)(cpu_trial *));

int64_t random_integer(cpu_trial *trial, int64_t lowest, int64_t highest);
double random_real(cpu_trial *trial, double lowest, double highest);
#define RANDOM_CHOICE(trial, ...)                                                                  \
    ((const int64_t[]){__VA_ARGS__})[random_integer(                                               \
        trial, 0, (int64_t)ULNA_COUNT(((const int64_t[]){__VA_ARGS__})) - 1)]

static inline bool one_in(cpu_trial *trial, int64_t odds) {
    return random_integer(trial, 1, odds) == 1;
}

/* A float type as it is; an integer type with a random zero point, whose range spans about `span`.
 */
ulna_tensor random_encoding(cpu_trial *trial, ulna_type type, double span);
ulna_shape random_shape(cpu_trial *trial, int32_t rank, int64_t most_elements);

ulna_value *random_input(cpu_trial *trial, ulna_tensor encoding, ulna_shape shape);
ulna_value *random_constant(cpu_trial *trial, ulna_tensor encoding, ulna_shape shape);

/* Mostly a constant. */
ulna_value *random_parameter(cpu_trial *trial, ulna_tensor encoding, ulna_shape shape);

#endif

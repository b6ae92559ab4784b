/* Building small models, planning and running them, and looking at what the rewrites did. */
#ifndef ULNA_TESTS_TRIAL_H
#define ULNA_TESTS_TRIAL_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "builder/emit.h"

#define DIMS(...) ((ulna_shape){(int32_t)ULNA_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define NO_DIMS ((ulna_shape){})
#define FLOATS(...) ((float[]){__VA_ARGS__})

/* An allocator that counts, and can fail one chosen call. */
typedef struct ledger {
    size_t calls;
    size_t failing_call; /* counting from 1; 0: none */
    bool keeps_failing;  /* at each call after that too */
    size_t live_bytes;
    size_t live_blocks;
} ledger;

ulna_allocator ledger_allocator(ledger *counts);
ulna_context *ledger_context(ledger *counts);

typedef struct trial {
    ulna_model *model;
    ulna_plan *plan;
    ulna_session *session;
    ulna_error error;
} trial;

/* With a null context the model gets one of its own. */
ulna_builder *start_model(ulna_context *context);

/* Each adds `output` unless it is null, and finishes the builder. */
ulna_model *finish_model(ulna_builder *builder, ulna_value *output);
trial start_trial(ulna_builder *builder, ulna_value *output, const ulna_plan_options *options);
void end_trial(trial *tried);

/* Runs, asserts success, and gives the first output. */
const ulna_tensor *run_trial(trial *tried, const ulna_tensor *inputs, size_t count);

void assert_success(ulna_status status, const ulna_error *error);
void assert_failure(ulna_status status, const ulna_error *error, ulna_status expected,
                    const char *words);
void assert_holds(const ulna_tensor *tensor, ulna_shape shape, const float *values);

uint32_t next_random(uint64_t *seed);
ulna_tensor float_tensor(ulna_shape shape, const float *values);

ulna_value *float_input(ulna_builder *builder, ulna_shape shape);
ulna_value *typed_input(ulna_builder *builder, ulna_type type, ulna_shape shape);
ulna_value *float_constant(ulna_builder *builder, ulna_shape shape, const float *values);
/* Seeded values between -1 and 1, or over the whole range of an integer type of 8 bits. */
ulna_value *seeded_constant(ulna_builder *builder, ulna_tensor description);
ulna_value *seeded_floats(ulna_builder *builder, ulna_shape shape);

ulna_value *apply(ulna_builder *builder, ulna_unary_function function, ulna_value *x);
ulna_value *bounded(ulna_builder *builder, ulna_value *x, float low, float high);
ulna_value *combine(ulna_builder *builder, ulna_binary_function function, ulna_value *a,
                    ulna_value *b);
ulna_value *with_number(ulna_builder *builder, ulna_binary_function function, ulna_value *x,
                        double number);
ulna_value *mean_over(ulna_builder *builder, ulna_value *x, ulna_value *axes);
/* An unpadded convolution, by seeded weights, of an image with a known number of channels. */
ulna_value *convolved(ulna_builder *builder, ulna_value *image, int64_t size, int64_t channels);

/* That the two ways to plan the model give the same outputs, on seeded inputs whose unknown
 * dimensions are `size`. Quantised outputs may differ by a step. */
void assert_plans_agree(const ulna_model *model, const ulna_plan_options *first,
                        const ulna_plan_options *second, int64_t size);

/* Each finishes and frees the model, and checks that the rewrites keep its results. The first, that
 * the plan's graph comes to these primitives, and only with that rewrite; the second, that the
 * rewrite makes no difference to it. */
void assert_rewrites(ulna_builder *builder, ulna_value *output, const char *rewrite,
                     const char *primitives);
void assert_leaves(ulna_builder *builder, ulna_value *output, const char *rewrite);

#endif

/* Comparing two back ends or precisions on one model, layer by layer. */
#ifndef ULNA_COMPARE_H
#define ULNA_COMPARE_H

#include <ulna/ulna.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How far a tensor lies from the baseline's, in real numbers. */
typedef struct ulna_deviation {
    bool is_measured; /* not if the two runs took different paths, or gave different shapes */
    /* Past the bound in docs/numerics.md, or the caller's; or not finite where the baseline is. */
    bool diverges;
    double relative; /* the error's L2 norm over the baseline's, of the finite elements */
    double largest;  /* of the errors */
    double steps;    /* the same in an integer tensor's stored units; 0 for floats */
    size_t nan_count;
} ulna_deviation;

/* One output of one step of the candidate, or one of the model's outputs. */
typedef struct ulna_difference {
    const char *name;          /* the layer's, or the output's */
    const char *operator_name; /* these three are NULL for an output of the model */
    const char *backend;
    const char *kernel;
    ulna_tensor tensor; /* without data */
    size_t baseline_nan_count;
    /* In a whole run, where each layer inherits the errors of those before it. */
    ulna_deviation end_to_end;
    /* With the step fed the baseline's inputs. An output of the model has no such figure. */
    ulna_deviation isolated;
} ulna_difference;

typedef struct ulna_compare_options {
    size_t size;
    /* The candidate's plan. The baseline's differs only in the next two, and in fusing nothing. */
    const ulna_plan_options *candidate;
    const char *baseline_backends; /* "reference" by default */
    ulna_precision baseline_precision;
    size_t signature;
    double tolerance; /* the relative error that floats may have; 0: as docs/numerics.md says */
    /* Called for each step in running order, and then for each output. It keeps no pointer past its
     * return. Returning false cancels the comparison. */
    bool (*on_difference)(void *user, const ulna_difference *difference);
    bool (*should_stop)(void *user); /* as for a run; may be NULL */
    void *user;
} ulna_compare_options;

/* Runs the baseline once and the candidate twice, from the first recurrent state. It holds all the
 * baseline's intermediate tensors in memory meanwhile. */
ULNA_API ulna_status ulna_compare(const ulna_model *model, const ulna_tensor *inputs,
                                  size_t input_count, const ulna_compare_options *options,
                                  ulna_error *error);

#ifdef __cplusplus
}
#endif

#endif

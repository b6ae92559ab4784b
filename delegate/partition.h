/* A run of nodes that the delegate has taken, and the plan and session that stand for them. */
#ifndef ULNA_DELEGATE_PARTITION_H
#define ULNA_DELEGATE_PARTITION_H

#include "armnn/profile.h"
#include "claims.h"

/* What is made anew when an input takes a shape that it was not declared to allow. */
typedef struct compiled {
    ulna_model *model;
    ulna_plan *plan;
    ulna_session *session;
    /* The interpreter's tensors. The variables that a run assigns follow the true outputs. */
    size_t input_count;
    const int *inputs;
    size_t output_count;
    int *outputs;
    /* Those of a run, with the shapes for which the outputs were last sized. */
    ulna_tensor *feed;
    ulna_buffer *targets;
    ulna_shape *output_shapes; /* not all known, if they depend on data */
} compiled;

typedef struct partition {
    delegate *owner;
    ulna_region region;
    size_t number; /* among all of the delegate's */
    size_t operation_count;
    operation *operations;
    size_t result_count;
    int *results;
    compiled current;
    armnn_profile *profile; /* null unless one was asked for */
} partition;

/* For the claims that the owner now holds. null if memory runs out. */
partition *ulna_delegate_partition_create(delegate *owner, const lite_subset *subset);
void ulna_delegate_partition_free(partition *self);

/* Makes `current` suit the shapes that the inputs have now. */
ulna_status ulna_delegate_partition_fit(partition *self, const lite_context *context,
                                        ulna_error *error);

/* Tells the interpreter of a failure. */
lite_status ulna_delegate_conclude(lite_context *context, ulna_status status,
                                   const ulna_error *error);

/* The kernel that the interpreter runs in place of each partition. */
extern const lite_kernel ulna_delegate_kernel;

#endif

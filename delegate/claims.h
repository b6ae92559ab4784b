/* Choosing the nodes of a sub-graph that the delegate will run. */
#ifndef ULNA_DELEGATE_CLAIMS_H
#define ULNA_DELEGATE_CLAIMS_H

#include "delegate.h"
#include "translation.h"

typedef struct claim {
    int index; /* of the node */
    operation operation;
    bool is_taken;
    /* It makes weights from constants alone, so each partition that reads them lowers it itself. */
    bool makes_constants;
} claim;

typedef struct claims {
    size_t count;
    claim *list;          /* in running order */
    const claim **makers; /* by tensor; null where no node writes it */
    lite_integers *taken; /* the nodes' indices */
    size_t refusal_count;
    ulna_error first_refusal;
} claims;

/* A node is taken if it lowers. The result lives in the region. */
ulna_status ulna_delegate_claim(const delegate *owner, lite_context *context, ulna_region *region,
                                claims *result, ulna_error *error);

#endif

/* A plan's back ends: those that the caller lists or hints at, and those to fall back on. */
#ifndef ULNA_RUNTIME_ROSTER_H
#define ULNA_RUNTIME_ROSTER_H

#include "runtime/plan.h"

/* Dismiss them whether or not this succeeds. */
ulna_status ulna_enlist_backends(ulna_plan *plan, const ulna_plan_options *options,
                                 ulna_error *error);
void ulna_dismiss_backends(ulna_plan *plan);

/* Which of the plan's back ends the node is to be offered first; their count if it has no hint. */
size_t ulna_hinted_backend(const ulna_plan *plan, const ulna_node *node);

#endif

/* Running IF and LOOP, whose bodies each have an executor. */
#ifndef ULNA_RUNTIME_CONTROL_FLOW_H
#define ULNA_RUNTIME_CONTROL_FLOW_H

#include "runtime/executor.h"

typedef struct ulna_control_flow ulna_control_flow;

/* It lives in the region, but is cleared first. Returns null when memory runs out. */
ulna_control_flow *ulna_control_flow_create(const ulna_node *node, size_t depth,
                                            ulna_region *region);
void ulna_control_flow_clear(ulna_control_flow *flow, const ulna_allocator *allocator);

/* The outputs stay in its own memory: targets are not read. */
ulna_status ulna_control_flow_run(ulna_control_flow *flow, ulna_arguments *arguments,
                                  const ulna_run_scope *run);

#endif

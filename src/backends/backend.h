/* The built-in back ends, and the inner face of the contract in <ulna/backend.h>. */
#ifndef ULNA_BACKENDS_BACKEND_H
#define ULNA_BACKENDS_BACKEND_H

#include <ulna/backend.h>

#include "backends/weight_cache.h"
#include "base/context.h"
#include "graph/graph.h"

extern const ulna_backend ulna_reference_backend;
extern const ulna_backend ulna_cpu_backend;
extern const ulna_backend ulna_opencl_backend;

/* Whether the node's output shares its input's memory, so that no back end sees it. */
bool ulna_is_alias(const ulna_node *node);

/* The value whose memory this one shares, past any aliases. */
ulna_value *ulna_origin_of(const ulna_value *value);

#endif

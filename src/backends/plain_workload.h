/* A node as one call of its primitive's own kernel. */
#ifndef ULNA_BACKENDS_PLAIN_WORKLOAD_H
#define ULNA_BACKENDS_PLAIN_WORKLOAD_H

#include "backends/backend.h"

ulna_workload ulna_plain_workload(const ulna_node *node);

#endif

/* The `reference` back end: each node is one call of its primitive's own kernel. */
#include "backends/plain_workload.h"

static const char *refuses(const ulna_node *node) {
    (void)node;
    return nullptr;
}

static ulna_status compile(ulna_compilation *compilation) {
    for (size_t index = 0; index < compilation->node_count; index++) {
        compilation->workloads[compilation->workload_count++] =
            ulna_plain_workload(compilation->nodes[index]);
    }
    return ULNA_OK;
}

const ulna_backend ulna_reference_backend = {.version = ULNA_BACKEND_VERSION,
                                             .name = "reference",
                                             .alias = "CpuRef",
                                             .refuses = refuses,
                                             .compile = compile};

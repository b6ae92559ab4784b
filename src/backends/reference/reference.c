/* The `reference` back end: each node is one call of its primitive's own kernel. */
#include "backends/backend.h"
#include "ops/primitive.h"

static const char *refuses(const ulna_node *node) {
    (void)node;
    return NULL;
}

static ulna_status run(const ulna_workload *workload, const ulna_frame *frame) {
    const ulna_evaluation evaluation = {.node = workload->node,
                                        .inputs = frame->inputs,
                                        .outputs = frame->outputs,
                                        .scratch = frame->scratch,
                                        .error = frame->error};
    return ulna_primitive_of(workload->node->op)->evaluate(&evaluation);
}

static ulna_status compile(ulna_compilation *compilation) {
    for (size_t index = 0; index < compilation->node_count; index++) {
        const ulna_node *node = compilation->nodes[index];
        const ulna_primitive *primitive = ulna_primitive_of(node->op);
        compilation->workloads[compilation->workload_count++] = (ulna_workload){
            .node = node,
            .kernel = primitive->name,
            .input_count = node->input_count,
            .inputs = node->inputs,
            .output_count = node->output_count,
            .outputs = node->outputs,
            .scratch_size = primitive->scratch_size == NULL ? 0 : primitive->scratch_size(node),
            .run = run};
    }
    return ULNA_OK;
}

const ulna_backend ulna_reference_backend = {.version = ULNA_BACKEND_VERSION,
                                             .name = "reference",
                                             .alias = "CpuRef",
                                             .refuses = refuses,
                                             .compile = compile};

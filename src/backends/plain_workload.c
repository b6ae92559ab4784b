/* A node as one call of its primitive's own kernel. */
#include "backends/plain_workload.h"

#include "ops/primitive.h"

static ulna_status run(const ulna_workload *workload, const ulna_frame *frame) {
    const ulna_evaluation evaluation = {workload->node, frame->inputs, frame->outputs,
                                        frame->scratch, frame->error};
    return ulna_primitive_of(workload->node->op)->evaluate(&evaluation);
}

ulna_workload ulna_plain_workload(const ulna_node *node) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    return (ulna_workload){
        .node = node,
        .kernel = primitive->name,
        .input_count = node->input_count,
        .inputs = node->inputs,
        .output_count = node->output_count,
        .outputs = node->outputs,
        .scratch_size = primitive->scratch_size == nullptr ? 0 : primitive->scratch_size(node),
        .run = run};
}

/* The checks that all primitives share. */
#include "ops/primitive.h"

static ulna_status infer_outputs(const ulna_node *node, ulna_error *error) {
    for (size_t index = 0; index < node->output_count; index++) {
        ulna_output(node, index)->shape = (ulna_shape){.rank = ULNA_UNKNOWN};
    }
    bool ranks_are_known = true;
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        ranks_are_known &= input == NULL || input->shape.rank != ULNA_UNKNOWN;
    }
    if (ranks_are_known) {
        ULNA_TRY(ulna_primitive_of(node->op)->infer(node, error));
    }
    for (size_t index = 0; index < node->output_count; index++) {
        ULNA_TRY(ulna_tensor_validate(ulna_output(node, index), error));
    }
    return ULNA_OK;
}

ulna_status ulna_node_infer(const ulna_node *node, ulna_error *error) {
    const ulna_status status = infer_outputs(node, error);
    if (status != ULNA_OK) {
        ulna_error_locate(error, node);
    }
    return status;
}

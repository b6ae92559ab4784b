/* drop-broadcasts: an element-wise node reads past a BROADCAST that it would do anyway. */
#include "passes/patterns.h"

/* Whether some operand spans each axis of the known result. */
static bool spans_result(const ulna_remake *node) {
    const ulna_shape *result = &node->result.shape;
    for (int32_t back = 1; back <= result->rank; back++) {
        bool is_spanned = false;
        for (size_t index = 0; index < node->input_count; index++) {
            const ulna_shape *shape = &node->inputs[index]->tensor.shape;
            is_spanned |= shape->rank >= back &&
                          shape->dims[shape->rank - back] == result->dims[result->rank - back];
        }
        if (!is_spanned) {
            return false;
        }
    }
    return true;
}

ulna_value *ulna_drop_broadcasts(ulna_rewriter *rewriter, const ulna_node *node) {
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_node *broadcast = ulna_made_by(node->inputs[index], ULNA_OP_BROADCAST);
        if (broadcast == nullptr || !ulna_shape_is_known(&ulna_input(broadcast, 0)->shape) ||
            !ulna_shape_is_known(&ulna_output(node, 0)->shape)) {
            continue;
        }
        ulna_remake direct = ulna_remake_of(node);
        direct.inputs[index] = broadcast->inputs[0];
        if (spans_result(&direct)) {
            return ulna_emit_remake(rewriter, &direct);
        }
    }
    return nullptr;
}

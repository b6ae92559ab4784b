/* merge-converts: a CONVERT skips one before it that loses nothing. */
#include "passes/patterns.h"

/* Whether converting from the middle encoding to the last does just what converting from the first
 * would. Integers wrap where floats saturate, so the kind of number must not change on the way. */
static bool is_needless(const ulna_tensor *first, const ulna_tensor *middle,
                        const ulna_tensor *last) {
    const ulna_type_traits *from = ulna_traits(first->type);
    const ulna_type_traits *through = ulna_traits(middle->type);
    if (ulna_is_plain_integer(middle)) {
        return ulna_is_plain_integer(first) && first->type != ULNA_UINT64 &&
               through->lowest <= from->lowest && through->highest >= from->highest;
    }
    if (!through->is_float) {
        return false;
    }
    if (from->is_float) {
        return through->bits > from->bits;
    }
    /* Such integers are decoded in float32. */
    return from->bits <= 16 && through->bits >= 32 && !ulna_is_plain_integer(last);
}

ulna_value *ulna_merge_converts(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_node *inner = ulna_made_by(node->inputs[0], ULNA_OP_CONVERT);
    return inner != nullptr &&
                   is_needless(ulna_input(inner, 0), ulna_input(node, 0), ulna_output(node, 0))
               ? ulna_emit_on(rewriter, node, inner->inputs[0])
               : nullptr;
}

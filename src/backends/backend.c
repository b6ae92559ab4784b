/* What the runtime and the back ends must agree on. */
#include "backends/backend.h"

#include "ops/primitive.h"

bool ulna_is_alias(const ulna_node *node) {
    /* Memory that suits one width of element may be misaligned for another. */
    return ulna_primitive_of(node->op)->is_view &&
           ulna_type_size(ulna_input(node, 0)->type) == ulna_type_size(ulna_output(node, 0)->type);
}

ulna_value *ulna_origin_of(const ulna_value *value) {
    while (value->producer != nullptr && ulna_is_alias(value->producer)) {
        value = value->producer->inputs[0];
    }
    return (ulna_value *)value;
}

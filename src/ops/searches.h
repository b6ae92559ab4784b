/* What primitives share whose results have room for more than they find. */
#ifndef ULNA_OPS_SEARCHES_H
#define ULNA_OPS_SEARCHES_H

#include <string.h>

#include "ops/primitive.h"

/* Clears every output, so that the room left over holds the same bytes at each run. */
static inline void ulna_clear_outputs(const ulna_evaluation *evaluation) {
    for (size_t index = 0; index < evaluation->node->output_count; index++) {
        const ulna_tensor *output = &evaluation->outputs[index];
        if (ulna_tensor_size(output) > 0) {
            memset(output->data, 0, ulna_tensor_size(output));
        }
    }
}

#endif

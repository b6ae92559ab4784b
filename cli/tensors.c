/* Tensors whose data the program owns. */
#include "tensors.h"

#include <math.h>

#include "terminal.h"

bool ulna_cli_allocate(ulna_tensor *tensor, GError **error) {
    size_t widest_size = sizeof(double);
    bool fits = true;
    for (int32_t axis = 0; fits && axis < tensor->shape.rank; axis++)
        fits = !__builtin_mul_overflow(widest_size, tensor->shape.dims[axis], &widest_size);
    /* An empty tensor has data too. */
    tensor->data = fits ? g_try_malloc0(ulna_tensor_size(tensor) + 1) : nullptr;
    return tensor->data || ulna_cli_fail(error, "not enough memory for a tensor of shape %s",
                                         ulna_shape_format(&tensor->shape).text);
}

bool ulna_cli_is_float(ulna_type type) {
    return type == ULNA_FLOAT32 || type == ULNA_FLOAT16 || type == ULNA_BFLOAT16 ||
           type == ULNA_FLOAT64;
}

value_summary ulna_cli_summarize(const ulna_tensor *tensor) {
    value_summary summary = {NAN, NAN};
    for (size_t i = 0, count = ulna_shape_count(&tensor->shape); i < count; i++) {
        double value = ulna_tensor_get(tensor, i);
        summary.lowest = fmin(summary.lowest, value);
        summary.highest = fmax(summary.highest, value);
        summary.nan_count += isnan(value) != 0;
    }
    return summary;
}

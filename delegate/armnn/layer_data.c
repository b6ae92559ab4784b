/* Printing a layer's output as Arm NN's Debug layer does. Quantised numbers are shown as stored. */
#include "layer_data.h"

#include <math.h>

#include "text.h"

/* JSON has no NaN or infinity. */
static void print_number(double number, FILE *file) {
    if (isfinite(number)) {
        (void)fprintf(file, "%.9g", number);
    } else {
        (void)fprintf(file, "\"%g\"", number);
    }
}

static void print_nested(const ulna_tensor *tensor, int32_t axis, size_t *next, FILE *file) {
    if (axis == tensor->shape.rank) {
        print_number(ulna_tensor_get(tensor, (*next)++), file);
        return;
    }
    (void)fputc('[', file);
    for (int64_t place = 0; place < tensor->shape.dims[axis]; place++) {
        (void)fputs(place > 0 ? ", " : "", file);
        print_nested(tensor, axis + 1, next, file);
    }
    (void)fputc(']', file);
}

void ulna_armnn_print_layer_data(const ulna_layer *layer, size_t slot, size_t step, FILE *file) {
    ulna_tensor stored = layer->outputs[slot];
    stored.quantization = (ulna_quantization){};
    const size_t count = stored.data == nullptr ? 0 : ulna_shape_count(&stored.shape);
    double lowest = NAN;
    double highest = NAN;
    for (size_t index = 0; index < count; index++) {
        lowest = fmin(lowest, ulna_tensor_get(&stored, index));
        highest = fmax(highest, ulna_tensor_get(&stored, index));
    }
    (void)fprintf(file, "{ \"layerGuid\": %zu, \"layerName\": \"", step);
    ulna_armnn_print_escaped(layer->name, file);
    (void)fprintf(file, "\", \"outputSlot\": %zu, \"shape\": %s, \"min\": ", slot,
                  ulna_shape_format(&stored.shape).text);
    print_number(lowest, file);
    (void)fputs(", \"max\": ", file);
    print_number(highest, file);
    (void)fputs(", \"data\": ", file);
    if (count == 0) {
        (void)fputs("[]", file);
    } else {
        print_nested(&stored, 0, &(size_t){}, file);
    }
    (void)fputs(" }\n", file);
    (void)fflush(file);
}

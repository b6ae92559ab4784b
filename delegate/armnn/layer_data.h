/* Printing a layer's output as Arm NN's Debug layer does: one line, with a JSON object. */
#ifndef ULNA_DELEGATE_ARMNN_LAYER_DATA_H
#define ULNA_DELEGATE_ARMNN_LAYER_DATA_H

#include <stdio.h>
#include <ulna/ulna.h>

/* `step` is the layer's place in its run, which stands for its GUID. */
void ulna_armnn_print_layer_data(const ulna_layer *layer, size_t slot, size_t step, FILE *file);

#endif

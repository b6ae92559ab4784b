/* Lowering TFLite's detection operators. */
#include "formats/tflite/lowering.h"

const ulna_tflite_row ULNA_TFLITE_DETECTION[] = {
    {0},
};

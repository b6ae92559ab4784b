/* Lowering TFLite's recurrent operators. */
#include "formats/tflite/lowering.h"

const ulna_tflite_row ULNA_TFLITE_RECURRENT[] = {
    {0},
};

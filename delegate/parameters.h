/* An operator's options, as a lowering asks for them, from the struct that an interpreter holds. */
#ifndef ULNA_DELEGATE_PARAMETERS_H
#define ULNA_DELEGATE_PARAMETERS_H

#include "formats/tflite/lowering.h"

typedef struct parameter_source {
    ulna_builder *builder; /* fails if a field cannot be read with certainty */
    const char *operator_name;
    int version;
    void *parameters;
} parameter_source;

/* They borrow the source. */
ulna_tflite_options ulna_delegate_options(const parameter_source *source);

#endif

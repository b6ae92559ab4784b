/* The importer of TFLite (LiteRT) files. */
#ifndef ULNA_FORMATS_TFLITE_TFLITE_H
#define ULNA_FORMATS_TFLITE_TFLITE_H

#include "formats/surveyor.h"

bool ulna_tflite_recognize(const void *bytes, size_t size);

/* Fills an empty model, whose constants then borrow from the bytes. The path is not used. */
ulna_status ulna_tflite_import(ulna_model *model, const void *bytes, size_t size, const char *path,
                               ulna_error *error);

ulna_status ulna_tflite_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                               ulna_error *error);

#endif

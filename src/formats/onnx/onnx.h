/* The ONNX importer. */
#ifndef ULNA_FORMATS_ONNX_ONNX_H
#define ULNA_FORMATS_ONNX_ONNX_H

#include "formats/surveyor.h"

/* Whether the bytes start as an ONNX model does. The format has no signature, so ask this last. */
bool ulna_onnx_recognize(const void *bytes, size_t size);

/* Adds the file's graph to an empty model, which borrows from the bytes. External data is sought
 * beside `path_or_null`, and refused if that is null. */
ulna_status ulna_onnx_import(ulna_model *model, const void *bytes, size_t size,
                             const char *path_or_null, ulna_error *error);

ulna_status ulna_onnx_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                             ulna_error *error);

#endif

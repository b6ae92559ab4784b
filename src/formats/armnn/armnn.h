/* The importer of the files that Arm NN's serializer writes. */
#ifndef ULNA_FORMATS_ARMNN_ARMNN_H
#define ULNA_FORMATS_ARMNN_ARMNN_H

#include "formats/surveyor.h"

/* Older serializers wrote no identifier, so such a file is known by the look of its root. */
bool ulna_armnn_recognize(const void *bytes, size_t size);

/* Fills an empty model, whose constants then borrow from the bytes. The path is not used. */
ulna_status ulna_armnn_import(ulna_model *model, const void *bytes, size_t size, const char *path,
                              ulna_error *error);

ulna_status ulna_armnn_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                              ulna_error *error);

#endif

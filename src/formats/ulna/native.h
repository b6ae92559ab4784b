/* The reader of .ulna files, Ulna's own format. docs/format.md specifies it. */
#ifndef ULNA_FORMATS_ULNA_NATIVE_H
#define ULNA_FORMATS_ULNA_NATIVE_H

#include "formats/surveyor.h"

bool ulna_native_recognize(const void *bytes, size_t size);

/* Adds the file's signatures to an empty model, which borrows from the bytes. */
ulna_status ulna_native_import(ulna_model *model, const void *bytes, size_t size, const char *path,
                               ulna_error *error);

ulna_status ulna_native_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                               ulna_error *error);

#endif

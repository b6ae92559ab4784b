/* NumPy's .npy format. */
#ifndef ULNA_CLI_FILES_NPY_H
#define ULNA_CLI_FILES_NPY_H

#include <glib.h>
#include <ulna/ulna.h>

bool ulna_cli_is_npy(const uint8_t *bytes, size_t size);

/* Sets the tensor's type, shape and data, which is row-major and in this machine's byte order
 * whatever the file's. The caller frees the data. */
bool ulna_cli_decode_npy(const uint8_t *bytes, size_t size, ulna_tensor *tensor, GError **error);

/* A whole file. The types that NumPy lacks (bfloat16, int4, uint4) are widened to float32. */
GString *ulna_cli_encode_npy(const ulna_tensor *tensor);

#endif

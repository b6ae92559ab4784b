/* ExecuteNetwork's tensor files: numbers as text, or .npy. */
#ifndef ULNA_CLI_EXECUTE_NETWORK_TENSOR_FILES_H
#define ULNA_CLI_EXECUTE_NETWORK_TENSOR_FILES_H

#include <glib.h>
#include <ulna/ulna.h>

/* Gives data, which the caller frees, to a described tensor. Its open sizes come from a .npy file,
 * and are otherwise 1. A quantised tensor's numbers are its stored integers unless `are_real`. With
 * a null path it is zeros. */
bool ulna_cli_read_tensor(const char *path, bool are_real, ulna_tensor *tensor, GError **error);

/* As .npy if the path ends so. */
bool ulna_cli_write_tensor(const char *path, const ulna_tensor *tensor, GError **error);

/* One line on standard output. Both show a quantised tensor's stored integers. */
void ulna_cli_print_tensor(const ulna_tensor *tensor);

#endif

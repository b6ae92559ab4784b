/* Tensors whose data the program owns. */
#ifndef ULNA_CLI_TENSORS_H
#define ULNA_CLI_TENSORS_H

#include <glib.h>
#include <ulna/ulna.h>

/* Gives zeroed data, to be freed with g_free, to a tensor whose shape is known. Sizes come from
 * files, so one that is too large is an error. */
bool ulna_cli_allocate(ulna_tensor *tensor, GError **error);

bool ulna_cli_is_float(ulna_type type);

#endif

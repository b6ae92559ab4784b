/* Tensors whose data the program owns. */
#ifndef ULNA_CLI_TENSORS_H
#define ULNA_CLI_TENSORS_H

#include <glib.h>
#include <ulna/ulna.h>

/* Gives zeroed data, to be freed with g_free, to a tensor whose shape is known. Sizes come from
 * files, so one that is too large is an error. */
bool ulna_cli_allocate(ulna_tensor *tensor, GError **error);

bool ulna_cli_is_float(ulna_type type);

/* Of real numbers. The ends leave out NaN, and are NaN only if nothing else is there. */
typedef struct value_summary {
    double lowest;
    double highest;
    size_t nan_count;
} value_summary;

value_summary ulna_cli_summarize(const ulna_tensor *tensor);

#endif

/* Counts the layers of a run by the back end that ran them. */
#ifndef ULNA_CLI_PLACEMENT_H
#define ULNA_CLI_PLACEMENT_H

#include "engine.h"

typedef struct backend_share {
    char *backend;
    size_t layers;
} backend_share;

typedef struct placement {
    GArray *shares; /* of backend_share, in order of first use */
} placement;

/* Runs once, counting. */
bool ulna_cli_run_placed(const engine *model, const ulna_tensor *inputs, placement *self,
                         GError **error);

void ulna_cli_say_placement(const engine *model, const placement *self);

void ulna_cli_placement_clear(placement *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(placement, ulna_cli_placement_clear)

#endif

/* Counts the layers of a run by the back end that ran them. */
#ifndef ULNA_CLI_PLACEMENT_H
#define ULNA_CLI_PLACEMENT_H

#include "engine.h"
#include "json.h"

/* Counts a layer in a JSON object, whose keys are back ends in order of first use. */
void ulna_cli_count_layer(json_t *counts, const char *backend);

/* Runs once, counting and showing progress. `on_layer` may be null. */
bool ulna_cli_run_placed(const engine *model, const ulna_tensor *inputs, json_t *counts,
                         ulna_layer_callback on_layer, void *user, GError **error);

/* The counts, and the processor and device. */
void ulna_cli_report_placement(const engine *model, json_t *counts, json_t *report);

#endif

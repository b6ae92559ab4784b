/* The options that say how a model is to be planned, which most commands share. */
#ifndef ULNA_CLI_ENGINE_OPTIONS_H
#define ULNA_CLI_ENGINE_OPTIONS_H

#include "devices.h"
#include "engine.h"

enum { ENGINE_OPTION_COUNT = 6 };

typedef struct engine_options {
    char **backends;
    char **threads;
    char **precision;
    char **shapes;
    char **signature;
    char **disabled_rewrites;
    device_choice device; /* which has a row of its own */
    struct poptOption table[ENGINE_OPTION_COUNT + 1];
} engine_options;

/* The row for a command's option table that fills `self`. */
struct poptOption ulna_cli_engine_options(engine_options *self);

bool ulna_cli_engine_options_read(const engine_options *self, engine_settings *settings,
                                  GError **error);
void ulna_cli_engine_options_clear(engine_options *self);

bool ulna_cli_precision(const char *option, char *const *values, ulna_precision *precision,
                        GError **error);

#endif

/* A model made ready to run, and the options for that which all commands share. */
#ifndef ULNA_CLI_ENGINE_H
#define ULNA_CLI_ENGINE_H

#include <glib.h>
#include <popt.h>
#include <ulna/ulna.h>

enum { ENGINE_OPTION_COUNT = 6 };

typedef struct engine_options {
    char **backends;
    char **threads;
    char **precision;
    char **shapes;
    char **signature;
    char **disabled_rewrites;
    struct poptOption table[ENGINE_OPTION_COUNT + 1];
} engine_options;

typedef struct engine {
    engine_options options;
    ulna_context *context;
    ulna_model *model;
    ulna_plan *plan;
    ulna_session *session;
    ulna_precision precision;
    size_t signature_index;
    const ulna_signature *signature; /* with the plan's shapes */
} engine;

/* The row for a command's option table that fills `self->options`. */
struct poptOption ulna_cli_engine_options(engine *self);

bool ulna_cli_engine_open(engine *self, const char *path, GError **error);

/* Runs once. `on_layer` may be NULL. */
bool ulna_cli_engine_run(const engine *self, const ulna_tensor *inputs,
                         ulna_layer_callback on_layer, void *user, GError **error);

void ulna_cli_engine_clear(engine *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(engine, ulna_cli_engine_clear)

/* Splits NAME=VALUE, where NAME is an input's name or its key in the signature; either side may
 * hold "=". Returns VALUE and sets `index`, or NULL if the text starts with no such name. */
const char *ulna_cli_split_input_name(const ulna_signature *signature, const char *text,
                                      size_t *index);

/* The inputs' names, types and shapes, for a message. The caller frees it. */
char *ulna_cli_list_inputs(const ulna_signature *signature);

#endif

/* A model made ready to run. Nothing here knows how its settings were spelt, so another program
 * can fill them from other options. */
#ifndef ULNA_CLI_ENGINE_H
#define ULNA_CLI_ENGINE_H

#include <glib.h>
#include <ulna/ulna.h>

/* Zeroed, they are the defaults. They borrow their strings. */
typedef struct engine_settings {
    ulna_context_options context; /* with no log, warnings go to the terminal */
    ulna_plan_options plan;
    ulna_device_options device;
    const char *signature;
    char *const *shapes; /* each as [NAME=]1x3x320x320; it ends with null */
} engine_settings;

typedef struct engine {
    engine_settings settings;
    ulna_context *context;
    ulna_model *model;
    ulna_plan *plan;
    ulna_session *session;
    size_t signature_index;
    const ulna_signature *signature; /* with the plan's shapes */
    ulna_tensor *shapes;
    GPtrArray *device_inputs; /* of ulna_device_buffer; null while tensors are on the host */
    GPtrArray *device_outputs;
} engine;

/* The second also completes `settings.plan`, from which further plans can then be made. */
bool ulna_cli_engine_load(engine *self, const char *path, GError **error);
bool ulna_cli_engine_plan(engine *self, GError **error);

/* Runs once. `on_layer` may be null. */
bool ulna_cli_engine_run(const engine *self, const ulna_tensor *inputs,
                         ulna_layer_callback on_layer, void *user, GError **error);

/* After a run on these inputs: later runs use copies of them on the device, and leave their outputs
 * there. */
bool ulna_cli_engine_move_to_device(engine *self, const ulna_tensor *inputs, GError **error);

void ulna_cli_engine_clear(engine *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(engine, ulna_cli_engine_clear)

/* Reads the shape from the end of a text such as NAME=1x3x320x320. */
bool ulna_cli_parse_shape(const char *text, ulna_shape *shape, GError **error);

/* Splits NAME=VALUE, where NAME is an input's name or its key in the signature; either side may
 * hold "=". Returns VALUE and sets `index`, or null if the text starts with no such name. */
const char *ulna_cli_split_input_name(const ulna_signature *signature, const char *text,
                                      size_t *index);

/* The inputs' names, types and shapes, for a message. The caller frees it. */
char *ulna_cli_list_inputs(const ulna_signature *signature);

#endif

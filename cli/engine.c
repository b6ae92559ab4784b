/* Loading and planning a model as the command line asks. */
#include "engine.h"

#include <string.h>

#include "command.h"
#include "terminal.h"

enum { MOST_THREADS = 1024 };

struct poptOption ulna_cli_engine_options(engine *self) {
    engine_options *options = &self->options;
    const struct poptOption table[ENGINE_OPTION_COUNT + 1] = {
        {"backends", 0, POPT_ARG_ARGV, &options->backends, 0,
         "back ends in order of preference: cpu (the default), reference", "LIST"},
        {"threads", 0, POPT_ARG_ARGV, &options->threads, 0,
         "threads to use; by default one for each processor", "N"},
        {"precision", 0, POPT_ARG_ARGV, &options->precision, 0,
         "how few bits may hold float32 values: fp32 (the default), fp16, bf16, tf32", "P"},
        {"shape", 0, POPT_ARG_ARGV, &options->shapes, 0,
         "another shape for an input, such as image=1x320x320x3; may be repeated", "[NAME=]SHAPE"},
        {"signature", 0, POPT_ARG_ARGV, &options->signature, 0,
         "the signature to run; by default the main one", "NAME"},
        {"disable-rewrites", 0, POPT_ARG_ARGV, &options->disabled_rewrites, 0,
         "graph rewrites to leave out, or \"all\"", "LIST"},
        POPT_TABLEEND,
    };
    memcpy(options->table, table, sizeof table);
    return (struct poptOption){NULL, 0, POPT_ARG_INCLUDE_TABLE, options->table, 0, "The model:"};
}

const char *ulna_cli_split_input_name(const ulna_signature *signature, const char *text,
                                      size_t *index) {
    const char *value = NULL;
    for (size_t i = 0; i < signature->input_count; i++) {
        const char *names[] = {signature->input_keys[i], signature->inputs[i].name};
        for (size_t n = 0; n < G_N_ELEMENTS(names); n++) {
            if (!g_str_has_prefix(text, names[n]))
                continue;
            const char *rest = text + strlen(names[n]);
            if (*rest == '=' && (!value || rest >= value)) {
                value = rest + 1;
                *index = i;
            }
        }
    }
    return value;
}

char *ulna_cli_list_inputs(const ulna_signature *signature) {
    GString *list = g_string_new(signature->input_count ? NULL : "none");
    for (size_t i = 0; i < signature->input_count; i++) {
        g_autofree char *input = ulna_cli_describe_tensor(&signature->inputs[i]);
        g_string_append_printf(list, "%s%s", i ? ", " : "", input);
        if (strcmp(signature->input_keys[i], signature->inputs[i].name) != 0)
            g_string_append_printf(list, " (also \"%s\")", signature->input_keys[i]);
    }
    return g_string_free(list, false);
}

static void log_warning(void *user, ulna_log_level level, const char *message) {
    (void)user;
    if (level == ULNA_LOG_WARNING)
        ulna_cli_complain("ulna: warning: %s", message);
}

static bool succeeded(ulna_status status, const ulna_error *failure, GError **error) {
    return status == ULNA_OK || ulna_cli_fail(error, "%s", failure->message);
}

/* Reads the shape from the end of a --shape option. */
static bool parse_shape(const char *option, ulna_shape *shape, GError **error) {
    const char *equals = strrchr(option, '=');
    g_auto(GStrv) dims = g_strsplit(equals ? equals + 1 : option, "x", -1);
    for (shape->rank = 0; dims[shape->rank]; shape->rank++) {
        gint64 size = 0;
        if (shape->rank == ULNA_MAX_RANK ||
            !g_ascii_string_to_signed(dims[shape->rank], 10, 0, G_MAXINT32, &size, NULL))
            return ulna_cli_fail_usage(
                error, "--shape takes up to %d sizes, as in NAME=1x3x320x320, not \"%s\"",
                ULNA_MAX_RANK, option);
        shape->dims[shape->rank] = size;
    }
    return true;
}

static bool parse_precision(const char *name, ulna_precision *precision, GError **error) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (*precision = 0; *precision < ULNA_PRECISION_COUNT; (*precision)++) {
        if (!name || strcmp(name, ulna_precision_name(*precision)) == 0)
            return true;
        g_string_append_printf(names, "%s%s", *precision ? ", " : "",
                               ulna_precision_name(*precision));
    }
    return ulna_cli_fail_usage(error, "\"%s\" is not a precision; those are %s", name, names->str);
}

static bool name_shape(const ulna_signature *signature, const char *option, ulna_tensor *shape,
                       GError **error) {
    size_t index = 0;
    bool is_only_input = signature->input_count == 1 && !strchr(option, '=');
    if (!is_only_input && !ulna_cli_split_input_name(signature, option, &index)) {
        g_autofree char *inputs = ulna_cli_list_inputs(signature);
        return ulna_cli_fail(error, "--shape %s names none of the model's inputs: %s", option,
                             inputs);
    }
    shape->name = signature->inputs[index].name;
    return true;
}

static bool choose_signature(engine *self, GError **error) {
    const char *wanted = ulna_cli_last(self->options.signature);
    g_autoptr(GString) names = g_string_new(NULL);
    const ulna_signature *signature = NULL;
    for (size_t i = 0; (signature = ulna_model_signature(self->model, i)); i++) {
        if (!wanted || strcmp(wanted, signature->name) == 0) {
            self->signature_index = i;
            return true;
        }
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", signature->name);
    }
    return ulna_cli_fail(error, "the model has no signature \"%s\"; it has %s", wanted, names->str);
}

static bool load(engine *self, const char *path, GError **error) {
    ulna_context_options options = {.size = sizeof options, .log = log_warning};
    ulna_error failure;
    return ulna_cli_whole_number("--threads", self->options.threads, 1, MOST_THREADS,
                                 &options.threads, error) &&
           succeeded(ulna_context_create(&options, &self->context, &failure), &failure, error) &&
           succeeded(ulna_model_load(self->context, path, &self->model, &failure), &failure,
                     error) &&
           choose_signature(self, error);
}

static bool plan(engine *self, ulna_tensor *shapes, size_t shape_count, GError **error) {
    const ulna_signature *signature = ulna_model_signature(self->model, self->signature_index);
    for (size_t i = 0; i < shape_count; i++)
        if (!name_shape(signature, self->options.shapes[i], &shapes[i], error))
            return false;
    const ulna_plan_options options = {
        .size = sizeof options,
        .backends = ulna_cli_last(self->options.backends),
        .disabled_rewrites = ulna_cli_last(self->options.disabled_rewrites),
        .input_shapes = shapes,
        .input_shape_count = shape_count,
        .precision = self->precision,
    };
    ulna_error failure;
    if (!succeeded(ulna_plan_create(self->model, &options, &self->plan, &failure), &failure, error))
        return false;
    self->signature = ulna_plan_signature(self->plan, self->signature_index);
    return succeeded(ulna_session_create(self->plan, &self->session, &failure), &failure, error);
}

bool ulna_cli_engine_open(engine *self, const char *path, GError **error) {
    size_t shape_count = self->options.shapes ? g_strv_length(self->options.shapes) : 0;
    ulna_tensor *shapes = g_new0(ulna_tensor, shape_count);
    bool done = parse_precision(ulna_cli_last(self->options.precision), &self->precision, error);
    for (size_t i = 0; done && i < shape_count; i++)
        done = parse_shape(self->options.shapes[i], &shapes[i].shape, error);
    done = done && load(self, path, error) && plan(self, shapes, shape_count, error);
    g_free(shapes);
    return done;
}

bool ulna_cli_engine_run(const engine *self, const ulna_tensor *inputs,
                         ulna_layer_callback on_layer, void *user, GError **error) {
    const ulna_run_options options = {
        .size = sizeof options,
        .signature = self->signature_index,
        .on_layer = on_layer,
        .user = user,
    };
    ulna_error failure;
    ulna_status status =
        ulna_session_run(self->session, inputs, self->signature->input_count, &options, &failure);
    return succeeded(status, &failure, error);
}

void ulna_cli_engine_clear(engine *self) {
    ulna_session_free(self->session);
    ulna_plan_free(self->plan);
    ulna_model_free(self->model);
    ulna_context_free(self->context);
    g_strfreev(self->options.backends);
    g_strfreev(self->options.threads);
    g_strfreev(self->options.precision);
    g_strfreev(self->options.shapes);
    g_strfreev(self->options.signature);
    g_strfreev(self->options.disabled_rewrites);
}

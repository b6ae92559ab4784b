/* Loading, planning and running a model. */
#include "engine.h"

#include <string.h>

#include "devices.h"
#include "progress.h"
#include "terminal.h"

const char *ulna_cli_split_input_name(const ulna_signature *signature, const char *text,
                                      size_t *index) {
    const char *value = nullptr;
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
    GString *list = g_string_new(signature->input_count ? nullptr : "none");
    for (size_t i = 0; i < signature->input_count; i++) {
        g_autofree char *input = ulna_cli_describe_tensor(&signature->inputs[i]);
        g_string_append_printf(list, "%s%s", i ? ", " : "", input);
        if (strcmp(signature->input_keys[i], signature->inputs[i].name) != 0)
            g_string_append_printf(list, " (also \"%s\")", signature->input_keys[i]);
    }
    return g_string_free(list, false);
}

bool ulna_cli_parse_shape(const char *text, ulna_shape *shape, GError **error) {
    const char *equals = strrchr(text, '=');
    g_auto(GStrv) dims = g_strsplit(equals ? equals + 1 : text, "x", -1);
    for (shape->rank = 0; dims[shape->rank]; shape->rank++) {
        gint64 size = 0;
        if (shape->rank == ULNA_MAX_RANK ||
            !g_ascii_string_to_signed(dims[shape->rank], 10, 0, G_MAXINT32, &size, nullptr))
            return ulna_cli_fail_usage(
                error, "--shape takes up to %d sizes, as in NAME=1x3x320x320, not \"%s\"",
                ULNA_MAX_RANK, text);
        shape->dims[shape->rank] = size;
    }
    return true;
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
    const char *wanted = self->settings.signature;
    g_autoptr(GString) names = g_string_new(nullptr);
    const ulna_signature *signature = nullptr;
    for (size_t i = 0; (signature = ulna_model_signature(self->model, i)); i++) {
        if (!wanted || strcmp(wanted, signature->name) == 0) {
            self->signature_index = i;
            return true;
        }
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", signature->name);
    }
    return ulna_cli_fail(error, "the model has no signature \"%s\"; it has %s", wanted, names->str);
}

bool ulna_cli_engine_load(engine *self, const char *path, GError **error) {
    ulna_context_options options = self->settings.context;
    options.size = sizeof options;
    options.log = options.log ? options.log : ulna_cli_log_warning;
    ulna_error failure;
    ulna_cli_progress("Loading", 0, 0);
    return ulna_cli_check(ulna_context_create(&options, &self->context, &failure), &failure,
                          error) &&
           ulna_cli_check(ulna_model_load(self->context, path, &self->model, &failure), &failure,
                          error) &&
           choose_signature(self, error);
}

bool ulna_cli_engine_plan(engine *self, GError **error) {
    char *const *texts = self->settings.shapes;
    ulna_plan_options *options = &self->settings.plan;
    options->size = sizeof *options;
    options->device_options = &self->settings.device;
    options->input_shape_count = texts ? g_strv_length((char **)texts) : 0;
    options->input_shapes = self->shapes = g_new0(ulna_tensor, options->input_shape_count);
    const ulna_signature *signature = ulna_model_signature(self->model, self->signature_index);
    for (size_t i = 0; texts && texts[i]; i++)
        if (!ulna_cli_parse_shape(texts[i], &self->shapes[i].shape, error) ||
            !name_shape(signature, texts[i], &self->shapes[i], error))
            return false;
    ulna_error failure;
    ulna_cli_progress("Planning", 0, 0);
    if (!ulna_cli_check(ulna_plan_create(self->model, options, &self->plan, &failure), &failure,
                        error))
        return false;
    options->device = ulna_plan_device(self->plan);
    self->signature = ulna_plan_signature(self->plan, self->signature_index);
    return ulna_cli_check(ulna_session_create(self->plan, &self->session, &failure), &failure,
                          error);
}

static ulna_device_buffer *const *buffers_in(const GPtrArray *list) {
    return list ? (ulna_device_buffer *const *)list->pdata : nullptr;
}

bool ulna_cli_engine_run(const engine *self, const ulna_tensor *inputs,
                         ulna_layer_callback on_layer, void *user, GError **error) {
    const ulna_run_options options = {
        .size = sizeof options,
        .signature = self->signature_index,
        .on_layer = on_layer,
        .user = user,
        .device_inputs = buffers_in(self->device_inputs),
        .device_outputs = buffers_in(self->device_outputs),
    };
    ulna_error failure;
    ulna_status status =
        ulna_session_run(self->session, inputs, self->signature->input_count, &options, &failure);
    return ulna_cli_check(status, &failure, error);
}

bool ulna_cli_engine_move_to_device(engine *self, const ulna_tensor *inputs, GError **error) {
    ulna_device *device = ulna_plan_device(self->plan);
    bool done =
        device || ulna_cli_fail(error, "the model runs on no device; give --backends opencl");
    for (size_t i = 0; done && i < self->signature->input_count; i++)
        done = ulna_cli_device_upload(device, &inputs[i], &self->device_inputs, error);
    for (size_t i = 0; done && i < self->signature->output_count; i++)
        done = ulna_cli_device_upload(device, ulna_session_output(self->session, i),
                                      &self->device_outputs, error);
    return done;
}

void ulna_cli_engine_clear(engine *self) {
    ulna_session_free(self->session);
    g_clear_pointer(&self->device_inputs, g_ptr_array_unref);
    g_clear_pointer(&self->device_outputs, g_ptr_array_unref);
    ulna_plan_free(self->plan);
    ulna_model_free(self->model);
    ulna_context_free(self->context);
    g_free(self->shapes);
}

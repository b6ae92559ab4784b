/* Which back ends ran the layers. */
#include "placement.h"

#include "progress.h"
#include "terminal.h"

typedef struct watcher {
    json_t *counts;
    size_t total;
    ulna_layer_callback on_layer;
    void *user;
} watcher;

void ulna_cli_count_layer(json_t *counts, const char *backend) {
    json_object_set_new(counts, backend,
                        json_integer(json_integer_value(json_object_get(counts, backend)) + 1));
}

static bool watch(void *user, const ulna_layer *layer) {
    watcher *self = user;
    ulna_cli_count_layer(self->counts, layer->backend);
    ulna_cli_progress("Running", ++self->total, 0);
    return !self->on_layer || self->on_layer(self->user, layer);
}

bool ulna_cli_run_placed(const engine *model, const ulna_tensor *inputs, json_t *counts,
                         ulna_layer_callback on_layer, void *user, GError **error) {
    ulna_cli_progress("Running", 0, 0);
    return ulna_cli_engine_run(model, inputs, watch, &(watcher){counts, 0, on_layer, user}, error);
}

void ulna_cli_report_placement(const engine *model, json_t *counts, json_t *report) {
    g_autoptr(GString) list = g_string_new(json_object_size(counts) ? nullptr : "none");
    const char *backend = nullptr;
    json_t *count = nullptr;
    json_object_foreach(counts, backend, count) {
        g_string_append_printf(list, "%s%" JSON_INTEGER_FORMAT " on %s", list->len ? ", " : "",
                               json_integer_value(count), backend);
    }
    size_t threads = ulna_context_threads(model->context);
    const char *instruction_set = ulna_context_instruction_set(model->context);
    const ulna_device *device = ulna_plan_device(model->plan);
    const char *device_name = device ? ulna_device_describe(device)->name : nullptr;
    ulna_cli_say("Layers: %s (%s, %zu thread%s)", list->str, instruction_set, threads,
                 threads == 1 ? "" : "s");
    if (device)
        ulna_cli_say("Device: %s", device_name);
    else if (model->settings.device.device || model->settings.device.tuning)
        ulna_cli_complain(
            "ulna: warning: no device was used; --device and --tune need --backends opencl");
    json_object_set(report, "layers", counts);
    json_object_set_new(report, "instruction_set", json_string(instruction_set));
    json_object_set_new(report, "threads", ulna_cli_json_count(threads));
    json_object_set_new(report, "device", ulna_cli_json_text(device_name));
    json_object_set_new(report, "precision",
                        json_string(ulna_precision_name(model->settings.plan.precision)));
}

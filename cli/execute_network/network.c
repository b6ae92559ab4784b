/* Loading and planning a model, and matching ExecuteNetwork's lists to its inputs and outputs. */
#include "network.h"

#include <string.h>

#include "armnn/text.h"
#include "tensor_files.h"
#include "terminal.h"

/* A signature's inputs or outputs. */
typedef struct ports {
    const char *role;
    size_t count;
    const ulna_tensor *tensors;
    const char *const *keys;
} ports;

static size_t place_at(const GArray *order, size_t index) {
    return g_array_index(order, size_t, index);
}

static bool find_port(const ports *all, const char *name, size_t *place, GError **error) {
    g_autoptr(GString) names = g_string_new(nullptr);
    for (*place = 0; *place < all->count; (*place)++) {
        if (strcmp(name, all->tensors[*place].name) == 0)
            return true;
        g_string_append_printf(names, "%s\"%s\"", *place ? ", " : "", all->tensors[*place].name);
    }
    for (*place = 0; *place < all->count; (*place)++)
        if (strcmp(name, all->keys[*place]) == 0)
            return true;
    return ulna_cli_fail(error, "the model has no %s \"%s\"; it has %s", all->role, name,
                         names->str);
}

/* Those that are named or, with no names, all of them. */
static bool order_ports(const ports *all, GStrv names, GArray **order, GError **error) {
    *order = g_array_new(false, false, sizeof(size_t));
    for (size_t i = 0; i < (*names ? g_strv_length(names) : all->count); i++) {
        size_t place = i;
        if (*names && !find_port(all, names[i], &place, error))
            return false;
        for (size_t earlier = 0; *names && earlier < i; earlier++)
            if (place_at(*order, earlier) == place)
                return ulna_cli_fail(error, "%s \"%s\" was named twice", all->role, names[i]);
        g_array_append_val(*order, place);
    }
    return true;
}

static int compare_names(const void *first, const void *second, void *tensors) {
    const ulna_tensor *all = tensors;
    return strcmp(all[*(const size_t *)first].name, all[*(const size_t *)second].name);
}

static bool check_sets(const char *flag, GStrv files, size_t count, const char *role,
                       GError **error) {
    size_t given = g_strv_length(files);
    return given == 0 || (count > 0 && given % count == 0) ||
           ulna_cli_fail(error, "%s names %zu files, which is no multiple of the %zu %ss", flag,
                         given, count, role);
}

static bool match_lists(network *self, const request *asked, const ulna_signature *signature,
                        GError **error) {
    const ports inputs = {"input", signature->input_count, signature->inputs,
                          signature->input_keys};
    const ports outputs = {"output", signature->output_count, signature->outputs,
                           signature->output_keys};
    if (!order_ports(&inputs, asked->input_names, &self->input_order, error) ||
        !order_ports(&outputs, asked->output_names, &self->output_order, error))
        return false;
    if (!*asked->output_names)
        g_array_sort_with_data(self->output_order, compare_names, (void *)signature->outputs);
    size_t shape_count = g_strv_length(asked->input_shapes);
    if (self->input_order->len != inputs.count || (shape_count && shape_count != inputs.count)) {
        g_autofree char *list = ulna_cli_list_inputs(signature);
        return ulna_cli_fail(error, "-i and -s need one item for each of the inputs: %s", list);
    }
    size_t shown = self->output_order->len;
    return check_sets("-d", asked->input_files, inputs.count, inputs.role, error) &&
           check_sets("-w", asked->output_files, shown, outputs.role, error) &&
           check_sets("-C", asked->compared_files, shown, outputs.role, error);
}

static void log_warning(void *user, ulna_log_level level, const char *message) {
    (void)user;
    if (level == ULNA_LOG_WARNING)
        ulna_cli_say("Warning: %s", message);
}

bool ulna_cli_network_load(network *self, const request *asked, GError **error) {
    self->engine.settings =
        (engine_settings){.context = {.threads = asked->threads, .log = log_warning},
                          .plan = {.backends = asked->backends,
                                   .backend_path = asked->backend_path,
                                   .precision = asked->precision},
                          .device = {.size = sizeof(ulna_device_options),
                                     .cache_folder = asked->cache_folder,
                                     .tuning = (ulna_tuning)asked->tuning}};
    if (!ulna_cli_engine_load(&self->engine, asked->model_path, error))
        return false;
    self->engine.signature_index = asked->signature;
    const ulna_signature *signature = ulna_model_signature(self->engine.model, asked->signature);
    if (!signature)
        return ulna_cli_fail(error, "the model has no signature %zu", asked->signature);
    return match_lists(self, asked, signature, error);
}

bool ulna_cli_network_plan(network *self, const request *asked, GError **error) {
    const ulna_signature *signature = ulna_model_signature(self->engine.model, asked->signature);
    self->shapes = g_new0(char *, g_strv_length(asked->input_shapes) + 1);
    for (size_t i = 0; asked->input_shapes[i]; i++)
        self->shapes[i] = g_strconcat(signature->inputs[place_at(self->input_order, i)].name, "=",
                                      asked->input_shapes[i], nullptr);
    self->engine.settings.shapes = self->shapes;
    return ulna_cli_engine_plan(&self->engine, error);
}

bool ulna_cli_network_warm(network *self, const request *asked, GError **error) {
    const ulna_signature *signature = self->engine.signature;
    size_t count = signature->input_count;
    self->set_count = *asked->input_files ? g_strv_length(asked->input_files) / count : 1;
    self->inputs = g_array_new(true, true, sizeof(ulna_tensor));
    g_array_set_size(self->inputs, (guint)(self->set_count * count));
    for (size_t i = 0; i < self->inputs->len; i++) {
        size_t place = place_at(self->input_order, i % count);
        ulna_tensor *input = &g_array_index(self->inputs, ulna_tensor, i - i % count + place);
        *input = signature->inputs[place];
        if (!ulna_cli_read_tensor(*asked->input_files ? asked->input_files[i] : nullptr,
                                  asked->quantizes_inputs, input, error))
            return false;
    }
    bool done = ulna_cli_engine_run(&self->engine, ulna_cli_network_inputs(self, 0), nullptr,
                                    nullptr, error);
    ulna_session_reset(self->engine.session);
    return done;
}

const ulna_tensor *ulna_cli_network_inputs(const network *self, size_t iteration) {
    size_t first = iteration % self->set_count * self->engine.signature->input_count;
    return &g_array_index(self->inputs, ulna_tensor, first);
}

static void describe_tensor(const ulna_tensor *tensor) {
    const ulna_quantization *quantization = &tensor->quantization;
    g_autoptr(GString) steps = g_string_new(nullptr);
    if (quantization->count > 0)
        g_string_printf(steps, " Quantization Offset: %d Quantization scale%s: ",
                        quantization->zero_points[0], quantization->count > 1 ? "s" : "");
    for (size_t i = 0; i < quantization->count; i++)
        g_string_append_printf(steps, "%s%g", i ? ", " : "", (double)quantization->scales[i]);
    ulna_cli_say("%s, %s, %s%s", tensor->name, ulna_shape_format(&tensor->shape).text,
                 ulna_armnn_type_name(tensor), steps->str);
}

void ulna_cli_network_describe(const network *self) {
    ulna_cli_say("===== Network Info =====");
    ulna_cli_say("Inputs in order:");
    for (size_t i = 0; i < self->input_order->len; i++)
        describe_tensor(&ulna_cli_network_inputs(self, 0)[place_at(self->input_order, i)]);
    ulna_cli_say("Outputs in order:");
    for (size_t i = 0; i < self->output_order->len; i++)
        describe_tensor(ulna_session_output(self->engine.session, place_at(self->output_order, i)));
    ulna_cli_say("%s", "");
}

void ulna_cli_network_clear(network *self) {
    for (size_t i = 0; self->inputs && i < self->inputs->len; i++)
        g_free(g_array_index(self->inputs, ulna_tensor, i).data);
    g_clear_pointer(&self->inputs, g_array_unref);
    g_clear_pointer(&self->input_order, g_array_unref);
    g_clear_pointer(&self->output_order, g_array_unref);
    ulna_cli_engine_clear(&self->engine);
    g_strfreev(self->shapes);
}

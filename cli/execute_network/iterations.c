/* ExecuteNetwork's runs. The lines that scripts search for are worded as Arm NN words them. */
#include "iterations.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "armnn/layer_data.h"
#include "stopwatch.h"
#include "tensor_files.h"
#include "tensors.h"
#include "terminal.h"

typedef struct iteration {
    const request *asked;
    const network *tested;
    const network *peer;
    armnn_profile *profile;
    size_t number;
    size_t step;
    GError *failure; /* that made the layer callback stop the run */
} iteration;

static void clear_tensor(ulna_tensor *tensor) {
    g_free(tensor->data);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ulna_tensor, clear_tensor)

/* ---- Layers ---- */

static bool save_layer(const ulna_layer *layer, size_t slot, GError **error) {
    enum { LONGEST_NAME = 200 };
    g_autofree char *folder =
        g_build_filename(g_get_tmp_dir(), "ArmNNIntermediateLayerOutputs", nullptr);
    if (g_mkdir_with_parents(folder, 0700) != 0)
        return ulna_cli_fail(error, "cannot make \"%s\": %s", folder, g_strerror(errno));
    g_autofree char *name = g_strndup(layer->name, LONGEST_NAME);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.:", '_');
    g_autofree char *path = slot == 0 ? g_strdup_printf("%s/%s.numpy", folder, name)
                                      : g_strdup_printf("%s/%s_%zu.numpy", folder, name, slot);
    return ulna_cli_write_tensor(path, &layer->outputs[slot], error);
}

static bool on_layer(void *user, const ulna_layer *layer) {
    iteration *self = user;
    for (size_t slot = 0; slot < layer->output_count; slot++) {
        if (self->asked->prints_layers)
            ulna_armnn_print_layer_data(layer, slot, self->step, stdout);
        if (self->asked->saves_layers && !save_layer(layer, slot, &self->failure))
            return false;
    }
    self->step++;
    return ulna_armnn_profile_add_layer(self->profile, layer);
}

/* ---- Outputs ---- */

/* A copy of an output, as it is to be shown. */
static bool fetch_output(const request *asked, const network *source, size_t index,
                         ulna_tensor *copy, GError **error) {
    const ulna_tensor *output = ulna_session_output(
        source->engine.session, g_array_index(source->output_order, size_t, index));
    bool dequantizes = asked->dequantizes_outputs && output->quantization.count > 0;
    *copy = (ulna_tensor){output->name, dequantizes ? ULNA_FLOAT32 : output->type, output->shape};
    if (!ulna_cli_allocate(copy, error))
        return false;
    size_t count = ulna_shape_count(&copy->shape);
    for (size_t i = 0; dequantizes && i < count; i++)
        ulna_tensor_set(copy, i, ulna_tensor_get(output, i));
    if (!dequantizes && count > 0)
        memcpy(copy->data, output->data, ulna_tensor_size(output));
    return true;
}

/* Arm NN's figure is over bytes, which says little of floats, so that over values follows it. */
static bool compare(const ulna_tensor *ours, const ulna_tensor *theirs, GError **error) {
    size_t size = ulna_tensor_size(ours);
    size_t count = ulna_shape_count(&ours->shape);
    if (size != ulna_tensor_size(theirs))
        return ulna_cli_fail(error, "output \"%s\" has the shape %s, and is compared with %s",
                             ours->name, ulna_shape_format(&ours->shape).text,
                             ulna_shape_format(&theirs->shape).text);
    double byte_squares = 0;
    double squares = 0;
    for (size_t i = 0; i < size; i++)
        byte_squares += pow(((uint8_t *)ours->data)[i] - ((uint8_t *)theirs->data)[i], 2);
    for (size_t i = 0; i < count; i++)
        squares += pow(ulna_tensor_get(ours, i) - ulna_tensor_get(theirs, i), 2);
    ulna_cli_say("Byte level root mean square error: %g",
                 sqrt(byte_squares / (double)MAX(size, 1)));
    ulna_cli_say("Info: The values of %s differ by an RMS of %g", ours->name,
                 sqrt(squares / (double)MAX(count, 1)));
    return true;
}

/* Each set of files, and each set of inputs on the peer, is compared once. */
static bool compare_output(const iteration *self, size_t index, const ulna_tensor *output,
                           GError **error) {
    size_t turn = self->number * self->tested->output_order->len + index;
    if (turn < g_strv_length(self->asked->compared_files)) {
        g_auto(ulna_tensor) saved = *output;
        if (!ulna_cli_read_tensor(self->asked->compared_files[turn], false, &saved, error) ||
            !compare(output, &saved, error))
            return false;
    }
    g_auto(ulna_tensor) other = {};
    return !self->peer || (fetch_output(self->asked, self->peer, index, &other, error) &&
                           compare(output, &other, error));
}

static bool deliver_output(const iteration *self, size_t index, GError **error) {
    const request *asked = self->asked;
    g_auto(ulna_tensor) output = {};
    if (!fetch_output(asked, self->tested, index, &output, error))
        return false;
    if (asked->prints_outputs)
        ulna_cli_print_tensor(&output);
    /* One file may be both compared with and written. */
    if (!compare_output(self, index, &output, error))
        return false;
    if (!*asked->output_files)
        return true;
    size_t turn = self->number * self->tested->output_order->len + index;
    const char *path = asked->output_files[turn % g_strv_length(asked->output_files)];
    ulna_cli_say("Info: Writing output: %s of iteration: %zu to file: '%s'", output.name,
                 self->number + 1, path);
    return ulna_cli_write_tensor(path, &output, error);
}

/* ---- Runs ---- */

static bool check_time(double milliseconds, double threshold, GError **error) {
    ulna_cli_say("Info: Inference time: %.2f ms", milliseconds);
    if (threshold == 0)
        return true;
    ulna_cli_say("Info: Threshold time: %.2f ms", threshold);
    ulna_cli_say("Info: Threshold time - Inference time: %.2f ms", threshold - milliseconds);
    return milliseconds <= threshold ||
           ulna_cli_fail(error, "Elapsed inference time is greater than provided threshold time.");
}

static bool run_once(iteration *self, GError **error) {
    const request *asked = self->asked;
    const ulna_tensor *inputs = ulna_cli_network_inputs(self->tested, self->number);
    bool is_watched = asked->profiles || asked->prints_layers || asked->saves_layers;
    double start = milliseconds_now();
    bool done = ulna_cli_engine_run(&self->tested->engine, inputs, is_watched ? on_layer : nullptr,
                                    self, error);
    double milliseconds = milliseconds_now() - start;
    if (self->failure) {
        g_clear_error(error);
        g_propagate_error(error, self->failure);
    }
    if (!done ||
        (self->peer && !ulna_cli_engine_run(&self->peer->engine, inputs, nullptr, nullptr, error)))
        return false;
    ulna_armnn_profile_add(self->profile, ARMNN_PHASE_INFERENCE, (uint64_t)(milliseconds * 1e6));
    ulna_cli_say("Info: Execution time: %.2f ms.", milliseconds);
    for (size_t i = 0; i < self->tested->output_order->len; i++)
        if (!deliver_output(self, i, error))
            return false;
    return check_time(milliseconds, asked->threshold, error);
}

static void say_moment(const char *event) {
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *date = g_date_time_format(now, "%a %b %e %T %Y");
    ulna_cli_say("Info: Inferences %s at: (%.0f ns) %s", event, milliseconds_now() * 1e6, date);
}

bool ulna_cli_iterate(const request *asked, const network *tested, const network *peer,
                      armnn_profile *profile, GError **error) {
    say_moment("began");
    for (size_t number = 0; number < asked->iterations; number++) {
        iteration next = {asked, tested, number < tested->set_count ? peer : nullptr, profile,
                          number};
        if (!run_once(&next, error))
            return false;
    }
    say_moment("ended");
    return true;
}

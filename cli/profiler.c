/* Timing each layer over many runs. */
#include "profiler.h"

#include <math.h>
#include <ulna/inspect.h>

#include "stopwatch.h"

typedef struct recorder {
    profile *result;
    GHashTable *rows; /* by their keys */
    GArray *events;   /* of the current run */
    double time;
} recorder;

static void free_row(void *pointer) {
    profile_row *row = pointer;
    g_free(row->name);
    g_free(row->operator_name);
    g_free(row->backend);
    g_free(row->kernel);
    g_array_unref(row->times);
    g_free(row);
}

static profile_row *row_of(recorder *self, const ulna_layer *layer) {
    const ulna_shape *shape = &layer->outputs[0].shape;
    uint64_t bytes = ulna_layer_bytes(layer);
    g_autofree char *key =
        g_strdup_printf("%" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %s %s %s %s %s", bytes,
                        layer->multiply_adds, ulna_shape_format(shape).text, layer->backend,
                        layer->kernel, layer->operator_name, layer->name);
    profile_row *row = g_hash_table_lookup(self->rows, key);
    if (row)
        return row;
    row = g_new(profile_row, 1);
    *row = (profile_row){.name = g_strdup(layer->name),
                         .operator_name = g_strdup(layer->operator_name),
                         .backend = g_strdup(layer->backend),
                         .kernel = g_strdup(layer->kernel),
                         .shape = *shape,
                         .multiply_adds = layer->multiply_adds,
                         .bytes = bytes,
                         .times = g_array_new(false, true, sizeof(double))};
    g_ptr_array_add(self->result->rows, row);
    g_hash_table_insert(self->rows, g_steal_pointer(&key), row);
    return row;
}

static bool record(void *user, const ulna_layer *layer) {
    recorder *self = user;
    profile_row *row = row_of(self, layer);
    guint run = (guint)self->result->runs;
    g_array_set_size(row->times, run + 1);
    g_array_index(row->times, double, run) += (double)layer->nanoseconds;
    row->calls++;
    self->time += (double)layer->nanoseconds;
    profile_event event = {row, layer->nanoseconds};
    g_array_append_val(self->events, event);
    return true;
}

static int compare_rows(const void *first, const void *second) {
    double left = (*(const profile_row *const *)first)->time;
    double right = (*(const profile_row *const *)second)->time;
    return (left < right) - (left > right);
}

static void summarize(profile *result) {
    for (guint i = 0; i < result->rows->len; i++) {
        profile_row *row = result->rows->pdata[i];
        g_array_set_size(row->times, (guint)result->runs);
        ulna_cli_sort_times(row->times);
        row->time = ulna_cli_percentile(row->times, 0.5);
        row->calls /= (double)result->runs;
        result->time += row->time;
    }
    g_ptr_array_sort(result->rows, compare_rows);
}

bool ulna_cli_profile(const engine *model, const ulna_tensor *inputs, const schedule *plan,
                      profile *result, GError **error) {
    *result = (profile){.rows = g_ptr_array_new_with_free_func(free_row),
                        .events = g_array_new(false, false, sizeof(profile_event))};
    for (size_t i = 0; i < plan->warmup_runs; i++)
        if (!ulna_cli_engine_run(model, inputs, nullptr, nullptr, error))
            return false;
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    double least_time = INFINITY;
    double start = milliseconds_now();
    for (; ulna_cli_needs_another_run(plan, result->runs, milliseconds_now() - start);
         result->runs++) {
        g_autoptr(GArray) events = g_array_new(false, false, sizeof(profile_event));
        recorder run = {result, rows, events};
        if (!ulna_cli_engine_run(model, inputs, record, &run, error))
            return false;
        if (run.time < least_time) {
            least_time = run.time;
            g_array_unref(result->events);
            result->events = g_array_ref(events);
        }
    }
    summarize(result);
    return true;
}

void ulna_cli_profile_clear(profile *self) {
    g_clear_pointer(&self->rows, g_ptr_array_unref);
    g_clear_pointer(&self->events, g_array_unref);
}

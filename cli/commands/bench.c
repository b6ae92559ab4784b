/* ulna bench: measures a model's load time, latency and memory. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "job.h"
#include "placement.h"
#include "stopwatch.h"
#include "terminal.h"

enum { MOST_RUNS = 10000000, DEFAULT_WARMUP_RUNS = 3 };

/* Without --runs: for this long, but within these counts. */
enum { DEFAULT_MILLISECONDS = 2000, FEWEST_DEFAULT_RUNS = 5, MOST_DEFAULT_RUNS = 10000 };

typedef struct schedule {
    size_t warmup_runs;
    size_t runs; /* 0: decided by the clock */
} schedule;

/* Times are in milliseconds. */
typedef struct measurements {
    double first_result;
    GArray *latencies; /* of double, sorted */
    guint64 peak_bytes;
    placement layers;
} measurements;

static const struct {
    const char *name;
    double fraction;
} percentiles[] = {{"min", 0}, {"median", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};

static void clear_measurements(measurements *self) {
    g_clear_pointer(&self->latencies, g_array_unref);
    ulna_cli_placement_clear(&self->layers);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(measurements, clear_measurements)

static bool time_run(const job *work, double *milliseconds, GError **error) {
    double start = milliseconds_now();
    bool done = ulna_cli_engine_run(&work->model, work->inputs.tensors, NULL, NULL, error);
    *milliseconds = milliseconds_now() - start;
    return done;
}

static bool needs_another_run(const schedule *plan, size_t runs, double milliseconds) {
    if (plan->runs)
        return runs < plan->runs;
    return runs < FEWEST_DEFAULT_RUNS ||
           (runs < MOST_DEFAULT_RUNS && milliseconds < DEFAULT_MILLISECONDS);
}

static int compare_times(const void *first, const void *second) {
    double left = *(const double *)first;
    double right = *(const double *)second;
    return (left > right) - (left < right);
}

/* getrusage would count the parent's memory from before the exec. */
static bool read_peak_memory(guint64 *bytes, GError **error) {
    static const char key[] = "VmHWM:";
    g_autofree char *status = NULL;
    if (!g_file_get_contents("/proc/self/status", &status, NULL, error))
        return false;
    const char *line = strstr(status, key);
    if (!line)
        return ulna_cli_fail(error, "this system does not report peak memory");
    *bytes = g_ascii_strtoull(line + strlen(key), NULL, 10) * 1024;
    return true;
}

static bool measure(const job *work, const schedule *plan, measurements *result, GError **error) {
    result->latencies = g_array_new(false, false, sizeof(double));
    double latency = 0;
    if (!time_run(work, &latency, error))
        return false;
    result->first_result = work->load_milliseconds + latency;
    for (size_t i = 0; i < plan->warmup_runs; i++)
        if (!time_run(work, &latency, error))
            return false;

    double total = 0;
    while (needs_another_run(plan, result->latencies->len, total)) {
        if (!time_run(work, &latency, error))
            return false;
        g_array_append_val(result->latencies, latency);
        total += latency;
    }
    g_array_sort(result->latencies, compare_times);
    /* Watching the layers comes last, so that it costs the figures nothing. */
    return read_peak_memory(&result->peak_bytes, error) &&
           ulna_cli_run_placed(&work->model, work->inputs.tensors, &result->layers, error);
}

/* By nearest rank, so that each figure is a time that some run took. */
static double percentile(const GArray *sorted, double fraction) {
    guint rank = (guint)ceil(fraction * sorted->len);
    return g_array_index(sorted, double, rank ? rank - 1 : 0);
}

static void say_measurements(const job *work, const measurements *result) {
    g_autoptr(GString) latencies = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        g_string_append_printf(latencies, "%s%s %.4g", i ? ", " : "", percentiles[i].name,
                               percentile(result->latencies, percentiles[i].fraction));
    ulna_cli_say_inputs(&work->inputs);
    ulna_cli_say_placement(&work->model, &result->layers);
    ulna_cli_say("Load: %.2f ms", work->load_milliseconds);
    ulna_cli_say("First result: %.2f ms, the load included", result->first_result);
    ulna_cli_say("Latency in ms over %u runs: %s", result->latencies->len, latencies->str);
    ulna_cli_say("Peak memory: %.1f MiB", (double)result->peak_bytes / (1024 * 1024));
}

/* Names and paths are any bytes, and JSON holds only Unicode. */
static json_t *json_text(const char *bytes) {
    g_autofree char *text = g_utf8_make_valid(bytes, -1);
    return json_string(text);
}

static json_t *json_inputs(const input_set *inputs) {
    json_t *list = json_array();
    for (size_t i = 0; i < inputs->count; i++) {
        const ulna_tensor *tensor = &inputs->tensors[i];
        json_t *shape = json_array();
        for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape.dims[axis]));
        json_array_append_new(list,
                              json_pack("{s:o, s:s, s:o, s:o}", "name", json_text(tensor->name),
                                        "type", ulna_type_name(tensor->type), "shape", shape,
                                        "from", json_text(inputs->origins[i])));
    }
    return list;
}

static json_t *json_layers(const placement *layers) {
    json_t *counts = json_object();
    for (guint i = 0; i < layers->shares->len; i++) {
        const backend_share *share = &g_array_index(layers->shares, backend_share, i);
        json_object_set_new(counts, share->backend, json_integer((json_int_t)share->layers));
    }
    return counts;
}

static json_t *json_latencies(const GArray *sorted) {
    json_t *latencies = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        json_object_set_new(latencies, percentiles[i].name,
                            json_real(percentile(sorted, percentiles[i].fraction)));
    return latencies;
}

static void print_json(const job *work, const measurements *result) {
    const ulna_context *context = work->model.context;
    json_auto_t *report = json_object();
    json_object_set_new(report, "model", json_text(work->path));
    json_object_set_new(report, "inputs", json_inputs(&work->inputs));
    json_object_set_new(report, "instruction_set",
                        json_string(ulna_context_instruction_set(context)));
    json_object_set_new(report, "threads", json_integer((json_int_t)ulna_context_threads(context)));
    json_object_set_new(report, "layers", json_layers(&result->layers));
    json_object_set_new(report, "load_ms", json_real(work->load_milliseconds));
    json_object_set_new(report, "first_result_ms", json_real(result->first_result));
    json_object_set_new(report, "runs", json_integer(result->latencies->len));
    json_object_set_new(report, "latency_ms", json_latencies(result->latencies));
    json_object_set_new(report, "peak_memory_bytes", json_integer((json_int_t)result->peak_bytes));
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
}

static bool bench(const char *const *words, GError **error) {
    g_auto(GStrv) runs = NULL;
    g_auto(GStrv) warmup_runs = NULL;
    int wants_json = 0;
    struct poptOption options[] = {
        {"runs", 0, POPT_ARG_ARGV, &runs, 0, "runs to time; by default as many as take 2 seconds",
         "N"},
        {"warmup", 0, POPT_ARG_ARGV, &warmup_runs, 0,
         "untimed runs after the first one; by default 3", "N"},
        {"json", 0, POPT_ARG_NONE, &wants_json, 0, "print the results as JSON"},
        POPT_TABLEEND,
    };
    g_auto(job) work = {0};
    g_auto(measurements) result = {0};
    schedule plan = {.warmup_runs = DEFAULT_WARMUP_RUNS};
    if (!ulna_cli_job_parse(&work, &ulna_cli_bench_command, words, options, error) ||
        !ulna_cli_whole_number("--runs", runs, 1, MOST_RUNS, &plan.runs, error) ||
        !ulna_cli_whole_number("--warmup", warmup_runs, 0, MOST_RUNS, &plan.warmup_runs, error) ||
        !ulna_cli_job_prepare(&work, error) || !measure(&work, &plan, &result, error))
        return false;
    if (wants_json)
        print_json(&work, &result);
    else
        say_measurements(&work, &result);
    return true;
}

const command ulna_cli_bench_command = {
    .name = "bench",
    .summary = "Measure a model's load time, latency and memory",
    .examples = "  ulna bench mobilenet.tflite --threads 1\n"
                "  ulna bench detector.onnx --shape image=1x3x320x320 --runs 100 --json\n",
    .main = bench,
};

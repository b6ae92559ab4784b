/* ulna bench: measures a model's load time, latency and memory. */
#include <string.h>

#include "job.h"
#include "placement.h"
#include "progress.h"
#include "stopwatch.h"
#include "terminal.h"
#include "timing.h"

static const struct {
    const char *name;
    double fraction;
} percentiles[] = {{"min", 0}, {"median", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};

static bool time_run(const job *work, double *milliseconds, GError **error) {
    double start = milliseconds_now();
    bool done = ulna_cli_engine_run(&work->model, work->inputs.tensors, nullptr, nullptr, error);
    *milliseconds = milliseconds_now() - start;
    return done;
}

/* getrusage would count the parent's memory from before the exec. */
static bool read_peak_memory(guint64 *bytes, GError **error) {
    static const char key[] = "VmHWM:";
    g_autofree char *status = nullptr;
    if (!g_file_get_contents("/proc/self/status", &status, nullptr, error))
        return false;
    const char *line = strstr(status, key);
    if (!line)
        return ulna_cli_fail(error, "this system does not report peak memory");
    *bytes = g_ascii_strtoull(line + strlen(key), nullptr, 10) * 1024;
    return true;
}

static bool time_runs(const job *work, const schedule *plan, GArray *latencies, GError **error) {
    double latency = 0;
    for (size_t i = 0; i < plan->warmup_runs; i++) {
        ulna_cli_progress("Warming up", i, plan->warmup_runs);
        if (!time_run(work, &latency, error))
            return false;
    }
    for (double total = 0; ulna_cli_needs_another_run(plan, latencies->len, total);) {
        if (!time_run(work, &latency, error))
            return false;
        g_array_append_val(latencies, latency);
        total += latency;
    }
    ulna_cli_sort_times(latencies);
    return true;
}

static void report_latencies(const GArray *sorted, json_t *report) {
    g_autoptr(GString) text = g_string_new(nullptr);
    json_t *figures = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++) {
        double latency = ulna_cli_percentile(sorted, percentiles[i].fraction);
        g_string_append_printf(text, "%s%s %.4g", i ? ", " : "", percentiles[i].name, latency);
        json_object_set_new(figures, percentiles[i].name, json_real(latency));
    }
    ulna_cli_say("Latency in ms over %u runs: %s", sorted->len, text->str);
    json_object_set_new(report, "runs", json_integer(sorted->len));
    json_object_set_new(report, "latency_ms", figures);
}

static bool measure(job *work, const schedule *plan, bool is_on_device, json_t *report,
                    GError **error) {
    g_autoptr(GArray) latencies = g_array_new(false, false, sizeof(double));
    json_auto_t *counts = json_object();
    const ulna_tensor *inputs = work->inputs.tensors;
    double first_run = 0;
    guint64 peak_bytes = 0;
    ulna_cli_progress("Running", 0, 0);
    /* Watching the layers comes last, so that it costs the figures nothing. */
    if (!time_run(work, &first_run, error) ||
        (is_on_device && !ulna_cli_engine_move_to_device(&work->model, inputs, error)) ||
        !time_runs(work, plan, latencies, error) || !read_peak_memory(&peak_bytes, error) ||
        !ulna_cli_run_placed(&work->model, inputs, counts, nullptr, nullptr, error))
        return false;

    double first_result = work->load_milliseconds + first_run;
    ulna_cli_report_placement(&work->model, counts, report);
    ulna_cli_say("Load: %.2f ms", work->load_milliseconds);
    ulna_cli_say("First result: %.2f ms, the load included", first_result);
    json_object_set_new(report, "load_ms", json_real(work->load_milliseconds));
    json_object_set_new(report, "first_result_ms", json_real(first_result));
    report_latencies(latencies, report);
    ulna_cli_say("Peak memory: %.1f MiB", (double)peak_bytes / (1024 * 1024));
    json_object_set_new(report, "peak_memory_bytes", ulna_cli_json_count(peak_bytes));
    return true;
}

static bool bench(const char *const *words, json_t *report, GError **error) {
    g_auto(schedule) plan = {};
    int is_on_device = 0;
    struct poptOption options[] = {
        {"on-device", 0, POPT_ARG_NONE, &is_on_device, 0,
         "with opencl, keep the timed runs' inputs and outputs on the device"},
        ulna_cli_schedule_options(&plan),
        POPT_TABLEEND,
    };
    g_auto(job) work = {};
    return ulna_cli_job_parse(&work, &ulna_cli_bench_command, words, options, error) &&
           ulna_cli_schedule_read(&plan, error) && ulna_cli_job_prepare(&work, report, error) &&
           measure(&work, &plan, is_on_device, report, error);
}

const command ulna_cli_bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .summary = "Measure a model's load time, latency and memory",
    .examples = "  ulna bench mobilenet.tflite --threads 1\n"
                "  ulna bench detector.onnx --shape image=1x3x320x320 --runs 100 --json\n"
                "  ulna bench mobilenet.tflite --backends opencl --precision fp16 --tune rapid\n",
    .main = bench,
};

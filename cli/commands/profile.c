/* ulna profile: the time and rate of each layer, as a table and as a trace. */
#include "job.h"
#include "placement.h"
#include "profiler.h"
#include "terminal.h"

enum { DEFAULT_ROWS = 25 };

/* What a row is, whether in the table or in the trace. */
static json_t *json_step(const profile_row *row) {
    return json_pack("{s:o, s:o, s:s, s:o, s:s, s:o, s:o}", "name", ulna_cli_json_text(row->name),
                     "operator", ulna_cli_json_text(row->operator_name), "backend", row->backend,
                     "kernel", ulna_cli_json_text(row->kernel), "output",
                     ulna_shape_format(&row->shape).text, "multiply_adds",
                     ulna_cli_json_count(row->multiply_adds), "bytes",
                     ulna_cli_json_count(row->bytes));
}

/* Billions a second, of something that each call does so many of. */
static double rate_of(const profile_row *row, uint64_t count) {
    return row->time > 0 ? (double)count * row->calls / row->time : 0;
}

static json_t *json_row(const profile_row *row) {
    json_t *entry = json_step(row);
    json_object_update_new(entry, json_pack("{s:f, s:f, s:f, s:f}", "calls", row->calls, "time_ms",
                                            row->time / 1e6, "gflops",
                                            rate_of(row, 2 * row->multiply_adds),
                                            "gigabytes_per_second", rate_of(row, row->bytes)));
    return entry;
}

static void say_table(const profile *result, guint shown) {
    int operator_width = ulna_cli_widen(0, "operator");
    int kernel_width = ulna_cli_widen(0, "kernel");
    for (guint i = 0; i < shown; i++) {
        const profile_row *row = result->rows->pdata[i];
        operator_width = ulna_cli_widen(operator_width, row->operator_name);
        kernel_width = ulna_cli_widen(kernel_width, row->kernel);
    }
    ulna_cli_say("%9s %6s %8s %10s %6s  %-9s %-*s  %-*s  %s", "ms", "share", "GFLOP/s", "bytes",
                 "GB/s", "back end", operator_width, "operator", kernel_width, "kernel", "layer");
    double rest = result->time;
    for (guint i = 0; i < shown; i++) {
        const profile_row *row = result->rows->pdata[i];
        g_autofree char *name = ulna_cli_shorten(row->name);
        g_autofree char *calls = g_strdup_printf(" (%g calls)", row->calls);
        g_autofree char *flops = g_strdup_printf("%.1f", rate_of(row, 2 * row->multiply_adds));
        ulna_cli_say("%9.4f %5.1f%% %8s %10s %6.1f  %-9s %-*s  %-*s  %s%s", row->time / 1e6,
                     100 * row->time / MAX(result->time, 1), row->multiply_adds ? flops : "-",
                     ulna_cli_format_size(row->bytes).text, rate_of(row, row->bytes), row->backend,
                     operator_width, row->operator_name, kernel_width, row->kernel, name,
                     row->calls == 1 ? "" : calls);
        rest -= row->time;
    }
    if (shown < result->rows->len)
        ulna_cli_say("%9.4f %5.1f%%  in %u more layer%s; see --top", rest / 1e6,
                     100 * rest / MAX(result->time, 1), result->rows->len - shown,
                     result->rows->len - shown == 1 ? "" : "s");
}

static void report_profile(const profile *result, size_t top, json_t *report) {
    say_table(result, top ? (guint)MIN(top, result->rows->len) : result->rows->len);
    json_t *steps = ulna_cli_json_list(report, "steps");
    double multiply_adds = 0;
    for (guint i = 0; i < result->rows->len; i++) {
        const profile_row *row = result->rows->pdata[i];
        json_array_append_new(steps, json_row(row));
        multiply_adds += (double)row->multiply_adds * row->calls;
    }
    ulna_cli_say("Total: %.4f ms at %.1f GFLOP/s, from each layer's median over %zu runs",
                 result->time / 1e6, 2 * multiply_adds / MAX(result->time, 1), result->runs);
    json_object_set_new(report, "runs", ulna_cli_json_count(result->runs));
    json_object_set_new(report, "total_ms", json_real(result->time / 1e6));
}

/* The number of a back end's track, which is declared when it is first used. */
static json_t *track_of(const char *backend, json_t *tracks, json_t *events) {
    if (!json_object_get(tracks, backend)) {
        json_object_set_new(tracks, backend, ulna_cli_json_count(json_object_size(tracks) + 1));
        json_array_append_new(events,
                              json_pack("{s:s, s:s, s:i, s:O, s:{s:s}}", "ph", "M", "name",
                                        "thread_name", "pid", 1, "tid",
                                        json_object_get(tracks, backend), "args", "name", backend));
    }
    return json_object_get(tracks, backend);
}

/* In Chrome's trace event format, whose times are microseconds. The steps are laid end to end,
 * which leaves out the time that watching them took. */
static bool save_trace(const profile *result, const char *model, const char *path, GError **error) {
    json_auto_t *trace = json_pack("{s:s}", "displayTimeUnit", "ns");
    json_auto_t *tracks = json_object();
    json_t *events = ulna_cli_json_list(trace, "traceEvents");
    json_array_append_new(events,
                          json_pack("{s:s, s:s, s:i, s:{s:o}}", "ph", "M", "name", "process_name",
                                    "pid", 1, "args", "name", ulna_cli_json_text(model)));
    uint64_t start = 0;
    for (guint i = 0; i < result->events->len; i++) {
        const profile_event *event = &g_array_index(result->events, profile_event, i);
        const profile_row *row = event->row;
        json_t *track = track_of(row->backend, tracks, events);
        json_array_append_new(
            events, json_pack("{s:s, s:o, s:o, s:i, s:O, s:f, s:f, s:o}", "ph", "X", "name",
                              ulna_cli_json_text(*row->name ? row->name : row->operator_name),
                              "cat", ulna_cli_json_text(row->operator_name), "pid", 1, "tid", track,
                              "ts", (double)start / 1e3, "dur", (double)event->time / 1e3, "args",
                              json_step(row)));
        start += event->time;
    }
    if (!ulna_cli_json_save(trace, path, error))
        return false;
    ulna_cli_say("Wrote %s, the fastest run; Perfetto opens it", path);
    return true;
}

static bool profile_layers(const char *const *words, json_t *report, GError **error) {
    g_auto(schedule) plan = {};
    g_auto(GStrv) traces = nullptr;
    g_auto(GStrv) tops = nullptr;
    struct poptOption options[] = {
        {"trace", 0, POPT_ARG_ARGV, &traces, 0, "write a trace that Perfetto opens", "FILE.json"},
        {"top", 0, POPT_ARG_ARGV, &tops, 0, "how many layers to show: 25 by default, 0 for all",
         "N"},
        ulna_cli_schedule_options(&plan),
        POPT_TABLEEND,
    };
    g_auto(job) work = {};
    size_t top = DEFAULT_ROWS;
    if (!ulna_cli_job_parse(&work, &ulna_cli_profile_command, words, options, error) ||
        !ulna_cli_schedule_read(&plan, error) ||
        !ulna_cli_whole_number("--top", tops, 0, G_MAXINT, &top, error))
        return false;
    const char *trace = ulna_cli_last(traces);
    if (trace && !g_str_has_suffix(trace, ".json"))
        return ulna_cli_fail_usage(error, "--trace takes a name that ends in .json, not \"%s\"",
                                   trace);

    json_auto_t *counts = json_object();
    g_auto(profile) result = {};
    if (!ulna_cli_job_prepare(&work, report, error) ||
        !ulna_cli_run_placed(&work.model, work.inputs.tensors, counts, nullptr, nullptr, error) ||
        !ulna_cli_profile(&work.model, work.inputs.tensors, &plan, &result, error))
        return false;
    ulna_cli_report_placement(&work.model, counts, report);
    report_profile(&result, top, report);
    return !trace || save_trace(&result, work.path, trace, error);
}

const command ulna_cli_profile_command = {
    .name = "profile",
    .operands = "MODEL",
    .summary = "Time each layer, and write a trace",
    .examples = "  ulna profile mobilenet.tflite --threads 1\n"
                "  ulna profile model.onnx --trace trace.json\n"
                "  ulna profile model.onnx --disable-rewrites fuse-layers --top 0\n",
    .main = profile_layers,
};

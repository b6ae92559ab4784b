/* ulna inspect: what a model takes, holds and needs, and where each of its layers runs. */
#include <string.h>

#include "description.h"
#include "drawing.h"
#include "job.h"
#include "meter.h"
#include "progress.h"
#include "terminal.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ulna_plan, ulna_plan_free)

typedef struct inspection {
    job *work;
    const memory_meter *meter;
    const char *original_path;
    const char *rewritten_path;
    bool may_run;
    json_t *report;
} inspection;

/* The table of layers shows each fallback, so those warnings would only repeat it. */
static void log_other_warnings(void *user, ulna_log_level level, const char *message) {
    if (!g_str_has_prefix(message, "node '"))
        ulna_cli_log_warning(user, level, message);
}

static bool draw_original(const inspection *self, GError **error) {
    const engine *model = &self->work->model;
    g_autoptr(ulna_report) graph = nullptr;
    ulna_error failure;
    return !self->original_path ||
           (ulna_cli_check(
                ulna_model_report(model->model, model->signature_index, &graph, &failure), &failure,
                error) &&
            ulna_cli_save_drawing(graph->dot, self->original_path, error));
}

/* A model that does not load has no graph but its file's. */
static bool draw_survey(const inspection *self, const ulna_survey *survey, GError **error) {
    if (self->original_path || self->rewritten_path)
        ulna_cli_say("Drawing the file's own layers, with the missing operators in red");
    return ulna_cli_save_drawing(survey->dot, self->original_path, error) &&
           ulna_cli_save_drawing(survey->dot, self->rewritten_path, error);
}

/* One run shows what no reckoning could: the packed weights, the fusions and each kernel's scratch.
 * The session is then freed, to see how much was its own. */
static bool measure_memory(const inspection *self, size_t file_size, GError **error) {
    engine *model = &self->work->model;
    ulna_cli_progress("Running", 0, 0);
    if (!ulna_cli_engine_run(model, self->work->inputs.tensors, nullptr, nullptr, error))
        return false;
    size_t with_session = self->meter->held;
    g_clear_pointer(&model->session, ulna_session_free);
    size_t shared = self->meter->held;
    json_object_set_new(self->report, "memory",
                        json_pack("{s:o, s:o, s:o, s:o}", "mapped_bytes",
                                  ulna_cli_json_count(file_size), "plan_bytes",
                                  ulna_cli_json_count(shared), "session_bytes",
                                  ulna_cli_json_count(with_session - shared), "peak_bytes",
                                  ulna_cli_json_count(self->meter->peak)));
    return true;
}

static short_text size_in(const json_t *memory, const char *key) {
    return ulna_cli_format_size((uint64_t)json_integer_value(json_object_get(memory, key)));
}

static void say_memory(const inspection *self, const GError *obstacle) {
    const json_t *memory = json_object_get(self->report, "memory");
    if (memory)
        ulna_cli_say("Memory: %s for the plan and %s for each session, %s at the peak; the file is "
                     "mapped besides%s",
                     size_in(memory, "plan_bytes").text, size_in(memory, "session_bytes").text,
                     size_in(memory, "peak_bytes").text,
                     ulna_plan_device(self->work->model.plan) ? ", and the device's is not counted"
                                                              : "");
    else if (obstacle)
        ulna_cli_say("Memory: not measured; give --input, as seeded data fails: %s",
                     obstacle->message);
}

/* A plan for the inputs' own shapes, or null if the engine's has them already or they do not suit.
 */
static ulna_plan *plan_for_inputs(const job *work) {
    g_autoptr(GString) shapes = g_string_new(nullptr);
    bool is_open = false;
    for (size_t i = 0; i < work->inputs.count; i++) {
        ulna_shape_text shape = ulna_shape_format(&work->inputs.tensors[i].shape);
        is_open |= strcmp(shape.text,
                          ulna_shape_format(&work->model.signature->inputs[i].shape).text) != 0;
        g_string_append_printf(shapes, " %s", shape.text);
    }
    ulna_plan_options options = work->model.settings.plan;
    options.input_shapes = work->inputs.tensors;
    options.input_shape_count = work->inputs.count;
    ulna_plan *plan = nullptr;
    if (is_open && ulna_plan_create(work->model.model, &options, &plan, nullptr) == ULNA_OK)
        ulna_cli_say("What follows is for inputs of%s; see --shape.", shapes->str);
    return plan;
}

static bool describe_plan(const inspection *self, size_t file_size, GError **error) {
    job *work = self->work;
    /* Seeded data may not suit a model, which is no fault of the model's or the user's. */
    g_autoptr(GError) obstacle = nullptr;
    GError **input_error = work->inputs.options.files ? error : &obstacle;
    bool has_inputs = ulna_cli_inputs_read(&work->inputs, work->model.signature, input_error);
    if (has_inputs && self->may_run)
        measure_memory(self, file_size, input_error);
    if (*error)
        return false;

    g_autoptr(ulna_plan) settled = has_inputs ? plan_for_inputs(work) : nullptr;
    g_autoptr(ulna_report) graph = nullptr;
    ulna_error failure;
    if (!ulna_cli_check(ulna_plan_report(settled ? settled : work->model.plan,
                                         work->model.signature_index, &graph, &failure),
                        &failure, error))
        return false;
    ulna_cli_report_nodes(&work->model, graph, self->report);
    say_memory(self, obstacle);
    return ulna_cli_save_drawing(graph->dot, self->rewritten_path, error);
}

static bool describe(const inspection *self, GError **error) {
    const char *path = self->work->path;
    engine *model = &self->work->model;
    g_autoptr(ulna_survey) survey = nullptr;
    ulna_error failure;
    json_object_set_new(self->report, "model", ulna_cli_json_text(path));
    if (!ulna_cli_check(ulna_survey_file(nullptr, path, &survey, &failure), &failure, error))
        return false;
    ulna_cli_say("Model %s: %s, %s", path, survey->format,
                 ulna_cli_format_size(survey->file_size).text);
    json_object_set_new(self->report, "format", json_string(survey->format));
    json_object_set_new(self->report, "file_bytes", ulna_cli_json_count(survey->file_size));

    g_autoptr(GError) refusal = nullptr;
    bool is_planned =
        ulna_cli_engine_load(model, path, &refusal) && ulna_cli_engine_plan(model, &refusal);
    if (model->model)
        ulna_cli_report_signatures(model, self->report);
    else
        ulna_cli_report_declared_ports(survey, self->report);
    ulna_cli_report_operators(survey, self->report);
    if (!(model->model ? draw_original(self, error) : draw_survey(self, survey, error)))
        return false;
    if (!is_planned)
        return ulna_cli_fail(error, "%s%s", refusal->message,
                             self->rewritten_path && model->model
                                 ? "\nso the graph after rewriting was not drawn"
                                 : "");
    return describe_plan(self, survey->file_size, error);
}

static bool inspect(const char *const *words, json_t *report, GError **error) {
    g_auto(GStrv) rewritten_paths = nullptr;
    g_auto(GStrv) original_paths = nullptr;
    int must_not_run = 0;
    struct poptOption options[] = {
        {"graph", 0, POPT_ARG_ARGV, &rewritten_paths, 0,
         "draw the graph after rewriting, coloured by back end", "FILE.svg|FILE.dot"},
        {"original-graph", 0, POPT_ARG_ARGV, &original_paths, 0, "draw it before rewriting",
         "FILE.svg|FILE.dot"},
        {"no-run", 0, POPT_ARG_NONE, &must_not_run, 0,
         "leave out the one run that measures memory"},
        POPT_TABLEEND,
    };
    memory_meter meter = {};
    g_auto(job) work = {.model.settings.context = {.allocator = ulna_cli_metered_allocator(&meter),
                                                   .log = log_other_warnings}};
    if (!ulna_cli_job_parse(&work, &ulna_cli_inspect_command, words, options, error))
        return false;
    const inspection self = {
        &work,         &meter, ulna_cli_last(original_paths), ulna_cli_last(rewritten_paths),
        !must_not_run, report};
    if (self.original_path && g_strcmp0(self.original_path, self.rewritten_path) == 0)
        return ulna_cli_fail_usage(error, "the two graphs need a file each");
    return ulna_cli_check_drawing_path("--graph", self.rewritten_path, error) &&
           ulna_cli_check_drawing_path("--original-graph", self.original_path, error) &&
           describe(&self, error);
}

const command ulna_cli_inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "Describe a model, say where each layer runs and why, and draw its graph",
    .examples = "  ulna inspect mobilenet.tflite\n"
                "  ulna inspect model.onnx --original-graph before.svg --graph after.svg\n"
                "  ulna inspect model.onnx --backends opencl --json\n",
    .main = inspect,
};

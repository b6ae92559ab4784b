/* ulna compare: two back ends or precisions, layer by layer. */
#include <ulna/compare.h>

#include "job.h"
#include "progress.h"
#include "tensors.h"
#include "terminal.h"

/* The findings are descriptions, each of the first tensor that showed the thing. */
typedef struct findings {
    json_t *layers;
    json_t *outputs;
    json_t *report;
    json_t *inherited; /* the entry that `divergence` describes */
    size_t unmatched_count;
    bool has_wrong_output;
    char *own_divergence; /* with the baseline's inputs */
    char *divergence;     /* in a whole run */
    char *nan;
} findings;

static void clear_findings(findings *self) {
    g_free(self->own_divergence);
    g_free(self->divergence);
    g_free(self->nan);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(findings, clear_findings)

static short_text format_deviation(const ulna_deviation *deviation) {
    short_text result = {"- "};
    char mark = deviation->diverges ? '!' : ' ';
    if (deviation->nan_count)
        g_snprintf(result.text, sizeof result.text, "%zu NaN%c", deviation->nan_count, mark);
    else if (deviation->steps > 0)
        g_snprintf(result.text, sizeof result.text, "%g step%s%c", deviation->steps,
                   deviation->steps == 1 ? "" : "s", mark);
    else if (deviation->largest > G_MAXDOUBLE)
        g_snprintf(result.text, sizeof result.text, "infinite%c", mark);
    else if (deviation->is_measured)
        g_snprintf(result.text, sizeof result.text, deviation->largest > 0 ? "%.1e%c" : "%g%c",
                   deviation->relative, mark);
    return result;
}

static json_t *json_deviation(const ulna_deviation *deviation) {
    if (!deviation->is_measured)
        return json_null();
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:b}", "relative", ulna_cli_json_real(deviation->relative), "largest",
        ulna_cli_json_real(deviation->largest), "steps", ulna_cli_json_real(deviation->steps),
        "nan_count", ulna_cli_json_count(deviation->nan_count), "diverges", deviation->diverges);
}

static json_t *json_difference(const ulna_difference *difference) {
    json_t *entry = json_pack("{s:o, s:o, s:o, s:o}", "name", ulna_cli_json_text(difference->name),
                              "tensor", ulna_cli_json_tensor(&difference->tensor), "end_to_end",
                              json_deviation(&difference->end_to_end), "baseline_nan_count",
                              ulna_cli_json_count(difference->baseline_nan_count));
    if (difference->backend)
        json_object_update_new(entry, json_pack("{s:o, s:s, s:o, s:o}", "operator",
                                                ulna_cli_json_text(difference->operator_name),
                                                "backend", difference->backend, "kernel",
                                                ulna_cli_json_text(difference->kernel), "isolated",
                                                json_deviation(&difference->isolated)));
    return entry;
}

static char *describe(const ulna_difference *difference, const char *remark) {
    if (!difference->backend)
        return g_strdup_printf("output \"%s\"%s", difference->name, remark);
    return g_strdup_printf("layer \"%s\" (%s, kernel %s on %s)%s", difference->name,
                           difference->operator_name, difference->kernel, difference->backend,
                           remark);
}

static const char *nan_side(const ulna_difference *difference) {
    bool is_in_candidate = difference->end_to_end.nan_count || difference->isolated.nan_count;
    if (difference->baseline_nan_count)
        return is_in_candidate ? ", on both sides" : ", in the baseline only";
    return is_in_candidate ? ", in the candidate only" : nullptr;
}

static void note_findings(findings *self, const ulna_difference *difference, json_t *entry) {
    if (!self->own_divergence && difference->isolated.diverges) {
        self->own_divergence = describe(difference, ", even with the baseline's inputs");
        json_object_set(self->report, "first_divergence", entry);
    }
    if (!self->divergence && difference->end_to_end.diverges) {
        self->divergence = describe(difference, ", where smaller errors have added up");
        self->inherited = entry;
    }
    /* The bound on a whole run is one for its outputs; a tensor on the way may pass it. */
    self->has_wrong_output |= !difference->backend && difference->end_to_end.diverges;
    if (self->has_wrong_output && !self->own_divergence)
        json_object_set(self->report, "first_divergence", self->inherited);
    if (!self->nan && nan_side(difference)) {
        self->nan = describe(difference, nan_side(difference));
        json_object_set(self->report, "first_nan", entry);
    }
    self->unmatched_count += difference->backend && !difference->isolated.is_measured;
}

#define ROW "%12s %12s  %-9s %-18s %s"

static bool on_difference(void *user, const ulna_difference *difference) {
    findings *self = user;
    bool is_layer = difference->backend != nullptr;
    if (json_array_size(self->layers) + json_array_size(self->outputs) == 0)
        ulna_cli_say(ROW, "end to end ", "isolated ", "back end", "operator", "layer");
    g_autofree char *name = ulna_cli_shorten(difference->name);
    ulna_cli_say(ROW, format_deviation(&difference->end_to_end).text,
                 format_deviation(&difference->isolated).text, is_layer ? difference->backend : "",
                 is_layer ? difference->operator_name : "(output)", name);
    json_t *entry = json_difference(difference);
    json_array_append_new(is_layer ? self->layers : self->outputs, entry);
    note_findings(self, difference, entry);
    return true;
}

static bool conclude(const findings *found, GError **error) {
    ulna_cli_say(
        "Floats show their relative error, and integers their largest; ! is past the bound.");
    if (found->unmatched_count)
        ulna_cli_say("%zu tensors had no counterpart, as the two runs took different paths.",
                     found->unmatched_count);
    const char *inherited = found->has_wrong_output ? found->divergence : nullptr;
    const char *divergence = found->own_divergence ? found->own_divergence : inherited;
    if (divergence && found->nan)
        return ulna_cli_fail(error, "the first divergence is at %s\nthe first NaN is at %s",
                             divergence, found->nan);
    if (divergence || found->nan)
        return ulna_cli_fail(error, "the first %s is at %s", divergence ? "divergence" : "NaN",
                             divergence ? divergence : found->nan);
    ulna_cli_say("They agree, and no NaN arose.");
    return true;
}

static ulna_status search(const job *work, ulna_compare_options options, findings *found,
                          ulna_error *failure) {
    found->layers = ulna_cli_json_list(found->report, "layers");
    found->outputs = ulna_cli_json_list(found->report, "outputs");
    options.signature = work->model.signature_index;
    options.on_difference = on_difference;
    options.user = found;
    ulna_cli_progress("Comparing", 0, 0);
    return ulna_compare(work->model.model, work->inputs.tensors, work->inputs.count, &options,
                        failure);
}

static void prefer(char **finding, char **closer, const char *key, json_t *report, json_t *other) {
    if (*finding && *closer) {
        g_free(*finding);
        *finding = g_steal_pointer(closer);
        json_object_set(report, key, json_object_get(other, key));
    }
}

/* A fused step has the name of only one of its layers, so a fault is sought again with them apart.
 * If it then goes away, the fused kernel is to blame and keeps it. */
static void look_closer(const job *work, ulna_compare_options options, findings *found) {
    ulna_plan_options plan = *options.candidate;
    g_autofree char *disabled = g_strconcat("fuse-layers,", plan.disabled_rewrites, nullptr);
    plan.disabled_rewrites = disabled;
    options.candidate = &plan;
    json_auto_t *report = json_object();
    g_auto(findings) closer = {.report = report};
    bool was_silent = ulna_cli_is_silent;
    ulna_cli_is_silent = true;
    search(work, options, &closer, nullptr);
    ulna_cli_is_silent = was_silent;
    prefer(&found->own_divergence, &closer.own_divergence, "first_divergence", found->report,
           report);
    prefer(&found->nan, &closer.nan, "first_nan", found->report, report);
}

static char *find_nan_input(const input_set *inputs, json_t *report) {
    for (size_t i = 0; i < inputs->count; i++) {
        if (ulna_cli_summarize(&inputs->tensors[i]).nan_count) {
            json_object_set_new(report, "first_nan", ulna_cli_json_tensor(&inputs->tensors[i]));
            return g_strdup_printf("input \"%s\"", inputs->tensors[i].name);
        }
    }
    return nullptr;
}

static bool compare_sides(const job *work, ulna_compare_options options, json_t *report,
                          GError **error) {
    const ulna_plan_options *plan = options.candidate;
    const char *backends = plan->backends ? plan->backends : "cpu";
    const char *precision = ulna_precision_name(plan->precision);
    const char *baseline_precision = ulna_precision_name(options.baseline_precision);
    ulna_cli_say("Candidate: %s at %s. Baseline: %s at %s.", backends, precision,
                 options.baseline_backends, baseline_precision);
    json_object_update_new(
        report, json_pack("{s:{s:o, s:s}, s:{s:o, s:s}, s:n, s:n}", "candidate", "backends",
                          ulna_cli_json_text(backends), "precision", precision, "baseline",
                          "backends", ulna_cli_json_text(options.baseline_backends), "precision",
                          baseline_precision, "first_divergence", "first_nan"));
    g_auto(findings) found = {.report = report};
    ulna_error failure;
    if (!ulna_cli_check(search(work, options, &found, &failure), &failure, error))
        return false;
    if (found.own_divergence || found.nan)
        look_closer(work, options, &found);
    char *nan_input = find_nan_input(&work->inputs, report);
    if (nan_input) {
        g_free(found.nan);
        found.nan = nan_input;
    }
    return conclude(&found, error);
}

static bool compare(const char *const *words, json_t *report, GError **error) {
    g_auto(GStrv) baselines = nullptr;
    g_auto(GStrv) precisions = nullptr;
    g_auto(GStrv) tolerances = nullptr;
    struct poptOption table[] = {
        {"baseline", 0, POPT_ARG_ARGV, &baselines, 0,
         "the back ends to hold --backends against; by default reference", "LIST"},
        {"baseline-precision", 0, POPT_ARG_ARGV, &precisions, 0,
         "the precision to hold --precision against; by default fp32", "P"},
        {"tolerance", 0, POPT_ARG_ARGV, &tolerances, 0,
         "the relative error that floats may have; by default Ulna's own bounds", "R"},
        POPT_TABLEEND,
    };
    g_auto(job) work = {};
    if (!ulna_cli_job_parse(&work, &ulna_cli_compare_command, words, table, error))
        return false;
    ulna_compare_options options = {.size = sizeof options,
                                    .candidate = &work.model.settings.plan,
                                    .baseline_backends =
                                        baselines ? ulna_cli_last(baselines) : "reference"};
    const char *tolerance = ulna_cli_last(tolerances);
    if (tolerance &&
        !(ulna_cli_parse_reals(tolerance, &options.tolerance, 1) && options.tolerance > 0))
        return ulna_cli_fail_usage(error, "--tolerance takes a number above zero, not \"%s\"",
                                   tolerance);
    return ulna_cli_precision("--baseline-precision", precisions, &options.baseline_precision,
                              error) &&
           ulna_cli_job_prepare(&work, report, error) &&
           compare_sides(&work, options, report, error);
}

const command ulna_cli_compare_command = {
    .name = "compare",
    .operands = "MODEL",
    .summary = "Compare two back ends or precisions, and name the first layer to diverge",
    .examples = "  ulna compare mobilenet.tflite --input photo.jpg\n"
                "  ulna compare model.onnx --backends opencl --precision fp16 --baseline cpu\n",
    .main = compare,
};

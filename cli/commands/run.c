/* ulna run: runs a model once, and shows or saves its outputs. */
#include "files/labels.h"
#include "job.h"
#include "placement.h"
#include "results.h"
#include "saving.h"
#include "stopwatch.h"
#include "terminal.h"

static bool dump_layer(void *dump, const ulna_layer *layer) {
    return ulna_cli_dump_layer(dump, layer);
}

static bool run_once(const job *work, const char *dump_folder, json_t *report, GError **error) {
    tensor_dump dump;
    if (dump_folder && !ulna_cli_dump_open(&dump, dump_folder, error))
        return false;
    json_auto_t *counts = json_object();
    double start = milliseconds_now();
    bool done = ulna_cli_run_placed(&work->model, work->inputs.tensors, counts,
                                    dump_folder ? dump_layer : nullptr, &dump, error);
    double run_milliseconds = milliseconds_now() - start;
    if ((dump_folder && !ulna_cli_dump_close(&dump, error)) || !done)
        return false;
    ulna_cli_report_placement(&work->model, counts, report);
    ulna_cli_say("Time: %.2f ms to load, %.2f ms for this first run", work->load_milliseconds,
                 run_milliseconds);
    json_object_set_new(report, "load_ms", json_real(work->load_milliseconds));
    json_object_set_new(report, "run_ms", json_real(run_milliseconds));
    ulna_cli_report_outputs(work->model.session, report);
    return true;
}

static bool parse_range(const char *text, pixel_range *range, GError **error) {
    double ends[2];
    if (ulna_cli_parse_reals(text, ends, G_N_ELEMENTS(ends)) != 2 || ends[0] == ends[1])
        return ulna_cli_fail_usage(
            error, "--png-range takes two different numbers, as in 0,255, not \"%s\"", text);
    *range = (pixel_range){ends[0], ends[1]};
    return true;
}

static bool check_folders(const output_files *files, const char *dump_folder, GError **error) {
    if (files->folder && !*files->folder)
        return ulna_cli_fail_usage(error, "--output takes a folder's name");
    if (dump_folder && !*dump_folder)
        return ulna_cli_fail_usage(error, "--dump takes a folder's name");
    return files->folder || !files->has_pictures ||
           ulna_cli_fail_usage(error, "pictures are written beside the outputs, so give --output");
}

static bool run(const char *const *words, json_t *report, GError **error) {
    g_auto(GStrv) label_paths = nullptr;
    g_auto(GStrv) folders = nullptr;
    g_auto(GStrv) ranges = nullptr;
    g_auto(GStrv) dump_folders = nullptr;
    int wants_pictures = 0;
    struct poptOption options[] = {
        {"labels", 'l', POPT_ARG_ARGV, &label_paths, 0,
         "print the top classes, named by this file's lines", "FILE"},
        {"output", 'o', POPT_ARG_ARGV, &folders, 0,
         "create this folder and write output_0.npy, output_1.npy, ... in it", "DIR"},
        {"png", 0, POPT_ARG_NONE, &wants_pictures, 0,
         "also write each output that is a picture as a PNG file"},
        {"png-range", 0, POPT_ARG_ARGV, &ranges, 0,
         "the same, with these values as black and white; by default they are guessed",
         "BLACK,WHITE"},
        {"dump", 0, POPT_ARG_ARGV, &dump_folders, 0,
         "write every layer's outputs in this new folder; turns rewrites off", "DIR"},
        POPT_TABLEEND,
    };
    g_auto(job) work = {};
    if (!ulna_cli_job_parse(&work, &ulna_cli_run_command, words, options, error))
        return false;
    pixel_range range = {};
    const output_files files = {ulna_cli_last(folders), wants_pictures || ranges,
                                ranges ? &range : nullptr};
    const char *dump_folder = ulna_cli_last(dump_folders);
    ulna_plan_options *plan = &work.model.settings.plan;
    if (dump_folder && !plan->disabled_rewrites)
        plan->disabled_rewrites = "all";
    if (!check_folders(&files, dump_folder, error) ||
        (ranges && !parse_range(ulna_cli_last(ranges), &range, error)) ||
        !ulna_cli_job_prepare(&work, report, error))
        return false;
    g_auto(GStrv) labels =
        label_paths ? ulna_cli_read_labels(ulna_cli_last(label_paths), error) : nullptr;
    if (label_paths && !labels)
        return false;

    const ulna_session *session = work.model.session;
    return run_once(&work, dump_folder, report, error) &&
           (!labels || ulna_cli_report_classes(session, labels, report, error)) &&
           (!files.folder || ulna_cli_save_outputs(session, &files, report, error));
}

const command ulna_cli_run_command = {
    .name = "run",
    .operands = "MODEL",
    .summary = "Run a model once, and show or save its outputs",
    .examples = "  ulna run mobilenet.tflite --input photo.jpg --labels labels.txt\n"
                "  ulna run resnet.onnx -i photo.png --mean 124,116,104 --std 58.4,57.1,57.4\n"
                "  ulna run model.tflite -i audio=clip.npy -i state=state.npy --output results\n"
                "  ulna run upscaler.onnx -i photo.jpg --output results --png\n",
    .main = run,
};

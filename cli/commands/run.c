/* ulna run: runs a model once, and shows or saves its outputs. */
#include "files/labels.h"
#include "job.h"
#include "placement.h"
#include "results.h"
#include "stopwatch.h"
#include "terminal.h"

static bool run_once(const job *work, GError **error) {
    g_auto(placement) layers = {0};
    double start = milliseconds_now();
    if (!ulna_cli_run_placed(&work->model, work->inputs.tensors, &layers, error))
        return false;
    double run_milliseconds = milliseconds_now() - start;
    ulna_cli_say_placement(&work->model, &layers);
    ulna_cli_say("Time: %.2f ms to load, %.2f ms for this first run", work->load_milliseconds,
                 run_milliseconds);
    ulna_cli_say_outputs(work->model.session);
    return true;
}

static bool run(const char *const *words, GError **error) {
    g_auto(GStrv) label_paths = NULL;
    g_auto(GStrv) folders = NULL;
    struct poptOption options[] = {
        {"labels", 'l', POPT_ARG_ARGV, &label_paths, 0,
         "print the top classes, named by this file's lines", "FILE"},
        {"output", 'o', POPT_ARG_ARGV, &folders, 0,
         "create this folder and write output_0.npy, output_1.npy, ... in it", "DIR"},
        POPT_TABLEEND,
    };
    g_auto(job) work = {0};
    if (!ulna_cli_job_parse(&work, &ulna_cli_run_command, words, options, error))
        return false;
    const char *folder = ulna_cli_last(folders);
    if (folder && !*folder)
        return ulna_cli_fail_usage(error, "--output takes a folder's name");
    if (!ulna_cli_job_prepare(&work, error))
        return false;
    g_auto(GStrv) labels =
        label_paths ? ulna_cli_read_labels(ulna_cli_last(label_paths), error) : NULL;
    if (label_paths && !labels)
        return false;

    ulna_cli_say_inputs(&work.inputs);
    const ulna_session *session = work.model.session;
    return run_once(&work, error) && (!labels || ulna_cli_say_classes(session, labels, error)) &&
           (!folder || ulna_cli_save_outputs(session, folder, error));
}

const command ulna_cli_run_command = {
    .name = "run",
    .summary = "Run a model once, and show or save its outputs",
    .examples = "  ulna run mobilenet.tflite --input photo.jpg --labels labels.txt\n"
                "  ulna run resnet.onnx -i photo.png --mean 124,116,104 --std 58.4,57.1,57.4\n"
                "  ulna run model.tflite -i audio=clip.npy -i state=state.npy --output results\n",
    .main = run,
};

/* ulna convert: writes a model as a .ulna file. */
#include <glib/gstdio.h>
#include <ulna/save.h>

#include "command.h"
#include "engine.h"
#include "progress.h"
#include "terminal.h"

static bool convert(const char *const *words, json_t *report, GError **error) {
    g_auto(GStrv) paths = ulna_cli_parse(&ulna_cli_convert_command, words, nullptr, error);
    if (!paths)
        return false;
    const char *source = paths[0];
    const char *target = paths[1];
    g_auto(engine) work = {.settings.context.threads = 1};
    if (!ulna_cli_engine_load(&work, source, error))
        return false;
    ulna_cli_progress("Writing", 0, 0);
    ulna_error failure;
    if (!ulna_cli_check(ulna_model_save(work.model, target, &failure), &failure, error))
        return false;
    GStatBuf file = {};
    g_stat(target, &file);
    ulna_cli_say("Wrote %s, %s", target, ulna_cli_format_size((uint64_t)file.st_size).text);
    json_object_set_new(report, "model", ulna_cli_json_text(source));
    json_object_set_new(report, "file", ulna_cli_json_text(target));
    json_object_set_new(report, "file_bytes", json_integer(file.st_size));
    return true;
}

const command ulna_cli_convert_command = {
    .name = "convert",
    .operands = "MODEL OUT",
    .summary = "Write a model as one portable, checksummed .ulna file",
    .examples = "  ulna convert mobilenet.tflite mobilenet.ulna\n"
                "  ulna convert model.onnx model.ulna\n",
    .main = convert,
};

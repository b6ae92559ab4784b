/* ExecuteNetwork: the code of the ulna program, under the flags and messages of Arm NN's. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/inspect.h>

#include "files/writing.h"
#include "iterations.h"
#include "progress.h"
#include "stopwatch.h"
#include "terminal.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(armnn_profile, ulna_armnn_profile_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ulna_report, ulna_report_free)

/* Beside the model, with another extension. */
static bool draw(const network *drawn, const char *model_path, GError **error) {
    const char *extension = strrchr(model_path, '.');
    bool has_extension = extension && !strchr(extension, '/') && strcmp(extension, ".dot") != 0;
    g_autofree char *stem = g_strndup(model_path, has_extension ? (size_t)(extension - model_path)
                                                                : strlen(model_path));
    g_autofree char *path = g_strconcat(stem, ".dot", nullptr);
    g_autoptr(ulna_report) report = nullptr;
    ulna_error failure;
    ulna_status status =
        ulna_plan_report(drawn->engine.plan, drawn->engine.signature_index, &report, &failure);
    return ulna_cli_check(status, &failure, error) &&
           ulna_cli_write_file(path, report->dot, -1, error);
}

static bool prepare(network *tested, const request *asked, armnn_profile *profile, GError **error) {
    double start = milliseconds_now();
    if (!ulna_cli_network_load(tested, asked, error))
        return false;
    double loaded = milliseconds_now();
    ulna_cli_say("Info: Initialization time: %.2f ms.", loaded - start);
    if (!ulna_cli_network_plan(tested, asked, error))
        return false;
    double planned = milliseconds_now();
    ulna_cli_say("Info: Optimization time: %.2f ms", planned - loaded);
    if (!ulna_cli_network_warm(tested, asked, error))
        return false;
    ulna_armnn_profile_add(profile, ARMNN_PHASE_OPTIMIZE, (uint64_t)((planned - loaded) * 1e6));
    ulna_armnn_profile_add(profile, ARMNN_PHASE_LOAD,
                           (uint64_t)((milliseconds_now() - planned) * 1e6));
    if (asked->iterations > 1)
        ulna_cli_say("Info: Network will be executed %zu times successively.", asked->iterations);
    if (!*asked->input_files)
        ulna_cli_say(
            "Warning: The input data was generated, note that the output will not be useful");
    ulna_cli_network_describe(tested);
    return !asked->draws || draw(tested, asked->model_path, error);
}

static bool prepare_peer(network *peer, const request *asked, GError **error) {
    request other = *asked;
    other.backends = asked->compared_backends;
    return ulna_cli_network_load(peer, &other, error) && ulna_cli_network_plan(peer, &other, error);
}

static bool execute(const request *asked, GError **error) {
    g_autoptr(armnn_profile) profile = asked->profiles ? ulna_armnn_profile_create() : nullptr;
    if (asked->profiles && !profile)
        return ulna_cli_fail(error, "out of memory");
    g_auto(network) peer = {};
    network tested = {};
    bool done = prepare(&tested, asked, profile, error) &&
                (!asked->compared_backends || prepare_peer(&peer, asked, error));
    ulna_cli_progress(nullptr, 0, 0);
    done = done && ulna_cli_iterate(asked, &tested, asked->compared_backends ? &peer : nullptr,
                                    profile, error);
    if (done && profile)
        ulna_armnn_profile_print(profile, asked->profile_detail, stdout);
    double start = milliseconds_now();
    ulna_cli_network_clear(&tested);
    if (done)
        ulna_cli_say("Info: Shutdown time: %.2f ms.", milliseconds_now() - start);
    return done;
}

int main(int count, char **words) {
    (void)count;
    signal(SIGXFSZ, SIG_IGN);
    g_autoptr(GError) error = nullptr;
    g_auto(request) asked = {};
    bool done = ulna_cli_request_read(&asked, (const char *const *)words, &error) &&
                execute(&asked, &error);
    if (done && (fflush(stdout) != 0 || ferror(stdout)))
        done = ulna_cli_fail(&error, "cannot write to standard output: %s", g_strerror(errno));
    if (done)
        return EXIT_SUCCESS;
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", -1);
    for (size_t i = 0; lines[i]; i++)
        ulna_cli_complain("%s%s", i == 0 ? "Fatal: " : "  ", lines[i]);
    /* Arm NN's has one status for every failure. */
    return EXIT_FAILURE;
}

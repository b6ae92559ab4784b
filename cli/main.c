/* The ulna program: finds the command, and turns its failure into a message and an exit status. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "progress.h"
#include "terminal.h"

static const command *const commands[] = {
    &ulna_cli_run_command,     &ulna_cli_bench_command,   &ulna_cli_inspect_command,
    &ulna_cli_profile_command, &ulna_cli_compare_command, &ulna_cli_convert_command,
    &ulna_cli_devices_command,
};

static void print_help(void) {
    puts("Usage: ulna COMMAND [MODEL] [OPTION]...\nRuns neural networks.\n\nCommands:");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        printf("  %-9s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nExamples:\n"
         "  ulna run mobilenet.tflite --input photo.jpg --labels labels.txt\n"
         "  ulna inspect model.onnx --graph model.svg\n"
         "  ulna bench --help\n"
         "  ulna --version\n\n"
         "Exit status: 0 done, 1 failed, 2 wrong usage.");
}

static const command *find_command(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_strcmp0(commands[i]->name, name) == 0)
            return commands[i];
    return nullptr;
}

static bool run_without_command(const char *word, GError **error) {
    if (!word)
        return ulna_cli_fail_usage(error, "no command was given");
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        print_help();
    else if (strcmp(word, "--version") == 0)
        ulna_cli_say("ulna %s", ulna_version());
    else
        return ulna_cli_fail_usage(error, "\"%s\" is not a command", word);
    return true;
}

static int report_failure(const GError *error, const command *chosen) {
    /* The library lists several faults a line each. The indent marks those as one message. */
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", -1);
    for (size_t i = 0; lines[i]; i++)
        ulna_cli_complain("%s%s", i == 0 ? "ulna: " : "  ", lines[i]);
    if (!g_error_matches(error, ULNA_CLI_ERROR, EXIT_WRONG_USAGE))
        return EXIT_FAILED;
    ulna_cli_complain("See `ulna %s%s--help`.", chosen ? chosen->name : "", chosen ? " " : "");
    return EXIT_WRONG_USAGE;
}

int main(int count, char **words) {
    /* A write past the file-size limit then fails like any other, and is cleaned up. */
    signal(SIGXFSZ, SIG_IGN);

    const char *first = count > 1 ? words[1] : nullptr;
    const command *chosen = find_command(first);
    g_autoptr(GError) error = nullptr;
    json_auto_t *report = json_object();
    bool done = chosen ? chosen->main((const char *const *)words + 1, report, &error)
                       : run_without_command(first, &error);
    ulna_cli_progress(nullptr, 0, 0);
    if (!done)
        json_object_set_new(report, "error", ulna_cli_json_text(error->message));
    if (ulna_cli_is_silent)
        ulna_cli_json_print(report);
    if (done && (fflush(stdout) != 0 || ferror(stdout)))
        done = ulna_cli_fail(&error, "cannot write to standard output: %s", g_strerror(errno));
    return done ? EXIT_SUCCESS : report_failure(error, chosen);
}

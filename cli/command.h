/* What a command is, and how it reads its arguments. To add one, write commands/NAME.c, declare it
 * here and list it in main.c. */
#ifndef ULNA_CLI_COMMAND_H
#define ULNA_CLI_COMMAND_H

#include <glib.h>
#include <popt.h>
#include <stdbool.h>

typedef struct command {
    const char *name;
    const char *summary;
    const char *examples;
    /* `words` is the command line from the command's name onward, and ends with NULL. */
    bool (*main)(const char *const *words, GError **error);
} command;

extern const command ulna_cli_run_command;
extern const command ulna_cli_bench_command;

/* Fills the options' variables and returns the one operand, the model's path, which the caller
 * frees. On --help it prints the help and ends the program.
 *
 * Options that take a value are all POPT_ARG_ARGV, and are then read with the functions below. */
char *ulna_cli_parse(const command *self, const char *const *words, struct poptOption *options,
                     GError **error);

/* The value of an option that takes one: the last given, or NULL. */
const char *ulna_cli_last(char *const *values);

/* The same as a whole number. Leaves `number` alone if the option was not given. */
bool ulna_cli_whole_number(const char *option, char *const *values, size_t least, size_t most,
                           size_t *number, GError **error);

#endif

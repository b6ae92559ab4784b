/* What a command is, and how it reads its arguments. To add one, write commands/NAME.c, declare it
 * here and list it in main.c. */
#ifndef ULNA_CLI_COMMAND_H
#define ULNA_CLI_COMMAND_H

#include <popt.h>

#include "json.h"

typedef struct command {
    const char *name;
    const char *operands; /* such as "MODEL OUT" */
    const char *summary;
    const char *examples;
    /* `words` is the command line from the command's name onward, and ends with null. A command
     * gives each finding both to ulna_cli_say and to the report; --json chooses which is shown. */
    bool (*main)(const char *const *words, json_t *report, GError **error);
} command;

extern const command ulna_cli_run_command;
extern const command ulna_cli_bench_command;
extern const command ulna_cli_inspect_command;
extern const command ulna_cli_profile_command;
extern const command ulna_cli_compare_command;
extern const command ulna_cli_convert_command;
extern const command ulna_cli_devices_command;

/* Fills the options' variables and returns the operands, which the caller frees. On --help it
 * prints the help and ends the program. `options` may be null.
 *
 * Options that take a value are all POPT_ARG_ARGV, and are then read with the functions below. */
GStrv ulna_cli_parse(const command *self, const char *const *words, struct poptOption *options,
                     GError **error);

/* The value of an option that takes one: the last given, or null. */
const char *ulna_cli_last(char *const *values);

/* The same as a whole number. Leaves `number` alone if the option was not given. */
bool ulna_cli_whole_number(const char *option, char *const *values, size_t least, size_t most,
                           size_t *number, GError **error);

/* The same as one of a list of names, which ends where `name_of` gives null; 0 by default. */
bool ulna_cli_choice(const char *option, char *const *values, const char *(*name_of)(unsigned),
                     unsigned *choice, GError **error);

/* Reads finite numbers that are separated by commas. Returns how many, or 0 for any other text. */
size_t ulna_cli_parse_reals(const char *text, double *numbers, size_t most);

#endif

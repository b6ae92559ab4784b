/* Reading a command's arguments. */
#include "command.h"

#include <stdio.h>
#include <stdlib.h>

#include "terminal.h"

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(poptContext, poptFreeContext, NULL)

static void print_help(const command *self, poptContext parser) {
    g_autofree char *usage =
        g_strdup_printf("ulna %s MODEL [OPTION]...\n%s.\n", self->name, self->summary);
    poptSetOtherOptionHelp(parser, usage);
    poptPrintHelp(parser, stdout, 0);
    printf("\nExamples:\n%s", self->examples);
}

static char *take_model_path(poptContext parser, GError **error) {
    const char *path = poptGetArg(parser);
    if (!path)
        ulna_cli_fail_usage(error, "no model was named");
    else if (poptPeekArg(parser))
        ulna_cli_fail_usage(error, "\"%s\" follows the model; name input files with --input",
                            poptPeekArg(parser));
    else
        return g_strdup(path);
    return NULL;
}

char *ulna_cli_parse(const command *self, const char *const *words, struct poptOption *options,
                     GError **error) {
    enum { HELP = 1, NO_MORE_OPTIONS = -1 };
    const struct poptOption table[] = {
        {"help", 'h', POPT_ARG_NONE, NULL, HELP, "show this help"},
        {NULL, 0, POPT_ARG_INCLUDE_TABLE, options},
        POPT_TABLEEND,
    };
    const char **arguments = (const char **)words + 1;
    g_auto(poptContext) parser = poptGetContext(NULL, (int)g_strv_length((char **)arguments),
                                                arguments, table, POPT_CONTEXT_KEEP_FIRST);
    int result = poptGetNextOpt(parser);
    if (result == HELP) {
        print_help(self, parser);
        exit(EXIT_SUCCESS);
    }
    if (result != NO_MORE_OPTIONS) {
        ulna_cli_fail_usage(error, "%s: %s", poptBadOption(parser, 0), poptStrerror(result));
        return NULL;
    }
    return take_model_path(parser, error);
}

const char *ulna_cli_last(char *const *values) {
    return values ? values[g_strv_length((char **)values) - 1] : NULL;
}

bool ulna_cli_whole_number(const char *option, char *const *values, size_t least, size_t most,
                           size_t *number, GError **error) {
    const char *text = ulna_cli_last(values);
    if (!text)
        return true;
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
        return ulna_cli_fail_usage(error, "%s takes a whole number from %zu to %zu, not \"%s\"",
                                   option, least, most, text);
    *number = (size_t)value;
    return true;
}

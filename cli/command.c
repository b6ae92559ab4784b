/* Reading a command's arguments. */
#include "command.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "terminal.h"

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(poptContext, poptFreeContext, nullptr)

static void print_help(const command *self, poptContext parser) {
    g_autofree char *usage =
        g_strdup_printf("ulna %s %s%s[OPTION]...\n%s.\n", self->name, self->operands,
                        *self->operands ? " " : "", self->summary);
    poptSetOtherOptionHelp(parser, usage);
    poptPrintHelp(parser, stdout, 0);
    printf("\nExamples:\n%s", self->examples);
}

static GStrv take_operands(const command *self, poptContext parser, GError **error) {
    g_auto(GStrv) names = g_strsplit(self->operands, " ", -1);
    g_autoptr(GStrvBuilder) operands = g_strv_builder_new();
    for (char **name = names; *name; name++) {
        if (!poptPeekArg(parser)) {
            ulna_cli_fail_usage(error, "no %s was named", name == names ? "model" : "output file");
            return nullptr;
        }
        g_strv_builder_add(operands, poptGetArg(parser));
    }
    const char *extra = poptPeekArg(parser);
    if (extra && strcmp(self->operands, "MODEL") == 0)
        ulna_cli_fail_usage(error, "\"%s\" follows the model; name input files with --input",
                            extra);
    else if (extra)
        ulna_cli_fail_usage(error, "\"%s\" is one word too many", extra);
    return extra ? nullptr : g_strv_builder_end(operands);
}

GStrv ulna_cli_parse(const command *self, const char *const *words, struct poptOption *options,
                     GError **error) {
    enum { HELP = 1, NO_MORE_OPTIONS = -1 };
    int wants_json = 0;
    struct poptOption no_options[] = {POPT_TABLEEND};
    const struct poptOption table[] = {
        {"help", 'h', POPT_ARG_NONE, nullptr, HELP, "show this help"},
        {"json", 0, POPT_ARG_NONE, &wants_json, 0, "print one JSON object, and no other text"},
        {nullptr, 0, POPT_ARG_INCLUDE_TABLE, options ? options : no_options},
        POPT_TABLEEND,
    };
    const char **arguments = (const char **)words + 1;
    g_auto(poptContext) parser = poptGetContext(nullptr, (int)g_strv_length((char **)arguments),
                                                arguments, table, POPT_CONTEXT_KEEP_FIRST);
    int result = poptGetNextOpt(parser);
    if (result == HELP) {
        print_help(self, parser);
        exit(EXIT_SUCCESS);
    }
    if (result != NO_MORE_OPTIONS) {
        ulna_cli_fail_usage(error, "%s: %s", poptBadOption(parser, 0), poptStrerror(result));
        return nullptr;
    }
    ulna_cli_is_silent = wants_json;
    return take_operands(self, parser, error);
}

const char *ulna_cli_last(char *const *values) {
    return values ? values[g_strv_length((char **)values) - 1] : nullptr;
}

bool ulna_cli_whole_number(const char *option, char *const *values, size_t least, size_t most,
                           size_t *number, GError **error) {
    const char *text = ulna_cli_last(values);
    if (!text)
        return true;
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, nullptr))
        return ulna_cli_fail_usage(error, "%s takes a whole number from %zu to %zu, not \"%s\"",
                                   option, least, most, text);
    *number = (size_t)value;
    return true;
}

bool ulna_cli_choice(const char *option, char *const *values, const char *(*name_of)(unsigned),
                     unsigned *choice, GError **error) {
    const char *text = ulna_cli_last(values);
    g_autoptr(GString) names = g_string_new(nullptr);
    for (*choice = 0; name_of(*choice); (*choice)++) {
        if (!text || strcmp(text, name_of(*choice)) == 0)
            return true;
        g_string_append_printf(names, "%s%s", *choice ? ", " : "", name_of(*choice));
    }
    return ulna_cli_fail_usage(error, "%s takes one of %s, not \"%s\"", option, names->str, text);
}

size_t ulna_cli_parse_reals(const char *text, double *numbers, size_t most) {
    g_auto(GStrv) parts = g_strsplit(text, ",", -1);
    size_t count = g_strv_length(parts);
    for (size_t i = 0; i < count && count <= most; i++) {
        char *end = nullptr;
        numbers[i] = g_ascii_strtod(parts[i], &end);
        if (end == parts[i] || *end != '\0' || !isfinite(numbers[i]))
            return 0;
    }
    return count <= most ? count : 0;
}

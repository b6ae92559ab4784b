/* Writing lines that are safe to show. */
#include "terminal.h"

#include <stdio.h>

G_GNUC_PRINTF(2, 0) static void write_line(FILE *stream, const char *format, va_list arguments) {
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    g_autofree char *text = g_utf8_make_valid(bytes, -1);
    g_autoptr(GString) line = g_string_new(NULL);
    for (const char *next = text; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (g_unichar_isprint(character))
            g_string_append_unichar(line, character);
        else
            g_string_append_printf(line, "\\u{%x}", character);
    }
    fprintf(stream, "%s\n", line->str);
}

void ulna_cli_say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(stdout, format, arguments);
    va_end(arguments);
}

void ulna_cli_complain(const char *format, ...) {
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    write_line(stderr, format, arguments);
    va_end(arguments);
}

char *ulna_cli_describe_tensor(const ulna_tensor *tensor) {
    return g_strdup_printf("\"%s\" %s%s", tensor->name ? tensor->name : "",
                           ulna_type_name(tensor->type), ulna_shape_format(&tensor->shape).text);
}

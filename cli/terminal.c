/* Writing lines that are safe to show. */
#include "terminal.h"

#include <stdio.h>
#include <string.h>

#include "progress.h"

enum { WIDEST_NAME = 56, WIDEST_COLUMN = 32 };

bool ulna_cli_is_silent;

G_GNUC_PRINTF(2, 0) static void write_line(FILE *stream, const char *format, va_list arguments) {
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    g_autofree char *text = g_utf8_make_valid(bytes, -1);
    g_autoptr(GString) line = g_string_new(nullptr);
    for (const char *next = text; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (g_unichar_isprint(character))
            g_string_append_unichar(line, character);
        else
            g_string_append_printf(line, "\\u{%x}", character);
    }
    ulna_cli_progress_hide();
    fprintf(stream, "%s\n", line->str);
}

void ulna_cli_say(const char *format, ...) {
    if (ulna_cli_is_silent)
        return;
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

void ulna_cli_log_warning(void *user, ulna_log_level level, const char *message) {
    (void)user;
    if (level == ULNA_LOG_WARNING)
        ulna_cli_complain("ulna: warning: %s", message);
}

/* TFLite joins the names of fused layers with semicolons, and a path's end tells the most. */
char *ulna_cli_shorten(const char *name) {
    g_autofree char *text = g_utf8_make_valid(name, -1);
    if (g_utf8_strlen(text, -1) <= WIDEST_NAME)
        return g_steal_pointer(&text);
    char *end = text + strcspn(text, ";");
    const char *after = *end ? ";..." : "";
    *end = '\0';
    glong excess = g_utf8_strlen(text, -1) - WIDEST_NAME;
    return g_strconcat(excess > 0 ? "..." : "", g_utf8_offset_to_pointer(text, MAX(excess, 0)),
                       after, nullptr);
}

int ulna_cli_widen(int width, const char *text) {
    return MAX(width, (int)strnlen(text, WIDEST_COLUMN));
}

/* The units end with null. */
static short_text format_scaled(double amount, double step, const char *const *units) {
    size_t unit = 0;
    for (; amount >= 1000 && units[unit + 1]; unit++)
        amount /= step;
    short_text result;
    g_snprintf(result.text, sizeof result.text, "%.*f%s", unit > 0, amount, units[unit]);
    return result;
}

short_text ulna_cli_format_size(uint64_t bytes) {
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", nullptr};
    return format_scaled((double)bytes, 1024, units);
}

short_text ulna_cli_format_count(uint64_t count) {
    static const char *const units[] = {"", " k", " M", " G", " T", nullptr};
    return format_scaled((double)count, 1000, units);
}

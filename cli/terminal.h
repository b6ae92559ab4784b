/* Messages and failures. All text reaches the terminal through here, so that a name from a model or
 * a file can hold no control characters. */
#ifndef ULNA_CLI_TERMINAL_H
#define ULNA_CLI_TERMINAL_H

#include <glib.h>
#include <ulna/ulna.h>

/* The codes of the program's own errors, which are also its exit statuses. */
enum { EXIT_FAILED = 1, EXIT_WRONG_USAGE = 2 };

#define ULNA_CLI_ERROR g_quark_from_static_string("ulna")

/* Takes the message. Inline, so that static analysis sees the result. */
static inline bool fail_with(GError **error, int status, char *message) {
    g_set_error_literal(error, ULNA_CLI_ERROR, status, message);
    g_free(message);
    return false;
}

/* Each sets the error from a format and its arguments, and gives false. */
#define ulna_cli_fail(error, ...) fail_with(error, EXIT_FAILED, g_strdup_printf(__VA_ARGS__))
#define ulna_cli_fail_usage(error, ...)                                                            \
    fail_with(error, EXIT_WRONG_USAGE, g_strdup_printf(__VA_ARGS__))

/* Passes on a failure of the library's. */
static inline bool ulna_cli_check(ulna_status status, const ulna_error *failure, GError **error) {
    return status == ULNA_OK || ulna_cli_fail(error, "%s", failure->message);
}

/* While it is set, ulna_cli_say writes nothing: standard output is kept for JSON. */
extern bool ulna_cli_is_silent;

/* Each writes one line: to standard output, and to standard error. */
void ulna_cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
void ulna_cli_complain(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A context's log. */
void ulna_cli_log_warning(void *user, ulna_log_level level, const char *message);

/* A name cut to suit a table's last column. The caller frees it. */
char *ulna_cli_shorten(const char *name);

/* A column's width, grown within reason to hold the text. */
int ulna_cli_widen(int width, const char *text);

typedef struct short_text {
    char text[32];
} short_text;

/* Such as "3.4 MiB", and "301 M". */
short_text ulna_cli_format_size(uint64_t bytes);
short_text ulna_cli_format_count(uint64_t count);

/* Such as `"image" uint8[1,224,224,3]`. The caller frees it. */
char *ulna_cli_describe_tensor(const ulna_tensor *tensor);

#endif

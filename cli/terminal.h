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

/* Each writes one line: to standard output, and to standard error. */
void ulna_cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
void ulna_cli_complain(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Such as `"image" uint8[1,224,224,3]`. The caller frees it. */
char *ulna_cli_describe_tensor(const ulna_tensor *tensor);

#endif

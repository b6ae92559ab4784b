/* Reporting a failure to the caller. */
#ifndef ULNA_BASE_ERROR_H
#define ULNA_BASE_ERROR_H

#include <stdarg.h>
#include <ulna/ulna.h>

#define ULNA_PRINTF(format_index, first_argument)                                                  \
    __attribute__((format(printf, format_index, first_argument)))

/* Returns from the calling function if the expression fails. */
#define ULNA_TRY(expression)                                                                       \
    do {                                                                                           \
        const ulna_status tried_status = (expression);                                             \
        if (tried_status != ULNA_OK) {                                                             \
            return tried_status;                                                                   \
        }                                                                                          \
    } while (0)

/* Fills the error, if there is one, and gives `status`, which is evaluated twice. As a macro it
 * shows compilers and analysers that the result is no success. */
#define ulna_fail(error, status, ...) (ulna_error_set(error, status, __VA_ARGS__), (status))
#define ulna_fail_memory(error) ulna_fail(error, ULNA_OUT_OF_MEMORY, "out of memory")

void ulna_error_set(ulna_error *error, ulna_status status, const char *format, ...)
    ULNA_PRINTF(3, 4);
void ulna_error_set_list(ulna_error *error, ulna_status status, const char *format,
                         va_list arguments) ULNA_PRINTF(3, 0);

/* Puts "prefix: " before the message, to say where the failure happened. */
void ulna_error_prefix(ulna_error *error, const char *format, ...) ULNA_PRINTF(2, 3);

#endif

/* Reporting a failure to the caller. */
#include "base/error.h"

#include <stdio.h>

void ulna_error_set_list(ulna_error *error, ulna_status status, const char *format,
                         va_list arguments) {
    if (error == nullptr) {
        return;
    }
    error->status = status;
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    /* Messages quote names from model files, which must not steer a terminal. */
    for (char *letter = error->message; *letter != '\0'; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\x7f') {
            *letter = '?';
        }
    }
}

void ulna_error_set(ulna_error *error, ulna_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ulna_error_set_list(error, status, format, arguments);
    va_end(arguments);
}

void ulna_error_prefix(ulna_error *error, const char *format, ...) {
    if (error == nullptr) {
        return;
    }
    /* The prefix is kept short, so that a long name cannot push out the cause. */
    char prefix[ULNA_MESSAGE_SIZE / 2];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    const ulna_error cause = *error;
    ulna_error_set(error, cause.status, "%s: %s", prefix, cause.message);
}

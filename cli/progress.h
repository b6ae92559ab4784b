/* A line on the terminal that says what long work is doing. It appears after half a second, and
 * never where standard error is a file or a pipe. */
#ifndef ULNA_CLI_PROGRESS_H
#define ULNA_CLI_PROGRESS_H

#include <stddef.h>

/* `activity` is static text, or null once the work is over. A total of 0 is one that is unknown. */
void ulna_cli_progress(const char *activity, size_t done, size_t total);

/* Takes the line away, so that another can be written. It returns if the work goes on. */
void ulna_cli_progress_hide(void);

#endif

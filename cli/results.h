/* A run's outputs: shown, classified and saved. */
#ifndef ULNA_CLI_RESULTS_H
#define ULNA_CLI_RESULTS_H

#include <glib.h>
#include <ulna/ulna.h>

/* A line for each output: its values or, if they are many, their range. */
void ulna_cli_say_outputs(const ulna_session *session);

/* The best classes of the first output that has a score for each of the labels. */
bool ulna_cli_say_classes(const ulna_session *session, char *const *labels, GError **error);

/* Writes output_0.npy, output_1.npy and so on. No file there changes until all are written. */
bool ulna_cli_save_outputs(const ulna_session *session, const char *folder, GError **error);

#endif

/* A run's outputs: shown and classified. */
#ifndef ULNA_CLI_RESULTS_H
#define ULNA_CLI_RESULTS_H

#include "json.h"

/* Each output's values or, if they are many, their range. */
void ulna_cli_report_outputs(const ulna_session *session, json_t *report);

/* The best classes of the first output that has a score for each of the labels. */
bool ulna_cli_report_classes(const ulna_session *session, char *const *labels, json_t *report,
                             GError **error);

#endif

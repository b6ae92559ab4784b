/* Describing a model: its file, its signatures and its layers. */
#ifndef ULNA_CLI_DESCRIPTION_H
#define ULNA_CLI_DESCRIPTION_H

#include <ulna/inspect.h>

#include "engine.h"
#include "json.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ulna_survey, ulna_survey_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ulna_report, ulna_report_free)

/* The inputs and outputs: as the file declares them, or as the loaded model has them. */
void ulna_cli_report_declared_ports(const ulna_survey *survey, json_t *report);
void ulna_cli_report_signatures(const engine *model, json_t *report);

/* The file's operators, and all that Ulna lacks. */
void ulna_cli_report_operators(const ulna_survey *survey, json_t *report);

/* Each node of a plan's report, and the totals. */
void ulna_cli_report_nodes(const engine *model, const ulna_report *graph, json_t *report);

#endif

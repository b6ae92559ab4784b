/* What every command that runs a model starts with: its arguments read, the model ready, and the
 * inputs made. */
#ifndef ULNA_CLI_JOB_H
#define ULNA_CLI_JOB_H

#include "command.h"
#include "engine_options.h"
#include "inputs.h"

typedef struct job {
    char *path;
    engine_options options;
    engine model;
    input_set inputs;
    double load_milliseconds; /* to load and plan the model */
} job;

/* Reads the command's own options and the shared ones. */
bool ulna_cli_job_parse(job *self, const command *owner, const char *const *words,
                        struct poptOption *own_options, GError **error);

/* Also reports the model and its inputs. */
bool ulna_cli_job_prepare(job *self, json_t *report, GError **error);

void ulna_cli_job_clear(job *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(job, ulna_cli_job_clear)

#endif

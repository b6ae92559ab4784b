/* The start that commands share. */
#include "job.h"

#include "stopwatch.h"

bool ulna_cli_job_parse(job *self, const command *owner, const char *const *words,
                        struct poptOption *own_options, GError **error) {
    struct poptOption options[] = {
        {NULL, 0, POPT_ARG_INCLUDE_TABLE, own_options},
        ulna_cli_input_options(&self->inputs),
        ulna_cli_engine_options(&self->model),
        POPT_TABLEEND,
    };
    self->path = ulna_cli_parse(owner, words, options, error);
    return self->path && ulna_cli_inputs_check(&self->inputs, error);
}

bool ulna_cli_job_prepare(job *self, GError **error) {
    double start = milliseconds_now();
    if (!ulna_cli_engine_open(&self->model, self->path, error))
        return false;
    self->load_milliseconds = milliseconds_now() - start;
    return ulna_cli_inputs_read(&self->inputs, self->model.signature, error);
}

void ulna_cli_job_clear(job *self) {
    ulna_cli_inputs_clear(&self->inputs);
    ulna_cli_engine_clear(&self->model);
    g_free(self->path);
}

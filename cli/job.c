/* The start that commands share. */
#include "job.h"

#include "stopwatch.h"

bool ulna_cli_job_parse(job *self, const command *owner, const char *const *words,
                        struct poptOption *own_options, GError **error) {
    struct poptOption options[] = {
        {nullptr, 0, POPT_ARG_INCLUDE_TABLE, own_options},
        ulna_cli_input_options(&self->inputs),
        ulna_cli_engine_options(&self->options),
        ulna_cli_device_options(&self->options.device),
        POPT_TABLEEND,
    };
    g_auto(GStrv) operands = ulna_cli_parse(owner, words, options, error);
    self->path = operands ? g_strdup(operands[0]) : nullptr;
    return operands && ulna_cli_inputs_check(&self->inputs, error) &&
           ulna_cli_engine_options_read(&self->options, &self->model.settings, error);
}

bool ulna_cli_job_prepare(job *self, json_t *report, GError **error) {
    json_object_set_new(report, "model", ulna_cli_json_text(self->path));
    double start = milliseconds_now();
    if (!ulna_cli_engine_load(&self->model, self->path, error) ||
        !ulna_cli_engine_plan(&self->model, error))
        return false;
    self->load_milliseconds = milliseconds_now() - start;
    if (!ulna_cli_inputs_read(&self->inputs, self->model.signature, error))
        return false;
    ulna_cli_report_inputs(&self->inputs, report);
    return true;
}

void ulna_cli_job_clear(job *self) {
    ulna_cli_inputs_clear(&self->inputs);
    ulna_cli_engine_clear(&self->model);
    ulna_cli_engine_options_clear(&self->options);
    g_free(self->path);
}

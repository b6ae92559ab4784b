/* The options that say how a model is to be planned. */
#include "engine_options.h"

#include <string.h>

#include "command.h"

enum { MOST_THREADS = 1024 };

struct poptOption ulna_cli_engine_options(engine_options *self) {
    const struct poptOption table[ENGINE_OPTION_COUNT + 1] = {
        {"backends", 0, POPT_ARG_ARGV, &self->backends, 0,
         "back ends in order of preference: cpu (the default), opencl, reference", "LIST"},
        {"threads", 0, POPT_ARG_ARGV, &self->threads, 0,
         "threads to use; by default one for each processor, but for slow little cores", "N"},
        {"precision", 0, POPT_ARG_ARGV, &self->precision, 0,
         "how few bits may hold float32 values: fp32 (the default), fp16, bf16, tf32", "P"},
        {"shape", 0, POPT_ARG_ARGV, &self->shapes, 0,
         "another shape for an input, such as image=1x320x320x3; may be repeated", "[NAME=]SHAPE"},
        {"signature", 0, POPT_ARG_ARGV, &self->signature, 0,
         "the signature to run; by default the main one", "NAME"},
        {"disable-rewrites", 0, POPT_ARG_ARGV, &self->disabled_rewrites, 0,
         "graph rewrites to leave out, or \"all\"", "LIST"},
        POPT_TABLEEND,
    };
    memcpy(self->table, table, sizeof table);
    return (struct poptOption){nullptr, 0, POPT_ARG_INCLUDE_TABLE, self->table, 0, "The model:"};
}

static const char *precision_name(unsigned precision) {
    return ulna_precision_name((ulna_precision)precision);
}

bool ulna_cli_precision(const char *option, char *const *values, ulna_precision *precision,
                        GError **error) {
    unsigned choice = 0;
    bool done = ulna_cli_choice(option, values, precision_name, &choice, error);
    *precision = (ulna_precision)choice;
    return done;
}

bool ulna_cli_engine_options_read(const engine_options *self, engine_settings *settings,
                                  GError **error) {
    /* Wrong usage is reported before anything is loaded. */
    ulna_shape shape;
    for (char **text = self->shapes; text && *text; text++)
        if (!ulna_cli_parse_shape(*text, &shape, error))
            return false;
    settings->shapes = self->shapes;
    settings->signature = ulna_cli_last(self->signature);
    settings->plan.backends = ulna_cli_last(self->backends);
    settings->plan.disabled_rewrites = ulna_cli_last(self->disabled_rewrites);
    return ulna_cli_whole_number("--threads", self->threads, 1, MOST_THREADS,
                                 &settings->context.threads, error) &&
           ulna_cli_precision("--precision", self->precision, &settings->plan.precision, error) &&
           ulna_cli_device_read(&self->device, &settings->device, error);
}

void ulna_cli_engine_options_clear(engine_options *self) {
    g_strfreev(self->backends);
    g_strfreev(self->threads);
    g_strfreev(self->precision);
    g_strfreev(self->shapes);
    g_strfreev(self->signature);
    g_strfreev(self->disabled_rewrites);
    ulna_cli_device_clear(&self->device);
}

/* The delegate's options, under the keys of Arm NN's. */
#ifndef ULNA_DELEGATE_SETTINGS_H
#define ULNA_DELEGATE_SETTINGS_H

#include <ulna/ulna.h>

#include "base/memory.h"

typedef enum severity {
    SEVERITY_INFO,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
} severity;

/* A text that was not given is null. */
typedef struct settings {
    const char *backends;
    const char *backend_path;
    const char *dot_path;
    const char *tuning_path;
    const char *cache_path;
    severity least_severity;
    unsigned threads;
    unsigned tuning;
    unsigned profile_detail;
    bool forbids_fallback;
    bool allows_fast_math;
    bool allows_fp16;
    bool prints_layers;
    bool profiles;
} settings;

/* Texts are copied to the region. It warns of each key that has no meaning here. */
ulna_status ulna_delegate_read_settings(const char *const *keys, const char *const *values,
                                        size_t count, ulna_region *region, settings *chosen,
                                        ulna_error *error);

/* Writes a line to standard error, if it is severe enough. */
void ulna_delegate_log(const settings *chosen, severity level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif

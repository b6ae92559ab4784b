/* Reading the delegate's options. */
#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "armnn/profile.h"
#include "base/arithmetic.h"
#include "base/error.h"

typedef enum option_kind { TEXT, FLAG, NUMBER, SEVERITY, ALWAYS_ON, MEANINGLESS } option_kind;

typedef struct option {
    const char *key;
    option_kind kind;
    size_t offset; /* in the settings */
    size_t most;
    const char *reason; /* that it has no meaning */
} option;

enum { MOST_THREADS = 1024 };

static const char NO_PACKETS[] = "Ulna sends no Streamline packets; use enable-internal-profiling";
static const char KERNELS_ARE_TIMED[] = "enable-internal-profiling times a GPU's kernels too";

static const option OPTIONS[] = {
    {"backends", TEXT, offsetof(settings, backends)},
    {"dynamic-backends-path", TEXT, offsetof(settings, backend_path)},
    {"logging-severity", SEVERITY, offsetof(settings, least_severity)},
    {"disable-tflite-runtime-fallback", FLAG, offsetof(settings, forbids_fallback)},
    {"serialize-to-dot", TEXT, offsetof(settings, dot_path)},
    {"number-of-threads", NUMBER, offsetof(settings, threads), MOST_THREADS},
    {"enable-fast-math", FLAG, offsetof(settings, allows_fast_math)},
    {"reduce-fp32-to-fp16", FLAG, offsetof(settings, allows_fp16)},
    {"gpu-tuning-level", NUMBER, offsetof(settings, tuning), ULNA_TUNING_EXHAUSTIVE},
    {"gpu-tuning-file", TEXT, offsetof(settings, tuning_path)},
    {"cached-network-filepath", TEXT, offsetof(settings, cache_path)},
    {"debug-data", FLAG, offsetof(settings, prints_layers)},
    {"enable-internal-profiling", FLAG, offsetof(settings, profiles)},
    {"internal-profiling-detail", NUMBER, offsetof(settings, profile_detail),
     ARMNN_PROFILE_DETAILS},
    {"save-cached-network", ALWAYS_ON},
    {"infer-output-shape", ALWAYS_ON},
    {"allow-expanded-dims", ALWAYS_ON},
    {"memory-import", ALWAYS_ON},
    {"gpu-mlgo-tuning-file", MEANINGLESS,
     .reason = "that file describes Arm Compute Library's kernels; use gpu-tuning-level"},
    {"gpu-enable-profiling", MEANINGLESS, .reason = KERNELS_ARE_TIMED},
    {"gpu-kernel-profiling-enabled", MEANINGLESS, .reason = KERNELS_ARE_TIMED},
    {"enable-external-profiling", MEANINGLESS, .reason = NO_PACKETS},
    {"timeline-profiling", MEANINGLESS, .reason = NO_PACKETS},
    {"outgoing-capture-file", MEANINGLESS, .reason = NO_PACKETS},
    {"incoming-capture-file", MEANINGLESS, .reason = NO_PACKETS},
    {"file-only-external-profiling", MEANINGLESS, .reason = NO_PACKETS},
    {"counter-capture-period", MEANINGLESS, .reason = NO_PACKETS},
    {"profiling-file-format", MEANINGLESS, .reason = NO_PACKETS},
    {"reduce-fp32-to-bf16", MEANINGLESS, .reason = "enable-fast-math allows bfloat16"},
};

void ulna_delegate_log(const settings *chosen, severity level, const char *format, ...) {
    static const char *const LEVELS[] = {"Info", "Warning", "Error"};
    if (level < chosen->least_severity) {
        return;
    }
    ulna_error line;
    va_list arguments;
    va_start(arguments, format);
    ulna_error_set_list(&line, ULNA_OK, format, arguments);
    va_end(arguments);
    /* Names come from the model, and must not steer a terminal. */
    for (char *letter = line.message; *letter != '\0'; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\x7f') {
            *letter = '?';
        }
    }
    (void)fprintf(stderr, "%s: Ulna delegate: %s\n", LEVELS[level], line.message);
}

/* The value's place among the words, whatever its case; their count if it is none of them. */
static size_t find_word(const char *value, const char *const *words, size_t count) {
    size_t place = 0;
    while (place < count && strcasecmp(value, words[place]) != 0) {
        place++;
    }
    return place;
}

static ulna_status read_flag(const char *value, bool *flag, ulna_error *error) {
    static const char *const WORDS[] = {"false", "true", "0", "1"};
    const size_t place = find_word(value, WORDS, ULNA_COUNT(WORDS));
    *flag = place % 2 == 1;
    return place < ULNA_COUNT(WORDS)
               ? ULNA_OK
               : ulna_fail(error, ULNA_INVALID_ARGUMENT, "it takes true, false, 1 or 0");
}

static ulna_status read_severity(const char *value, severity *level, ulna_error *error) {
    static const char *const WORDS[] = {"trace", "debug", "info", "warning", "error", "fatal"};
    static const severity LEVELS[] = {SEVERITY_INFO,    SEVERITY_INFO,  SEVERITY_INFO,
                                      SEVERITY_WARNING, SEVERITY_ERROR, SEVERITY_ERROR};
    const size_t place = find_word(value, WORDS, ULNA_COUNT(WORDS));
    if (place == ULNA_COUNT(WORDS)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "it takes trace, debug, info, warning, error or fatal");
    }
    *level = LEVELS[place];
    return ULNA_OK;
}

static ulna_status read_number(const char *value, size_t most, unsigned *number,
                               ulna_error *error) {
    enum { DECIMAL = 10 };
    char *end = nullptr;
    const long parsed = strtol(value, &end, DECIMAL);
    if (end == value || *end != '\0' || parsed < 0 || (unsigned long)parsed > most) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "it takes a whole number from 0 to %zu",
                         most);
    }
    *number = (unsigned)parsed;
    return ULNA_OK;
}

static ulna_status read_text(const char *value, ulna_region *region, const char **text,
                             ulna_error *error) {
    *text = value[0] == '\0' ? nullptr : ulna_region_text(region, value, strlen(value));
    return *text == nullptr && value[0] != '\0' ? ulna_fail_memory(error) : ULNA_OK;
}

/* Sets `reason` if the option will have no effect. */
static ulna_status read_option(const option *known, const char *value, ulna_region *region,
                               settings *chosen, const char **reason, ulna_error *error) {
    void *field = (char *)chosen + known->offset;
    bool is_on = false;
    switch (known->kind) {
    case TEXT:
        return read_text(value, region, field, error);
    case FLAG:
        return read_flag(value, field, error);
    case NUMBER:
        return read_number(value, known->most, field, error);
    case SEVERITY:
        return read_severity(value, field, error);
    case ALWAYS_ON:
        ULNA_TRY(read_flag(value, &is_on, error));
        *reason = is_on ? nullptr : "Ulna always does this";
        return ULNA_OK;
    default:
        *reason = known->reason;
        return ULNA_OK;
    }
}

ulna_status ulna_delegate_read_settings(const char *const *keys, const char *const *values,
                                        size_t count, ulna_region *region, settings *chosen,
                                        ulna_error *error) {
    const char *reasons[ULNA_COUNT(OPTIONS)] = {};
    *chosen = (settings){.least_severity = SEVERITY_WARNING};
    for (size_t given = 0; given < count; given++) {
        size_t index = 0;
        while (index < ULNA_COUNT(OPTIONS) && strcmp(keys[given], OPTIONS[index].key) != 0) {
            index++;
        }
        if (index == ULNA_COUNT(OPTIONS)) {
            return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                             "the Ulna delegate has no option '%.100s'; it takes Arm NN's keys",
                             keys[given]);
        }
        const ulna_status status =
            read_option(&OPTIONS[index], values[given], region, chosen, &reasons[index], error);
        if (status != ULNA_OK) {
            ulna_error_prefix(error, "option %s cannot be '%.100s'", keys[given], values[given]);
            return status;
        }
    }
    for (size_t index = 0; index < ULNA_COUNT(OPTIONS); index++) {
        if (reasons[index] != nullptr) {
            ulna_delegate_log(chosen, SEVERITY_WARNING, "%s has no effect: %s", OPTIONS[index].key,
                              reasons[index]);
        }
    }
    return ULNA_OK;
}

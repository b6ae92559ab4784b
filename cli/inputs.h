/* A run's input tensors: read from the files that the options name, or else seeded. */
#ifndef ULNA_CLI_INPUTS_H
#define ULNA_CLI_INPUTS_H

#include <glib.h>
#include <popt.h>
#include <ulna/ulna.h>

#include "json.h"
#include "picture_input.h"

enum { INPUT_OPTION_COUNT = 3 };

typedef struct input_options {
    char **files;
    char **mean;
    char **std;
    struct poptOption table[INPUT_OPTION_COUNT + 1];
} input_options;

typedef struct input_set {
    input_options options;
    pixel_scaling scaling;
    size_t count;
    ulna_tensor *tensors;
    char **origins; /* for each tensor, where it came from and what was done to it */
} input_set;

/* The row for a command's option table that fills `self->options`. */
struct poptOption ulna_cli_input_options(input_set *self);

/* Checks what can be checked without the model. Call it before ulna_cli_inputs_read. */
bool ulna_cli_inputs_check(input_set *self, GError **error);

bool ulna_cli_inputs_read(input_set *self, const ulna_signature *signature, GError **error);
void ulna_cli_report_inputs(const input_set *self, json_t *report);

void ulna_cli_inputs_clear(input_set *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(input_set, ulna_cli_inputs_clear)

#endif

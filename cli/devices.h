/* The options that choose and tune an OpenCL device, and tensors that stay on it. */
#ifndef ULNA_CLI_DEVICES_H
#define ULNA_CLI_DEVICES_H

#include <glib.h>
#include <popt.h>
#include <ulna/ulna.h>

enum { DEVICE_OPTION_COUNT = 4 };

typedef struct device_choice {
    char **device;
    char **tuning;
    char **cache_folder;
    char **features;
    struct poptOption table[DEVICE_OPTION_COUNT + 1];
} device_choice;

/* The row for an option table that fills `self`. */
struct poptOption ulna_cli_device_options(device_choice *self);

/* The result borrows from `self`. */
bool ulna_cli_device_read(const device_choice *self, ulna_device_options *options, GError **error);
void ulna_cli_device_clear(device_choice *self);

/* Appends a buffer of the tensor's size, holding its data, to a list that frees its buffers. */
bool ulna_cli_device_upload(ulna_device *device, const ulna_tensor *tensor, GPtrArray **buffers,
                            GError **error);

#endif

/* The options that choose and tune an OpenCL device, and tensors that stay on it. */
#include "devices.h"

#include <string.h>

#include "command.h"
#include "progress.h"
#include "terminal.h"

struct poptOption ulna_cli_device_options(device_choice *self) {
    const struct poptOption table[DEVICE_OPTION_COUNT + 1] = {
        {"device", 0, POPT_ARG_ARGV, &self->device, 0,
         "a number from `ulna devices`, a kind such as gpu, or part of a name", "DEVICE"},
        {"tune", 0, POPT_ARG_ARGV, &self->tuning, 0,
         "time ways to run each layer, and keep the best: none (the default), rapid, normal, "
         "exhaustive",
         "LEVEL"},
        {"cache-folder", 0, POPT_ARG_ARGV, &self->cache_folder, 0,
         "where compiled programs and tuning are kept; \"\" for nowhere", "DIR"},
        {"device-features", 0, POPT_ARG_ARGV, &self->features, 0,
         "changes to what is chosen for the device", "LIST"},
        POPT_TABLEEND,
    };
    memcpy(self->table, table, sizeof table);
    return (struct poptOption){nullptr, 0, POPT_ARG_INCLUDE_TABLE, self->table, 0, "With opencl:"};
}

static const char *tuning_name(unsigned tuning) {
    return ulna_tuning_name((ulna_tuning)tuning);
}

static void show_tuning(void *user, size_t done, size_t total) {
    (void)user;
    ulna_cli_progress("Tuning", done, total);
}

bool ulna_cli_device_read(const device_choice *self, ulna_device_options *options, GError **error) {
    unsigned tuning = 0;
    if (!ulna_cli_choice("--tune", self->tuning, tuning_name, &tuning, error))
        return false;
    *options = (ulna_device_options){.size = sizeof *options,
                                     .device = ulna_cli_last(self->device),
                                     .cache_folder = ulna_cli_last(self->cache_folder),
                                     .features = ulna_cli_last(self->features),
                                     .tuning = (ulna_tuning)tuning,
                                     .on_progress = show_tuning};
    return true;
}

void ulna_cli_device_clear(device_choice *self) {
    g_strfreev(self->device);
    g_strfreev(self->tuning);
    g_strfreev(self->cache_folder);
    g_strfreev(self->features);
}

static void free_buffer(void *buffer) {
    ulna_device_buffer_free(buffer);
}

bool ulna_cli_device_upload(ulna_device *device, const ulna_tensor *tensor, GPtrArray **buffers,
                            GError **error) {
    ulna_device_buffer *buffer = nullptr;
    ulna_error failure;
    size_t size = ulna_tensor_size(tensor);
    if (!ulna_cli_check(ulna_device_buffer_create(device, size, &buffer, &failure), &failure,
                        error))
        return false;
    if (!*buffers)
        *buffers = g_ptr_array_new_with_free_func(free_buffer);
    g_ptr_array_add(*buffers, buffer);
    void *data = nullptr;
    if (!ulna_cli_check(ulna_device_buffer_map(buffer, &data, &failure), &failure, error))
        return false;
    memcpy(data, tensor->data, size);
    return ulna_cli_check(ulna_device_buffer_unmap(buffer, &failure), &failure, error);
}

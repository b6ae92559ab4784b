/* Saving a run's outputs, and the tensors between its layers. */
#ifndef ULNA_CLI_SAVING_H
#define ULNA_CLI_SAVING_H

#include "json.h"
#include "picture_output.h"

typedef struct output_files {
    const char *folder;
    bool has_pictures;
    const pixel_range *range; /* null: guessed */
} output_files;

/* Writes output_0.npy, output_1.npy and so on, and perhaps PNG files beside them. No file there
 * changes until all are written. */
bool ulna_cli_save_outputs(const ulna_session *session, const output_files *files, json_t *report,
                           GError **error);

typedef struct tensor_dump {
    const char *folder;
    json_t *index;
    GError *error;
} tensor_dump;

/* The folder must be new or empty, so that no earlier run's file can pass for this one's. */
bool ulna_cli_dump_open(tensor_dump *self, const char *folder, GError **error);

/* Writes a layer's outputs. A failure is kept for ulna_cli_dump_close. */
bool ulna_cli_dump_layer(tensor_dump *self, const ulna_layer *layer);

/* Writes index.json, and frees the dump. Call it after a failed run too. */
bool ulna_cli_dump_close(tensor_dump *self, GError **error);

#endif

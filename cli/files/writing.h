/* Writing files so that a failure leaves earlier ones as they were. */
#ifndef ULNA_CLI_FILES_WRITING_H
#define ULNA_CLI_FILES_WRITING_H

#include <glib.h>

/* A size of -1 stands for a string's. A link is followed, and an earlier file's permissions are not
 * widened. */
bool ulna_cli_write_file(const char *path, const char *bytes, gssize size, GError **error);

/* Files for one folder, none of which appears there until all are written. */
typedef struct file_batch {
    const char *folder;
    char *stage;
    GPtrArray *names;
} file_batch;

/* Creates the folder if need be. */
bool ulna_cli_batch_open(file_batch *self, const char *folder, GError **error);
bool ulna_cli_batch_add(file_batch *self, const char *name, const GString *contents,
                        GError **error);
bool ulna_cli_batch_commit(file_batch *self, GError **error);

void ulna_cli_batch_clear(file_batch *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(file_batch, ulna_cli_batch_clear)

#endif

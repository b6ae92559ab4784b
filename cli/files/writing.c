/* Writing files so that a failure leaves earlier ones as they were. */
#include "files/writing.h"

#include <errno.h>
#include <glib/gstdio.h>

#include "terminal.h"

bool ulna_cli_write_file(const char *path, const char *bytes, gssize size, GError **error) {
    return g_file_set_contents_full(path, bytes, size, G_FILE_SET_CONTENTS_CONSISTENT, 0666, error);
}

bool ulna_cli_batch_open(file_batch *self, const char *folder, GError **error) {
    *self = (file_batch){folder, g_build_filename(folder, ".ulna-XXXXXX", nullptr)};
    if (g_mkdir_with_parents(folder, 0777) != 0 || !g_mkdtemp(self->stage))
        return ulna_cli_fail(error, "cannot write in \"%s\": %s", folder, g_strerror(errno));
    self->names = g_ptr_array_new_with_free_func(g_free);
    return true;
}

bool ulna_cli_batch_add(file_batch *self, const char *name, const GString *contents,
                        GError **error) {
    g_autofree char *path = g_build_filename(self->folder, name, nullptr);
    g_autofree char *staged_path = g_build_filename(self->stage, name, nullptr);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return ulna_cli_fail(error, "cannot write %s: it is a folder", path);
    g_ptr_array_add(self->names, g_strdup(name));
    return ulna_cli_write_file(staged_path, contents->str, (gssize)contents->len, error);
}

bool ulna_cli_batch_commit(file_batch *self, GError **error) {
    for (guint i = 0; i < self->names->len; i++) {
        g_autofree char *path = g_build_filename(self->folder, self->names->pdata[i], nullptr);
        g_autofree char *staged_path =
            g_build_filename(self->stage, self->names->pdata[i], nullptr);
        if (g_rename(staged_path, path) != 0)
            return ulna_cli_fail(error, "cannot write %s: %s", path, g_strerror(errno));
        ulna_cli_say("Wrote %s", path);
    }
    return true;
}

void ulna_cli_batch_clear(file_batch *self) {
    if (self->names) {
        for (guint i = 0; i < self->names->len; i++) {
            g_autofree char *staged_path =
                g_build_filename(self->stage, self->names->pdata[i], nullptr);
            g_unlink(staged_path);
        }
        g_rmdir(self->stage);
        g_ptr_array_unref(self->names);
    }
    g_free(self->stage);
}

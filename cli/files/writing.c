/* Writing files so that a failure leaves earlier ones as they were. */
#include "files/writing.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdlib.h>

#include "terminal.h"

/* The permissions for a file that takes the path's place. A rename would destroy a device or a
 * pipe.
 */
static bool choose_mode(const char *path, int *mode, GError **error) {
    GStatBuf earlier = {.st_mode = S_IFREG | 0666};
    (void)g_stat(path, &earlier);
    *mode = (int)(earlier.st_mode & 0777);
    return S_ISREG(earlier.st_mode) ||
           ulna_cli_fail(error, "cannot write %s: it is %s", path,
                         S_ISDIR(earlier.st_mode) ? "a folder" : "not a regular file");
}

static bool replace(const char *path, const char *bytes, gssize size, int mode, GError **error) {
    return g_file_set_contents_full(path, bytes, size, G_FILE_SET_CONTENTS_CONSISTENT, mode, error);
}

bool ulna_cli_write_file(const char *path, const char *bytes, gssize size, GError **error) {
    g_autofree char *target = realpath(path, nullptr);
    int mode = 0;
    return choose_mode(path, &mode, error) &&
           replace(target ? target : path, bytes, size, mode, error);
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
    int mode = 0;
    if (!choose_mode(path, &mode, error))
        return false;
    g_ptr_array_add(self->names, g_strdup(name));
    return replace(staged_path, contents->str, (gssize)contents->len, mode, error);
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

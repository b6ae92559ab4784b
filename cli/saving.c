/* Saving a run's outputs, and the tensors between its layers. */
#include "saving.h"

#include <errno.h>
#include <string.h>

#include "files/npy.h"
#include "files/writing.h"
#include "terminal.h"

static bool add_picture(file_batch *batch, const ulna_tensor *output, size_t index,
                        const pixel_range *given, GError **error) {
    pixel_range range = given ? *given : ulna_cli_guess_range(output);
    g_autofree char *name = g_strdup_printf("output_%zu.png", index);
    ulna_cli_say("Picture %s: %g is black and %g is white%s", name, range.black, range.white,
                 given ? "" : " (a guess: see --png-range)");
    g_autoptr(GString) file = ulna_cli_picture_output(output, range, error);
    return file && ulna_cli_batch_add(batch, name, file, error);
}

static void mention_leftovers(const file_batch *batch) {
    g_autoptr(GDir) listing = g_dir_open(batch->folder, 0, nullptr);
    for (const char *name = nullptr; listing && (name = g_dir_read_name(listing));)
        if (g_regex_match_simple("^output_[0-9]+\\.(npy|png)$", name, G_REGEX_RAW, 0) &&
            !g_ptr_array_find_with_equal_func(batch->names, name, g_str_equal, nullptr))
            ulna_cli_say("Left %s there, which is from an earlier run", name);
}

bool ulna_cli_save_outputs(const ulna_session *session, const output_files *files, json_t *report,
                           GError **error) {
    g_auto(file_batch) batch = {};
    if (!ulna_cli_batch_open(&batch, files->folder, error))
        return false;
    size_t pictures = 0;
    const ulna_tensor *output = nullptr;
    for (size_t index = 0; (output = ulna_session_output(session, index)); index++) {
        g_autofree char *name = g_strdup_printf("output_%zu.npy", index);
        g_autoptr(GString) file = ulna_cli_encode_npy(output);
        bool is_drawn = files->has_pictures && ulna_cli_is_picture_shaped(output);
        if (!ulna_cli_batch_add(&batch, name, file, error) ||
            (is_drawn && !add_picture(&batch, output, index, files->range, error)))
            return false;
        pictures += is_drawn;
    }
    if (files->has_pictures && pictures == 0)
        return ulna_cli_fail(error, "no output is one picture of 1 or 3 channels, as --png needs");
    if (!ulna_cli_batch_commit(&batch, error))
        return false;
    mention_leftovers(&batch);
    json_t *paths = ulna_cli_json_list(report, "files");
    for (guint i = 0; i < batch.names->len; i++) {
        g_autofree char *path = g_build_filename(files->folder, batch.names->pdata[i], nullptr);
        json_array_append_new(paths, ulna_cli_json_text(path));
    }
    return true;
}

bool ulna_cli_dump_open(tensor_dump *self, const char *folder, GError **error) {
    if (g_mkdir_with_parents(folder, 0777) != 0)
        return ulna_cli_fail(error, "cannot write in \"%s\": %s", folder, g_strerror(errno));
    g_autoptr(GDir) listing = g_dir_open(folder, 0, error);
    if (!listing)
        return false;
    if (g_dir_read_name(listing))
        return ulna_cli_fail(error, "--dump needs a new or empty folder, and \"%s\" has files",
                             folder);
    *self = (tensor_dump){folder, json_array()};
    return true;
}

/* The number makes it unique, and the rest is only a reminder, in letters that are safe anywhere.
 */
static char *name_file(size_t number, const char *name) {
    enum { LONGEST = 60 };
    g_autofree char *safe = g_strndup(name, LONGEST);
    g_strcanon(safe, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    return g_strdup_printf("%04zu_%s.npy", number, safe);
}

bool ulna_cli_dump_layer(tensor_dump *self, const ulna_layer *layer) {
    for (size_t i = 0; i < layer->output_count; i++) {
        const ulna_tensor *output = &layer->outputs[i];
        if (!output->data)
            continue;
        g_autofree char *name =
            name_file(json_array_size(self->index), *output->name ? output->name : layer->name);
        g_autofree char *path = g_build_filename(self->folder, name, nullptr);
        g_autoptr(GString) file = ulna_cli_encode_npy(output);
        if (!ulna_cli_write_file(path, file->str, (gssize)file->len, &self->error))
            return false;
        json_t *entry = ulna_cli_json_tensor(output);
        json_object_set_new(entry, "layer", ulna_cli_json_text(layer->name));
        json_object_set_new(entry, "operator", ulna_cli_json_text(layer->operator_name));
        json_object_set_new(entry, "file", json_string(name));
        json_array_append_new(self->index, entry);
    }
    return true;
}

bool ulna_cli_dump_close(tensor_dump *self, GError **error) {
    json_auto_t *index = self->index;
    g_autofree char *path = g_build_filename(self->folder, "index.json", nullptr);
    if (self->error || !ulna_cli_json_save(index, path, &self->error)) {
        /* It says more than the cancellation that it caused. */
        g_clear_error(error);
        g_propagate_error(error, self->error);
        return false;
    }
    ulna_cli_say("Wrote %zu tensors, which %s lists", json_array_size(index), path);
    return true;
}

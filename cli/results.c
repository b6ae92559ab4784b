/* Showing, classifying and saving a run's outputs. */
#include "results.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <math.h>

#include "files/labels.h"
#include "files/npy.h"
#include "terminal.h"

enum { MOST_VALUES_SHOWN = 12, TOP_CLASSES = 5 };

static void append_range(GString *text, const ulna_tensor *output, size_t count) {
    double low = NAN;
    double high = NAN;
    size_t nan_count = 0;
    for (size_t i = 0; i < count; i++) {
        double value = ulna_tensor_get(output, i);
        low = fmin(low, value);
        high = fmax(high, value);
        nan_count += isnan(value) != 0;
    }
    g_string_append_printf(text, " from %g to %g", low, high);
    if (nan_count)
        g_string_append_printf(text, ", and %zu NaN", nan_count);
}

void ulna_cli_say_outputs(const ulna_session *session) {
    const ulna_tensor *output = NULL;
    for (size_t index = 0; (output = ulna_session_output(session, index)); index++) {
        size_t count = ulna_shape_count(&output->shape);
        g_autoptr(GString) values = g_string_new(count ? NULL : " empty");
        if (count > MOST_VALUES_SHOWN)
            append_range(values, output, count);
        else
            for (size_t i = 0; i < count; i++)
                g_string_append_printf(values, " %g", ulna_tensor_get(output, i));
        g_autofree char *tensor = ulna_cli_describe_tensor(output);
        ulna_cli_say("Output %s:%s", tensor, values->str);
    }
}

/* The first axis is a batch, and at most one other is longer than 1. Returns 0 for other shapes. */
static size_t count_classes(const ulna_shape *shape) {
    int64_t classes = 1;
    for (int32_t axis = shape->rank > 1 ? 1 : 0; axis < shape->rank; axis++) {
        if (classes != 1 && shape->dims[axis] != 1)
            return 0;
        classes *= shape->dims[axis];
    }
    return (size_t)classes;
}

typedef struct scored_class {
    size_t index;
    double score;
} scored_class;

/* The highest score first and NaN last; the sort is stable, so a tie goes to the lower index. */
static int compare_scores(const void *first, const void *second) {
    double left = fmax(((const scored_class *)first)->score, -INFINITY);
    double right = fmax(((const scored_class *)second)->score, -INFINITY);
    return (left < right) - (left > right);
}

static void say_top_classes(const ulna_tensor *output, size_t row, const GPtrArray *names) {
    g_autoptr(GArray) classes = g_array_new(false, false, sizeof(scored_class));
    for (size_t i = 0; i < names->len; i++) {
        scored_class entry = {i, ulna_tensor_get(output, row * names->len + i)};
        g_array_append_val(classes, entry);
    }
    g_array_sort(classes, compare_scores);
    for (guint rank = 0; rank < MIN(classes->len, (guint)TOP_CLASSES); rank++) {
        const scored_class *entry = &g_array_index(classes, scored_class, rank);
        const char *name = names->pdata[entry->index];
        ulna_cli_say("%9.4f  %s (class %zu)", entry->score, name ? name : "no label", entry->index);
    }
}

bool ulna_cli_say_classes(const ulna_session *session, char *const *labels, GError **error) {
    g_autoptr(GString) shapes = g_string_new(NULL);
    const ulna_tensor *output = NULL;
    for (size_t index = 0; (output = ulna_session_output(session, index)); index++) {
        g_string_append_printf(shapes, " %s", ulna_shape_format(&output->shape).text);
        g_autoptr(GPtrArray) names = ulna_cli_name_classes(labels, count_classes(&output->shape));
        if (!names)
            continue;
        size_t rows = ulna_shape_count(&output->shape) / names->len;
        for (size_t row = 0; row < rows; row++) {
            if (rows == 1)
                ulna_cli_say("Top classes:");
            else
                ulna_cli_say("Top classes of item %zu:", row);
            say_top_classes(output, row, names);
        }
        return true;
    }
    return ulna_cli_fail(error,
                         "the %u labels fit none of the outputs:%s. Each class needs a line, a "
                         "background class too",
                         g_strv_length((char **)labels), shapes->str);
}

static char *output_path(const char *folder, size_t index) {
    g_autofree char *name = g_strdup_printf("output_%zu.npy", index);
    return g_build_filename(folder, name, NULL);
}

static bool stage_output(const ulna_tensor *output, const char *staged_path, const char *path,
                         GError **error) {
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return ulna_cli_fail(error, "cannot write %s: it is a folder", path);
    g_autoptr(GString) file = ulna_cli_encode_npy(output);
    return g_file_set_contents_full(staged_path, file->str, (gssize)file->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT, 0666, error);
}

bool ulna_cli_save_outputs(const ulna_session *session, const char *folder, GError **error) {
    g_autofree char *stage = g_build_filename(folder, ".ulna-XXXXXX", NULL);
    if (g_mkdir_with_parents(folder, 0777) != 0 || !g_mkdtemp(stage))
        return ulna_cli_fail(error, "cannot write in \"%s\": %s", folder, g_strerror(errno));

    bool done = true;
    size_t count = 0;
    for (; done && ulna_session_output(session, count); count++) {
        g_autofree char *staged_path = output_path(stage, count);
        g_autofree char *path = output_path(folder, count);
        done = stage_output(ulna_session_output(session, count), staged_path, path, error);
    }
    for (size_t index = 0; index < count; index++) {
        g_autofree char *staged_path = output_path(stage, index);
        g_autofree char *path = output_path(folder, index);
        if (done && g_rename(staged_path, path) != 0)
            done = ulna_cli_fail(error, "cannot write %s: %s", path, g_strerror(errno));
        if (done)
            ulna_cli_say("Wrote %s", path);
        else
            g_unlink(staged_path);
    }
    g_rmdir(stage);
    return done;
}

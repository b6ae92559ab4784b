/* Reading label files. */
#include "files/labels.h"

#include <string.h>

#include "terminal.h"

static const char byte_order_mark[] = "\xef\xbb\xbf";

GStrv ulna_cli_read_labels(const char *path, GError **error) {
    g_autofree char *text = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &text, &size, error))
        return NULL;
    if (!g_utf8_validate_len(text, size, NULL)) {
        ulna_cli_fail(error, "%s: labels must be text, saved as UTF-8", path);
        return NULL;
    }
    size_t start = g_str_has_prefix(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
    g_auto(GStrv) lines = g_strsplit_set(text + start, "\r\n", -1);
    g_autoptr(GStrvBuilder) labels = g_strv_builder_new();
    for (char **line = lines; *line; line++)
        if (*g_strstrip(*line))
            g_strv_builder_add(labels, *line);
    return g_strv_builder_end(labels);
}

/* Reads "7 name", "7: name" or "7,name". Returns the name, or NULL for any other line. */
static char *split_index(char *line, guint64 *index) {
    char *rest = line;
    *index = g_ascii_isdigit(*line) ? g_ascii_strtoull(line, &rest, 10) : 0;
    char *name = rest + strspn(rest, " \t:,;");
    return rest != line && name != rest && *name ? name : NULL;
}

static GPtrArray *name_by_index(char *const *lines, guint class_count) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_set_size(names, (gint)class_count);
    for (; *lines; lines++) {
        guint64 index = 0;
        char *name = split_index(*lines, &index);
        if (!name || index >= class_count || names->pdata[index])
            return NULL;
        names->pdata[index] = name;
    }
    /* A list that ends early is for another model, most often one without a background class. */
    return names->pdata[class_count - 1] ? g_steal_pointer(&names) : NULL;
}

GPtrArray *ulna_cli_name_classes(char *const *lines, size_t class_count) {
    if (class_count == 0 || class_count > G_MAXINT)
        return NULL;
    GPtrArray *names = name_by_index(lines, (guint)class_count);
    if (names || g_strv_length((char **)lines) != class_count)
        return names;
    names = g_ptr_array_new();
    for (; *lines; lines++)
        g_ptr_array_add(names, *lines);
    return names;
}

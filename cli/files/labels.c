/* Reading label files. */
#include "files/labels.h"

#include <string.h>

#include "terminal.h"

static const char byte_order_mark[] = "\xef\xbb\xbf";

GStrv ulna_cli_read_labels(const char *path, GError **error) {
    g_autofree char *text = nullptr;
    size_t size = 0;
    if (!g_file_get_contents(path, &text, &size, error))
        return nullptr;
    if (!g_utf8_validate_len(text, size, nullptr)) {
        ulna_cli_fail(error, "%s: labels must be text, saved as UTF-8", path);
        return nullptr;
    }
    size_t start = g_str_has_prefix(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
    g_auto(GStrv) lines = g_strsplit_set(text + start, "\r\n", -1);
    g_autoptr(GStrvBuilder) labels = g_strv_builder_new();
    for (char **line = lines; *line; line++)
        if (*g_strstrip(*line))
            g_strv_builder_add(labels, *line);
    return g_strv_builder_end(labels);
}

/* Drops the quotes round a cell, and undoes a spreadsheet's doubling of those inside. */
static char *unquoted(const char *cell) {
    size_t length = strlen(cell);
    if (length < 2 || !strchr("\"'", cell[0]) || cell[length - 1] != cell[0])
        return g_strdup(cell);
    GString *name = g_string_new_len(cell + 1, (gssize)length - 2);
    g_string_replace(name, "\"\"", "\"", 0);
    return g_string_free(name, false);
}

/* Reads "7 name", "7: name", "7. name" and "7,name", also as a spreadsheet or a printed dictionary
 * has them. The first class has the index `first`. */
static GPtrArray *name_by_index(char *const *lines, guint class_count, guint first) {
    static const char pattern[] =
        "^\\{?\\s*([\"']?)([0-9]+)(?:\\.0+|[.)])?\\1[\\s:,;]++(.*[^\\s,;}])";
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, nullptr);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(names, (gint)class_count);
    for (; *lines; lines++) {
        if (strspn(*lines, "{},;") == strlen(*lines))
            continue;
        g_autoptr(GMatchInfo) match = nullptr;
        if (!g_regex_match(regex, *lines, 0, &match))
            return nullptr;
        g_auto(GStrv) groups = g_match_info_fetch_all(match);
        guint64 index = g_ascii_strtoull(groups[2], nullptr, 10);
        if (index < first || index - first >= class_count || names->pdata[index - first])
            return nullptr;
        names->pdata[index - first] = unquoted(groups[3]);
    }
    /* A list that ends early is for another model, most often one without a background class. So
     * the highest index also tells where a list starts counting. */
    return names->pdata[class_count - 1] ? g_steal_pointer(&names) : nullptr;
}

/* Past a spreadsheet's title and heading, such as "index,name": the row of the first class. */
static char *const *skip_headings(char *const *lines) {
    enum { MOST_HEADINGS = 8 };
    for (size_t i = 0; i <= MOST_HEADINGS && lines[i]; i++) {
        if (g_regex_match_simple("^\"?[01](\\.0+)?\"?[,;\\t]", lines[i], 0, 0))
            return lines + i;
        if (g_regex_match_simple("^[{\"']*[0-9]", lines[i], 0, 0))
            break;
    }
    return lines;
}

GPtrArray *ulna_cli_name_classes(char *const *lines, size_t class_count) {
    if (class_count == 0 || class_count > G_MAXINT)
        return nullptr;
    char *const *rows = skip_headings(lines);
    GPtrArray *names = name_by_index(rows, (guint)class_count, 0);
    if (!names)
        names = name_by_index(rows, (guint)class_count, 1);
    if (names || g_strv_length((char **)lines) != class_count)
        return names;
    names = g_ptr_array_new_with_free_func(g_free);
    for (; *lines; lines++)
        g_ptr_array_add(names, g_strdup(*lines));
    return names;
}

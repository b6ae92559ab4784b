/* Writing a graph as DOT, or as SVG through Graphviz's program. */
#include "drawing.h"

#include <glib/gstdio.h>

#include "files/writing.h"
#include "progress.h"
#include "terminal.h"

static bool is_svg(const char *path) {
    return g_str_has_suffix(path, ".svg");
}

bool ulna_cli_check_drawing_path(const char *option, const char *path, GError **error) {
    return !path || is_svg(path) || g_str_has_suffix(path, ".dot") ||
           ulna_cli_fail_usage(error, "%s takes a name that ends in .svg or .dot, not \"%s\"",
                               option, path);
}

/* The limits stop its search for the best layout, which on a large graph takes many minutes. */
static bool run_graphviz(const char *source, char **svg, GError **error) {
    const char *words[] = {"dot", "-Tsvg", "-Gnslimit=5", "-Gmclimit=0.5", source, nullptr};
    g_autofree char *complaint = nullptr;
    g_autoptr(GError) cause = nullptr;
    int status = 0;
    ulna_cli_progress("Drawing", 0, 0);
    if (!g_spawn_sync(nullptr, (char **)words, nullptr, G_SPAWN_SEARCH_PATH, nullptr, nullptr, svg,
                      &complaint, &status, &cause))
        return ulna_cli_fail(
            error, "SVG needs Graphviz's dot: install graphviz, or ask for a .dot file\n%s",
            cause->message);
    return status == 0 || ulna_cli_fail(error, "Graphviz's dot failed: %s", g_strchomp(complaint));
}

static char *draw(const char *dot, GError **error) {
    g_autofree char *source = nullptr;
    int descriptor = g_file_open_tmp("ulna-XXXXXX.dot", &source, error);
    if (descriptor < 0)
        return nullptr;
    g_close(descriptor, nullptr);
    g_autofree char *svg = nullptr;
    bool done = ulna_cli_write_file(source, dot, -1, error) && run_graphviz(source, &svg, error);
    g_unlink(source);
    return done ? g_steal_pointer(&svg) : nullptr;
}

bool ulna_cli_save_drawing(const char *dot, const char *path, GError **error) {
    if (!path)
        return true;
    g_autofree char *contents = is_svg(path) ? draw(dot, error) : g_strdup(dot);
    if (!contents || !ulna_cli_write_file(path, contents, -1, error))
        return false;
    ulna_cli_say("Wrote %s", path);
    return true;
}
